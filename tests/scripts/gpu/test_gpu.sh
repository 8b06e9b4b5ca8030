#!/bin/bash
# The half of scripts/test-gpu that runs on a bare host, with the mock driver. Wrappers make its
# programs short, or make them hang or fail.
# shellcheck disable=SC2016 # the wrappers expand their own variables
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

folder=$scratch/folder
mkdir "$folder" "$scratch/coreutils"
cp "$SOURCE/scripts/test-gpu" "$folder"
ln -s "$BIN/qmp-run" "$folder"
for tool in date env mkdir mktemp realpath sleep tail timeout; do
    ln -s "$(command -v $tool)" "$scratch/coreutils"
done
export PIDS=$scratch/pids
# It ignores SIGTERM, and has a child that does too.
hang='{ trap "" TERM; sleep 100 & echo $$ $! >>"$PIDS"; wait; }'

# wrap PROGRAM LINE...
wrap() {
    printf '%s\n' '#!/bin/bash' "${@:2}" >"$folder/$1"
    chmod +x "$folder/$1"
}

# ratios GRAPH IPC
ratios() {
    wrap qmp-gpu-stencil "echo '48 KiB faces, graph over host   $1'" \
        "echo 'exchange, QMP over bare IPC copies   $2'"
}

test_gpu() {
    expect "$1" env PATH="$scratch/coreutils" "$folder/test-gpu" "${@:2}"
}

nothing_is_left() {
    local pid
    [[ -s $PIDS ]] || fail "nothing has hung"
    for pid in $(<"$PIDS"); do await_end_of "$pid"; done
    rm "$PIDS"
}

# The real programs. The mock's timings mean nothing, so a target may be met or missed.
wrap gpu_probe 'exec "$BIN/gpu_probe" -w 20 cuMemFree'
first_case=$(gpu_cases --list | sed -n 1p)
wrap gpu_cases "[[ \$1 != --list ]] || { echo $first_case; exit; }" 'exec "$BIN/gpu_cases" "$@"'
wrap gpu_suite '[[ $TEST_MEMORY == device ]] && exec "$BIN/gpu_suite" halo_declared_once'
wrap qmp-gpu-stencil 'exec "$BIN/gpu_stencil" -l 2,2,2,2 -n 2 -s 16k'
expect 0 sh -c '"$@" || [ $? = 1 ]' - env PATH="$scratch/coreutils" "$folder/test-gpu"
says_times 4 "^ok +$first_case\.(ipc|staged)\.[18]$"
says_times 5 '^ok +(probe|suite\.(ipc\.8|staged\.1)|benchmark\.[12])$'
says_times 2 '^(ok|MISSED) +target: .* \([0-9.]+\)$'
says ' 0 not run'

# The targets decide the verdict.
wrap gpu_probe true
wrap gpu_suite true
wrap gpu_cases '[[ $1 != --list ]] || echo passes'
ratios 2.00 0.80
test_gpu 0
says '^11 passed, 0 failed, 0 not run'
says '^Verdict: PASSED$'
ratios 1.99 0.09
test_gpu 1
says_times 2 '^MISSED +target'
ratios 10.00 none
test_gpu 1
says '^Verdict: INCOMPLETE'

# What hangs or fails does not stop the rest.
ratios 2.00 0.80
wrap gpu_probe false
wrap gpu_cases '[[ $1 != --list ]] || printf "%s\n" hangs fails passes' \
    "[[ \$1.\$QMP_GPU_IPC.\$CUDA_DEVICE_MAX_CONNECTIONS != hangs.off.1 ]] || $hang" \
    '[[ $1 != fails ]] || { echo "the reason"; exit 3; }'
test_gpu 1 --case-seconds 2 --logs "$scratch/logs"
says '^FAILED +probe$'
says '^HUNG +hangs\.staged\.1$'
says_times 4 '^FAILED +fails\.'
says '^    the reason$'
says '^ok +benchmark\.2$'
says '^Verdict: FAILED$'
grep -q 'the reason' "$scratch"/logs/*/fails.ipc.8.log
nothing_is_left

# An interruption ends what is running.
wrap gpu_probe "$hang"
"$folder/test-gpu" >/dev/null &
await_file "$PIDS"
kill $!
wait $! && fail "an interrupted run has passed"
nothing_is_left

test_gpu 2 --seconds soon

# Everything hangs, by a clock that only the limits advance. The benchmark still gets its time.
wrap gpu_cases 'printf "case_%s\n" {1..12}'
export CLOCK=$scratch/clock
date +%s >"$CLOCK"
rm "$scratch"/coreutils/{date,timeout}
wrap ../coreutils/date "[[ \$1 == +%s ]] || exec $(command -v date) \"\$@\"" 'echo $(<"$CLOCK")'
wrap ../coreutils/timeout '[[ ${*: -1} != --list ]] || exec "${@:4}"' \
    'echo "it had $3 s"; echo $(($(<"$CLOCK") + $2 + $3)) >"$CLOCK"; exit 137'
test_gpu 1
says '^0 passed, [0-9]+ failed, [0-9]+ not run, in (2[0-9][0-9]|300) s'
says '^not run +case_12\.ipc\.8$'
says_times 5 '^HUNG +(probe|suite\..*|benchmark\.[12])$'
output=$(grep -A1 '^HUNG *benchmark' <<<"$output")
says_times 2 '^    it had [1-9][0-9] s$'
