#!/bin/bash
# Probes through the kernel's own verbs and ARP. Each host sees only its own devices, and no setting
# names one.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/roce_hosts.sh
source "$(dirname "$0")/../lib/roce_hosts.sh"

own_devices=(unshare -m bash -c '
    for verbs in /sys/class/infiniband_verbs/uverbs*; do
        [[ $(<"$verbs/ibdev") == rxe_$(hostname)? ]] || mount --bind /dev/null "/dev/infiniband/${verbs##*/}"
    done
    exec "$@"' rank)

report 0 qmp-run -n 2 "${on_two_hosts[@]}" "${own_devices[@]}" qmp-info --json
holds '[.ranks[].adapters] == [["rxe_A0:1", "rxe_A1:1"], ["rxe_B0:1", "rxe_B1:1"]]'

# The ports of the first cable stay active, but nothing passes.
for end in A0 B0; do tc qdisc replace dev $end root netem loss 100%; done
QMP_VERBS_PATIENCE=6 report 0 qmp-run -n 2 "${on_two_hosts[@]}" "${own_devices[@]}" qmp-info --json
holds '[.ranks[].adapters] == [["rxe_A1:1"], ["rxe_B1:1"]]'
holds '.host.ports[] | select(.name == "rxe_A0:1") | .state == "active" and (.problem | test("leads nowhere"))'
