#!/bin/bash
# Two hosts of two ranks each, made of host names and of Soft-RoCE devices at the ends of a cable.
# It changes the network, so it runs only in the guest.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
[[ -n ${TEST_IN_GUEST:-} ]] || skip "it runs only in the guest of scripts/test"

sysctl -qw net.ipv4.conf.all.accept_local=1
ip link add A mtu 9000 type veth peer name B mtu 9000
trap 'rdma link delete rxe_A; rdma link delete rxe_B; ip link delete A; rm -rf "$scratch"' EXIT
ip address add 198.18.0.1/24 dev A
ip address add 198.18.0.2/24 dev B
for host in A B; do ip link set $host up; done
for host in A B; do rdma link add rxe_$host type rxe netdev $host; done

on_two_hosts() {
    expect "$1" qmp-run -n 4 unshare -u sh -c '
        host=$([ $PMI_RANK -lt 2 ] && echo A || echo B)
        hostname $host && QMP_VERBS_DEVICE=rxe_$host exec "$@"' rank "${@:2}"
}
port_counter() {
    cat "/sys/class/infiniband/$1/ports/1/hw_counters/$2"
}

on_two_hosts 0 scenario hello
says 'm0,n4@A: reaches 1 by shm'
says 'm1,n4@A: reaches 2 by verbs'
says 'm2,n4@B: reaches 3 by shm'
says 'm3,n4@B: reaches 0 by verbs'

on_two_hosts 0 suite halo_declared_once random_traffic sums_have_the_same_bits_everywhere \
    ten_thousand_sends_complete_before_their_receives
for device in rxe_A rxe_B; do
    (($(port_counter $device sent_pkts) > 1000)) || fail "$device has carried nothing"
    # The credits are within the shared receive queue, so it was never found empty.
    (($(port_counter $device send_rnr_err) == 0)) || fail "$device has run out of receives"
done

QMP_TRANSPORT=shm on_two_hosts 1 scenario hello
says 'on [AB] cannot reach rank . on [AB]; not by shm: the ranks are on different hosts'
