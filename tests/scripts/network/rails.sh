#!/bin/bash
# Two hosts with two ports each, on cables that do not reach each other.
# shellcheck source=tests/scripts/lib/roce_hosts.sh
source "$(dirname "$0")/../lib/roce_hosts.sh"
export QMP_VERBS_DEVICE=rxe_HOST0,rxe_HOST1

packets() {
    echo $(($(port_counter "A$1" sent_pkts) + $(port_counter "B$1" sent_pkts)))
}

# A rank that is alone on its host takes both. 6 MiB are 1536 packets.
expect 0 qmp-run -n 2 "${on_two_hosts[@]}" scenario count_stripes
says '^striped 6 MiB$'
for cable in 0 1; do
    (($(packets $cable) >= 768 && $(packets $cable) < 1200)) || fail "cable $cable has carried $(packets $cable) packets"
done
QMP_STRIPE_MIN=2MiB@1 expect 0 qmp-run -n 2 "${on_two_hosts[@]}" scenario count_stripes
says '^striped 0 MiB$'

before=("$(packets 0)" "$(packets 1)")
read -ra long_cases <<<"${TEST_LONG_CASES:-}"
QMP_VERBS_RAILS=2 QMP_STRIPE_MIN=16k expect 0 qmp-run -n 4 "${on_two_hosts[@]}" suite --without "${long_cases[@]}"
for cable in 0 1; do
    (($(packets $cable) - before[cable] > 10000)) || fail "cable $cable has carried little of the suite"
done
QMP_VERBS_CONNECT=rdmacm QMP_WORKERS=1 expect 0 qmp-run -n 2 "${on_two_hosts[@]}" async_progress \
    large_strided_and_malloced_messages_arrive_without_a_call

# Two ranks on a host take a port each, and meet the other cable's ranks on the first.
report 0 qmp-run -n 4 "${on_two_hosts[@]}" qmp-info --json
holds '[.ranks[].adapters] == [["rxe_A0:1"], ["rxe_A1:1", "rxe_A0:1"], ["rxe_B0:1"], ["rxe_B1:1", "rxe_B0:1"]]'
expect 0 qmp-run -n 4 "${on_two_hosts[@]}" suite one_buffer_goes_to_every_rank_at_once halo_declared_once

# They meet on the second if a host lacks the first.
QMP_VERBS_DEVICE='rxe_A1@0-1; rxe_B0,rxe_B1' report 0 qmp-run -n 4 "${on_two_hosts[@]}" qmp-info --json
holds '[.ranks[].adapters] == [["rxe_A1:1"], ["rxe_A1:1"], ["rxe_B0:1", "rxe_B1:1"], ["rxe_B1:1"]]'
QMP_VERBS_DEVICE='rxe_A1@0; rxe_B0' report 1 qmp-run -n 2 "${on_two_hosts[@]}" qmp-info --json
holds '[.ranks[].neighbours[] | .transport, .answers] == ["verbs", false, "verbs", false]'
holds '.problem | test("neighbours do not answer")'

# Each rank takes the port of its socket, or that of the GPU or adapter that its program keeps.
for host in A B; do two_sockets "rxe_${host}1" "rxe_${host}0" >"$scratch/$host.xml"; done
export HWLOC_XMLFILE=$scratch/HOST.xml
report 0 qmp-run -n 2 "${on_two_hosts[@]}" taskset -c 0 qmp-info --json
holds '[.ranks[].adapters[0]] == ["rxe_A1:1", "rxe_B1:1"]'
for kept in TEST_GPU TEST_ADAPTER; do
    QMP_VERBOSE=2 expect 0 qmp-run -n 2 "${on_two_hosts[@]}" env $kept=1 taskset -c 0 scenario narrow
    says_times 2 'is reached by verbs \(rxe_[AB]0:1\)'
done
if [[ -n ${TEST_MOCK_CUDA:-} ]]; then
    QMP_VERBOSE=2 expect 0 qmp-run -n 2 "${on_two_hosts[@]}" env LD_LIBRARY_PATH="$TEST_MOCK_CUDA" taskset -c 1 gpu_scenario exchange
    says 'm0,.* rxe_A1:1: RoCE'
fi

ip link set A1 down
report 0 qmp-run -n 2 "${on_two_hosts[@]}" taskset -c 0 qmp-info --json
holds '.ranks[0] | .adapters == ["rxe_A0:1"] and .neighbours[0].transport == "verbs"'
holds '.host.ports[] | select(.name == "rxe_A1:1") | .state == "down" and (.problem | test("check its cable"))'
expect 0 qmp-run -n 2 "${on_two_hosts[@]}" taskset -c 0 suite halo_declared_once
