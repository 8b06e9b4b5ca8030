# shellcheck shell=bash
# Two hosts, A and B, made of host names and of Soft-RoCE devices at the ends of two cables: rxe_A0
# to rxe_B0, and rxe_A1 to rxe_B1. It changes the network, so it works only in the guest.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
[[ -n ${TEST_IN_GUEST:-} ]] || skip "it runs only in the guest of scripts/test"
TEST_SECONDS=${TEST_SECONDS:-400}

remove_cables() {
    for end in A0 A1 B0 B1; do rdma link delete "rxe_$end"; done
    for cable in 0 1; do ip link delete "A$cable"; done
    rm -rf "$scratch"
}

sysctl -qw net.ipv4.conf.all.accept_local=1
trap remove_cables EXIT
for cable in 0 1; do
    ip link add "A$cable" mtu 9000 type veth peer name "B$cable" mtu 9000
    ip address add "198.18.$cable.1/24" dev "A$cable"
    ip address add "198.18.$cable.2/24" dev "B$cable"
    for end in "A$cable" "B$cable"; do ip link set "$end" up; done
    for end in "A$cable" "B$cable"; do rdma link add "rxe_$end" type rxe netdev "$end"; done
done

# Goes before a command: the lower half of the ranks is on A. HOST in these settings becomes A or B.
# shellcheck disable=SC2034 # for the scripts that source this
on_two_hosts=(unshare -u bash -c '
    host=A && ((2 * PMI_RANK < PMI_SIZE)) || host=B
    hostname $host
    for name in QMP_VERBS_DEVICE UCX_NET_DEVICES HWLOC_XMLFILE; do
        [[ -z ${!name:-} ]] || export "$name=${!name//HOST/$host}"
    done
    exec "$@"' rank)

port_counter() {
    cat "/sys/class/infiniband/rxe_$1/ports/1/hw_counters/$2"
}
