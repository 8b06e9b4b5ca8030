#!/bin/bash
# Two hosts on Ethernet are a cluster with no setting, whatever other interfaces they have.
# shellcheck source=tests/scripts/lib/ethernet_hosts.sh
source "$(dirname "$0")/../lib/ethernet_hosts.sh"

QMP_VERBOSE=2 expect 0 qmp-run -n 4 on_two_hosts scenario hello
says 'm0,n4@A: reaches 1 by shm'
says 'm1,n4@A: reaches 2 by tcp'
says 'm3,n4@B: reaches 0 by tcp'
says 'goes through 198\.18\.0\.[12] port'
says_times 0 'goes through 172|warning'
expect 0 qmp-run -n 2 on_two_hosts scenario list_libraries
says_times 0 '^libuc[mpst]'

expect 0 qmp-run -n 4 on_two_hosts suite
TEST_WRAPPER=on_two_hosts TEST_PROGRAMS=4 expect 0 "$SOURCE/tests/scripts/protocol/generate.sh" generate 9

# Those who name UCX get it, with its TCP.
if [[ -n ${TEST_WITH_UCX:-} ]]; then
    for naming in QMP_TRANSPORT=shm,ucx UCX_TLS=tcp,self; do
        expect 0 env $naming UCX_NET_DEVICES=eth0 qmp-run -n 2 on_two_hosts scenario hello
        says_times 2 'by ucx$'
    done
    # A fabric that verbs does not drive has UCX tried, but never with its TCP.
    set_fabric infiniband/efa_0
    for list in all ^cma sm,self; do
        UCX_TLS=$list expect 0 qmp-run -n 2 on_two_hosts scenario hello
        says_times 2 'by tcp$'
        says_times 1 'warning: '
        says 'warning: TCP carries .* faster fabric \(efa_0\).* Nor UCX: (UCX .* cannot start|it needs 64 MiB)'
    done
fi

set_fabric cxi/cxi0
expect 0 qmp-run -n 4 on_two_hosts scenario hello
says_times 1 'warning'
says 'm0,.* warning: TCP carries .* its host has a faster fabric \(cxi0\)\. It cannot use verbs: '
QMP_TRANSPORT=shm,tcp expect 0 qmp-run -n 4 on_two_hosts scenario hello
says_times 0 'warning'
set_fabric ''

QMP_TCP_PORT=5000 QMP_TCP_INTERFACE=' ETH0 ' begin_job ports qmp-run -n 4 on_two_hosts faults endure
output=$(on A ss -Hltn | awk '{ print $4 }' | sort | xargs)
[[ $output == '198.18.0.1:5000 198.18.0.1:5001' ]] || fail "the ranks listen elsewhere"
end_job ports 4
QMP_TCP_INTERFACE=eth7 expect 1 qmp-run -n 2 on_two_hosts scenario hello
says 'not by tcp: QMP_TCP_INTERFACE is "eth7", which is no running interface'
QMP_TCP_INTERFACE=docker0 expect 1 qmp-run -n 2 on_two_hosts scenario hello
says 'not by tcp: no address leads from one host to the other; this one has 172.17.0.1, and that one 172.17.0.1'

# As many networks as Docker makes, and all as fast as the real one.
for host in A B; do
    for network in {18..48}; do echo "address add 172.$network.0.1/16 dev docker0"; done | on $host ip -batch -
done
expect 0 qmp-run -n 2 on_two_hosts scenario hello
for host in A B; do on $host ip address flush dev docker0; done

# A subnet that both have, and that is tried first, but is not one network.
add_interface A private 10.9.0.1/24
add_interface B private 10.9.0.2/24
QMP_TCP_INTERFACE=private QMP_VERBS_PATIENCE=1 expect 1 qmp-run -n 2 on_two_hosts scenario hello
says 'warning: rank . has not answered a connection request .*\(10\.9\.0\.[12] port [0-9]+: .*QMP_TCP_INTERFACE'
says 'error: .* has heard nothing from rank . on [AB] over tcp'
for host in A B; do on $host ip address flush dev eth0; done
on A ip address add 198.18.1.1/32 dev eth0
on B ip address add 198.18.2.1/32 dev eth0
for host in A B; do on $host ip route add 198.18.0.0/16 dev eth0; done
QMP_VERBOSE=2 expect 0 qmp-run -n 4 on_two_hosts suite one_buffer_goes_to_every_rank_at_once
says 'goes through 198\.18\.[12]\.1 port'

[[ -e /proc/net/if_inet6 ]] || exit 0
for host in A B; do on $host ip address flush dev eth0; done
on A ip address add fd00::1/64 dev eth0 nodad
on B ip address add fd00::2/64 dev eth0 nodad
QMP_VERBOSE=2 expect 0 qmp-run -n 2 on_two_hosts suite halo_declared_once
says 'goes through fd00::[12] port'
