#!/bin/bash
# usage: two_hosts.sh verbs|ucx [ARGUMENT OF THE SUITE...]
# The suite on two hosts of two ranks each, with shared memory inside and one cable between.
# shellcheck source=tests/scripts/lib/roce_hosts.sh
source "$(dirname "$0")/../lib/roce_hosts.sh"
network=$1
export QMP_VERBS_DEVICE=rxe_HOST0 UCX_NET_DEVICES=rxe_HOST0:1
[[ $network == verbs ]] || export QMP_TRANSPORT=shm,ucx

expect 0 qmp-run -n 4 "${on_two_hosts[@]}" scenario hello
says 'm0,n4@A: reaches 1 by shm'
says "m1,n4@A: reaches 2 by $network"
says 'm2,n4@B: reaches 3 by shm'
says "m3,n4@B: reaches 0 by $network"

expect 0 qmp-run -n 4 "${on_two_hosts[@]}" suite "${@:2}"
for end in A0 B0; do
    (($(port_counter $end sent_pkts) > 1000)) || fail "rxe_$end has carried nothing"
done
[[ $network == verbs ]] || exit 0

# The credits are within the shared receive queue, so it was never found empty.
for end in A0 B0; do
    (($(port_counter $end send_rnr_err) == 0)) || fail "rxe_$end has run out of receives"
done
expect 0 qmp-run -n 4 "${on_two_hosts[@]}" scenario list_libraries
says_times 4 '^libibverbs'
says_times 0 '^libuc[mpst]'

report 0 qmp-run -n 4 "${on_two_hosts[@]}" qmp-info --json --lattice 30,2
holds '.proposal.dims == [2, 2] and .proposal.map == [1, 0]'
holds '[.ranks[] | .host, .local_rank, .adapters[]] == ["A", 0, "rxe_A0:1", "A", 1, "rxe_A0:1", "B", 0, "rxe_B0:1", "B", 1, "rxe_B0:1"]'
holds '.host.ports[] | select(.name == "rxe_A0:1") | .state == "active" and .gid == "::ffff:198.18.0.1" and .megabits_per_second > 0'

QMP_TRANSPORT=shm expect 1 qmp-run -n 4 "${on_two_hosts[@]}" scenario hello
says 'on [AB] cannot reach rank . on [AB]; not by shm: the ranks are on different hosts'

# Where one host has no port, its ranks fall back on TCP, and the first of them says why.
QMP_VERBS_DEVICE='rxe_A0@0-1; none@2-end' UCX_TLS='' expect 0 qmp-run -n 4 "${on_two_hosts[@]}" scenario hello
says_times 2 'by tcp$'
says_times 1 'warning'
says 'm2,.* warning: TCP carries .* It cannot use verbs: QMP_VERBS_DEVICE is "none"'
