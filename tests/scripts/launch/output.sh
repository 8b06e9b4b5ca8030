#!/bin/bash
# All that a rank prints arrives, in whole lines, or qmp-run fails and says why.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# These take seconds, in which they only wait.
qmp-run -n 2 bash -c 'exec > >(sleep 6; cat); echo slow' >"$scratch/filter" 2>&1 &
filter=$!
mkfifo "$scratch/named"
qmp-run -n 1 bash -c 'exec > >(text=$(cat); exec <&-; sleep 6; echo "$text"); echo slow' >"$scratch/closed" 2>&1 &
closed=$!
qmp-run -n 1 bash -c '{ exec 3<"$0"; sleep 6; cat <&3; } & echo slow >"$0"' "$scratch/named" >"$scratch/fifo" 2>&1 &
fifo=$!
# save_through NAME SCRIPT: keeps what the script's filter has written to a file when the job ends.
save_through() {
    mkfifo "$scratch/$1.pipe"
    qmp-run -n 1 bash -c "$2" "$scratch/$1.file" "$scratch/$1.pipe" >/dev/null 2>&1
    cp "$scratch/$1.file" "$scratch/$1"
}
save_through saved 'exec > >(exec >"$0" 2>&1; sleep 6; cat); echo slow' &
saved=$!
save_through saved_by_name '{ exec 3<"$1"; text=$(cat <&3); sleep 6; echo "$text" >"$0"; } & echo slow >"$1"' &
saved_by_name=$!
qmp-run -n 1 bash -c 'exec > >(exec sh -c "sleep 6; cat" > >(exec cat)); echo slow' >"$scratch/chain" 2>&1 &
chain=$!
# The daemon keeps the filter's input open.
qmp-run -n 1 bash -c 'exec > >(sort); sleep 100 & echo $! >"$0"; echo result' "$scratch/holder.pid" >"$scratch/stuck" 2>&1 &
stuck=$!
qmp-run -n 1 sh -c '(sleep 1; echo late >&2; exec sh -c "echo \$\$ >$0; exec sleep 100") | cat >/dev/null &' \
    "$scratch/daemon.pid" >"$scratch/daemon" 2>&1 &
daemon=$!

qmp-run -n 2 sh -c 'echo out; printf unfinished >&2' >"$scratch/out" 2>"$scratch/err"
[[ $(<"$scratch/out") == $'out\nout' && $(<"$scratch/err") == $'unfinished\nunfinished' ]] ||
    fail "the streams are mixed up"
[[ $(qmp-run -n 1 printf 'a\0b' | od -An -c | tr -d ' ') == 'a\0b' ]] || fail "the output has changed"

expect 0 qmp-run -n 4 scenario long_lines
[[ $(cut -d' ' -f3- <<<"$output" | sort | uniq -c | awk '{ print $1, length($2) }' | uniq) == "10 200000" ]] ||
    fail "the lines of different ranks are mixed"
expect 0 qmp-run -n 2 sh -c 'printf "$PMI_RANK begins"; sleep 1; echo " and ends"'
says_times 2 '^[01] begins and ends$'

# On a terminal too.
need_program script
expect 0 script -qec "qmp-run -n 3 sh -c '[ -t 1 ] && printf begins; sleep 0.3; echo \" and ends\"'" /dev/null </dev/null
says_times 3 $'^begins and ends\r$'

# A prompt is flushed, or nobody would answer it.
mkfifo "$scratch/answers"
for asking in 'printf "beta? "; head -n 1' 'printf "beta? "; read -rt 100 answer; echo $answer' \
    'exec scenario ask_in_a_thread'; do
    rm -f "$scratch/prompt"
    qmp-run -n 2 bash -c "[ \$PMI_RANK = 1 ] || { $asking; }" <"$scratch/answers" >"$scratch/prompt" &
    { await_file "$scratch/prompt" && echo 5.7; } >"$scratch/answers"
    wait $!
    [[ $(<"$scratch/prompt") == 'beta? 5.7' ]] || fail "the prompt has not been answered"
done

for program in 'echo result' yes 'scenario abort_with_0_after_output'; do
    expect 1 sh -c "qmp-run -n 2 $program >/dev/full"
    says_times 1 'output is lost, since the standard output cannot be written: No space left on device'
done
expect 1 sh -c 'qmp-run -n 2 sh -c "echo worry >&2" 2>/dev/full'
expect 1 sh -c 'ulimit -f 1; qmp-run -n 2 seq 10000 >"$0"' "$scratch/limited"
says 'cannot be written: File too large'
expect 141 bash -c 'set -o pipefail; qmp-run -n 2 yes | head -n 1'
says 'cannot be written: Broken pipe'

# What the other ranks have printed before a failure, whether they wait or compute.
expect 3 qmp-run -n 3 scenario abort_with_3_after_output
for rank in 0 1 2; do says "^rank $rank: (before init|a result)$"; done
says_times 6 '^rank'
expect 3 qmp-run -n 3 bash -c 'set -o pipefail; scenario abort_with_3_after_output 2>&1 | { sleep 1; cat; }'
says_times 6 '^rank'
says 'abort with code 3'
expect 3 qmp-run -n 3 sh -c 'exec scenario abort_with_3_after_output >"$0.$PMI_RANK"' "$scratch/own"
output=$(cat "$scratch"/own.?)
says_times 6 '^rank'

# A reader that does not read holds up only the output: this one reads once rank 0 is gone.
status=0
qmp-run -n 2 sh -c '[ "$PMI_RANK" = 1 ] && { sleep 1; exit 7; }; echo $$ >"$1"; exec yes' rank "$scratch/yes" 2>/dev/null |
    { await_file "$scratch/yes" && await_end_of "$(<"$scratch/yes")" && cat >/dev/null; } || status=$?
[[ $status == 7 ]] || fail "status $status behind a slow reader"

# The shell makes these children of qmp-run, but they are the caller's: its reader, and a background job.
expect 3 bash -c 'sleep 100 >/dev/null 2>&1 & echo $! >"$0"
    exec qmp-run -n 3 scenario abort_with_3_after_output > >(sort) 2>&1' "$scratch/bystander.pid"
is_running "$(<"$scratch/bystander.pid")" || fail "a process of the caller's has been killed"
kill "$(<"$scratch/bystander.pid")"
says_times 6 '^rank'
says 'abort with code 3'
says_times 0 filter

# signal_after_the_ranks SIGNAL STATUS: the output is more than the reader's pipe takes.
signal_after_the_ranks() {
    local status=0 launcher rank
    rm -f "$scratch/ended"
    qmp-run -n 1 sh -c 'seq 20000; echo $PPID $$ >"$0"' "$scratch/ended" 2>"$scratch/err" | {
        await_file "$scratch/ended"
        read -r launcher rank <"$scratch/ended"
        while [[ -e /proc/$rank ]]; do sleep 0.05; done
        kill "-$1" "$launcher"
        wc -l >"$scratch/out"
    } || status=$?
    output=$(cat "$scratch"/{out,err})
    [[ $status == "$2" ]] || fail "status $status after SIG$1"
}
signal_after_the_ranks USR1 0
says '^20000$'
signal_after_the_ranks TERM 143
says 'output may be lost, since signal 15'

wait $filter
output=$(<"$scratch/filter")
says_times 2 '^slow$'
says_times 1 'waiting for a filter'
wait $closed
wait $fifo
wait $saved
wait $saved_by_name
wait $chain
output=$(cat "$scratch"/{closed,fifo,saved,saved_by_name,chain})
says_times 5 '^slow$'
wait $daemon
kill "$(<"$scratch/daemon.pid")"
output=$(<"$scratch/daemon")
says '^late$'
says 'a rank has left a process behind'

status=0
wait $stuck || status=$?
kill "$(<"$scratch/holder.pid")"
output=$(<"$scratch/stuck")
[[ $status == 1 ]] || fail "status $status, although a filter has not ended"
says 'output may be lost, since a filter has not ended'
