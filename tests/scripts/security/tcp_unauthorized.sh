#!/bin/bash
# Clients without the job key neither get into a default job on Ethernet, nor hold it up.
# shellcheck source=tests/scripts/lib/ethernet_hosts.sh
source "$(dirname "$0")/../lib/ethernet_hosts.sh"
# shellcheck source=tests/scripts/lib/unauthorized_clients.sh
source "$(dirname "$0")/../lib/unauthorized_clients.sh"

# Few descriptors, so that the clients leave none for the connections that the job makes afterwards.
QMP_VERBOSE=1 begin_job called qmp-run -n 8 on_two_hosts prlimit --nofile=32 faults endure_and_then_meet_all
for host in A B; do connect_to_every_socket called nsenter --net="$scratch/$host"; done
((sockets == 16)) || fail "$sockets sockets listen, and not one for each rank and interface"
end_job called 8
says_times 80 'TCP has turned away a connection request from another job'
end_clients

# A job on one host listens on nothing.
begin_job alone nsenter --net="$scratch/A" qmp-run -n 2 faults endure
connect_to_every_socket alone nsenter --net="$scratch/A"
((sockets == 16)) || fail "a job on one host listens"
end_job alone
