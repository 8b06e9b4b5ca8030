#!/bin/bash
# The launcher, mostly with plain shell commands as ranks.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

expect 0 qmp-run -np 3 sh -c 'echo "$PMI_RANK of $PMI_SIZE: $1"' rank '-n $(x) *'
for rank in 0 1 2; do says "^$rank of 3: -n \\$\\(x\\) \\*$"; done

expect 0 qmp-run -n 3 sh -c 'echo "$PMI_RANK read $(cat)"' <<<"input"
says '^0 read input$'
says_times 2 '^[12] read $'

# The failure of one rank ends the others, also stubborn ones and what they have started.
expect 7 qmp-run -n 3 sh -c '
    if [ "$PMI_RANK" = 1 ]; then until [ -s "$1" ]; do sleep 0.1; done; exit 7; fi
    trap "" TERM; sleep 300 & echo $! >"$1"; wait' rank "$scratch/child"
says 'rank 1 has exited with status 7'
await_end_of "$(<"$scratch/child")"

expect 139 qmp-run -n 2 sh -c '[ "$PMI_RANK" = 0 ] && exec sleep 300; kill -SEGV $$'
says 'rank 1 was ended by signal 11'

expect 1 qmp-run -n 2 sh -c '[ "$PMI_RANK" = 1 ] || exec scenario hello'
says 'rank 1 has exited, and the others wait for it'

expect 0 qmp-run -n 2 sh -c 'scenario hello && scenario hello'
says_times 4 'by shm'

start_sleepers() {
    rm -f "$scratch"/pid?
    qmp-run -n 2 sh -c 'trap "echo got USR1; exit" USR1; echo $$ >"$1$PMI_RANK"
        while :; do sleep 0.1; done' rank "$scratch/pid" >"$scratch/out" 2>&1 &
    launcher_pid=$!
    await_file "$scratch/pid0"
    await_file "$scratch/pid1"
}
for case in USR1:0 TERM:143 KILL:137; do
    start_sleepers
    kill -s "${case%:*}" "$launcher_pid"
    status=0
    wait "$launcher_pid" 2>/dev/null || status=$?
    output=$(<"$scratch/out")
    [[ $status == "${case#*:}" ]] || fail "status $status after $case"
    [[ $case != USR1:* ]] || says_times 2 'got USR1'
    await_end_of "$(<"$scratch/pid0")"
    await_end_of "$(<"$scratch/pid1")"
done

cpus=$(env -u OMP_NUM_THREADS nproc)
count_cpus=(env -u OMP_NUM_THREADS nproc)
expect 0 qmp-run -n 1 "${count_cpus[@]}"
says "^$cpus$"
expect 0 qmp-run -n "$cpus" grep Cpus_allowed_list /proc/self/status
[[ $(sort -u <<<"$output" | grep -c '[[:space:]][0-9]*$') == "$cpus" ]] || fail "cores are shared"
expect 0 qmp-run -n $((cpus + 1)) "${count_cpus[@]}"
says_times $((cpus + 1)) "^$cpus$"
expect 0 qmp-run --no-bind -n 2 "${count_cpus[@]}"
says_times 2 "^$cpus$"

expect 127 qmp-run -n 4 no-such-program
says_times 1 'cannot run no-such-program: No such file'
expect 126 qmp-run -n 1 "$scratch"
for count in 0 -1 4097 two 1.5 ''; do
    expect 2 qmp-run -n "$count" true
    says 'from 1 to 4096'
done
expect 2 qmp-run true
says 'how many ranks'
expect 2 qmp-run -n 2
says 'name the program'
expect 2 qmp-run --hosts a,b -n 2 true
says 'no option --hosts'
expect 0 qmp-run --help
says '^Usage'
