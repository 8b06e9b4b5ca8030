#!/bin/bash
# What a default job listens on where there are adapters, and what it does when they cannot be used.
# shellcheck source=tests/scripts/lib/roce_hosts.sh
source "$(dirname "$0")/../lib/roce_hosts.sh"
# shellcheck source=tests/scripts/lib/cleanup_check.sh
source "$(dirname "$0")/../lib/cleanup_check.sh"
# shellcheck source=tests/scripts/lib/unauthorized_clients.sh
source "$(dirname "$0")/../lib/unauthorized_clients.sh"
unset UCX_TLS UCX_NET_DEVICES QMP_TCP_INTERFACE

begin_job on_verbs qmp-run -n 2 "${on_two_hosts[@]}" faults endure
connect_to_every_socket on_verbs
((sockets == 0)) || fail "a job on verbs listens"
end_job on_verbs

# The hosts share one kernel, so B has to be told which port is its own.
ip link set B1 down
QMP_VERBS_DEVICE='rxe_A0@0; rxe_B1' begin_job port_down qmp-run -n 2 "${on_two_hosts[@]}" faults endure
connect_to_every_socket port_down
((sockets > 0)) || fail "nothing listens, although TCP has to carry the job"
output=$(cat "/proc/$(<"$scratch/port_down/pid.0")/maps")
says_times 0 libucp
end_job port_down
says_times 1 'warning'
says 'm1,.* warning: TCP carries .* faster fabric .*rxe_B1:1 is down'
end_clients

# Without the privilege to lock more, and with a hard limit that no adapter can work with.
expect 0 qmp-run -n 4 "${on_two_hosts[@]}" prlimit --memlock=65536:65536 setpriv --bounding-set -ipc_lock \
    suite halo_declared_once
says_times 1 'warning|UCX|ERROR'
says 'm0,.* warning: TCP carries .* memory-lock limit is 64 KiB.*ulimit -l unlimited'
