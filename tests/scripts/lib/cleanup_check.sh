# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # common.sh, which comes first, sets scratch and reads output
# For jobs of the program faults: running them beside the script, and seeing what they leave.

declare -A launcher_of

# begin_job NAME COMMAND...: returns once its first two ranks are under way.
begin_job() {
    mkdir "$scratch/$1"
    TEST_FOLDER=$scratch/$1 "${@:2}" >"$scratch/$1/output" 2>&1 &
    launcher_of[$1]=$!
    await_file "$scratch/$1/under_way.0"
    await_file "$scratch/$1/under_way.1"
}

# await_job NAME STATUS SECONDS: it ends in that time, and so do its ranks.
await_job() {
    local status=0 pid file
    for ((tenths = 0; ; tenths++)); do
        output=$(<"$scratch/$1/output")
        for file in "$scratch/$1"/pid.*; do
            read -r pid <"$file"
            if is_running "$pid"; then
                ((tenths < 10 * $3)) || fail "$1 has not ended in $3 seconds"
                sleep 0.1
                continue 2
            fi
        done
        break
    done
    wait "${launcher_of[$1]}" 2>/dev/null || status=$?
    output=$(<"$scratch/$1/output")
    [[ $status == "$2" ]] || fail "$1 has ended with status $status, not $2"
    rm -r "${scratch:?}/$1"
}

# end_job NAME [RANKS]: tells the case "endure" to end, and it has found every byte right.
end_job() {
    touch "$scratch/$1/end.0"
    await_job "$1" 0 60
    says_times "${2:-2}" 'has endured ([2-9]|[0-9]{2,}) rounds'
    says_times 0 'error'
}

# ends STATUS COMMAND...: the job ends within ten seconds, and leaves no process.
ends() {
    local pid file
    mkdir "$scratch/ending"
    TEST_FOLDER=$scratch/ending TEST_SECONDS=10 expect "$@"
    for file in "$scratch"/ending/pid.*; do
        read -r pid <"$file"
        ! is_running "$pid" || fail "process $pid is left"
    done
    rm -r "$scratch/ending"
}

# The rank that waits for it sleeps, so that the script can go on meanwhile.
stop_a_rank() {
    QMP_YIELD=on QMP_STALL_TIME=40 begin_job "$1" "${@:2}" faults endure
    kill -STOP "$(<"$scratch/$1/pid.1")"
    stop_time=$SECONDS
}

continue_after_a_minute() {
    ((SECONDS > stop_time + 60)) || sleep $((stop_time + 61 - SECONDS))
    kill -CONT "$(<"$scratch/$1/pid.1")"
    end_job "$1"
    says_times 0 'm1,.*no progress'
}
