# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # common.sh, which comes first, sets scratch and reads output

# call_every_socket JOB [COMMAND...]: calls each socket on which the ranks or the launcher of a job
# of the test's own listen, from their own host. The command enters that host. It counts them in
# `sockets`, and fails on any that is not TCP. The callers stay until end_calls.
call_every_socket() {
    local owners kind place log
    owners=$(cat "$scratch/$1"/pid.* | paste -sd '|')\|${launcher_of[$1]}
    while read -r kind _ _ _ place _; do
        [[ $kind == tcp ]] || fail "the job listens on a socket of the kind $kind: $place"
        log=$scratch/stranger.$((++sockets))
        place=${place//[][]/}
        "${@:2}" stranger "${place%:*}" "${place##*:}" >"$log" 2>&1 &
        callers+=($!)
        await_file "$log"
        output=$(<"$log")
        says '^no call was answered$'
    done < <("${@:2}" ss -Hlnp -A tcp,udp,raw,unix,packet | grep -E "pid=($owners),")
}

sockets=0
callers=()

end_calls() {
    ((${#callers[@]} == 0)) || kill "${callers[@]}"
    callers=()
}
