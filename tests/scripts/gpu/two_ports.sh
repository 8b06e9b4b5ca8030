#!/bin/bash
# Device memory on two Soft-RoCE ports, whose keys hold only on the interface that has made them.
# shellcheck source=tests/scripts/lib/roce_hosts.sh
source "$(dirname "$0")/../lib/roce_hosts.sh"
grep -q 'built with.* hwloc' <(qmp-info 2>&1) || skip "it needs hwloc"
export QMP_VERBS_DEVICE=rxe_A0,rxe_A1 QMP_STRIPE_MIN=16k

QMP_VERBS_RAILS=2 expect 0 qmp-run -n 2 gpu_rdma one_pair
says_times 2 'direct 4, staged 0, flushes 2, striped [1-9]'

# Rank 0 has taken the first port at init, and rank 1 meets it there. Each exchange has 44 full packets.
two_sockets rxe_A0 rxe_A1 >"$scratch/machine.xml"
before=$(port_counter A1 sent_pkts)
HWLOC_XMLFILE=$scratch/machine.xml TEST_GPUS=11 expect 0 qmp-run -n 2 gpu_rdma many_pairs
says_times 2 'direct 20, staged 0, flushes 10, striped 0'
says_times 0 warning
(($(port_counter A1 sent_pkts) - before >= 4 * 44)) || fail "the GPU's port has carried too little"
