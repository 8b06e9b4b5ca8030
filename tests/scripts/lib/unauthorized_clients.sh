# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # common.sh, which comes first, sets scratch and reads output

# connect_to_every_socket JOB [COMMAND...]: connects to each socket on which the ranks or the launcher of a job
# of the test's own listen, from their own host. The command enters that host. It counts them in
# `sockets`, and fails on any that is not TCP. The clients stay until end_clients.
connect_to_every_socket() {
    local owners kind place log
    owners=$(cat "$scratch/$1"/pid.* | paste -sd '|')\|${launcher_of[$1]}
    while read -r kind _ _ _ place _; do
        [[ $kind == tcp ]] || fail "the job listens on a socket of the kind $kind: $place"
        log=$scratch/tcp_unauthorized.$((++sockets))
        place=${place//[][]/}
        "${@:2}" tcp_unauthorized "${place%:*}" "${place##*:}" >"$log" 2>&1 &
        clients+=($!)
        await_file "$log"
        output=$(<"$log")
        says '^no request was answered$'
    done < <("${@:2}" ss -Hlnp -A tcp,udp,raw,unix,packet | grep -E "pid=($owners),")
}

sockets=0
clients=()

end_clients() {
    ((${#clients[@]} == 0)) || kill "${clients[@]}"
    clients=()
}
