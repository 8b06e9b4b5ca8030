#!/bin/bash
# Two hosts on verbs, whose ranks cannot see each other's processes: deaths, and a bad network.
# shellcheck source=tests/scripts/lib/roce_hosts.sh
source "$(dirname "$0")/../lib/roce_hosts.sh"
# shellcheck source=tests/scripts/lib/cleanup_check.sh
source "$(dirname "$0")/../lib/cleanup_check.sh"
export QMP_TRANSPORT=verbs QMP_VERBS_DEVICE=rxe_HOST0
link='the link from rank . on [AB] to rank . on [AB] over verbs \(rxe_[AB]0:1\) has failed'

impair() {
    for end in A0 B0; do tc qdisc replace dev $end root netem "$@"; done
}

repair() {
    for end in A0 B0; do tc qdisc delete dev $end root; done
}

held_by_the_kernel() {
    rdma resource show
    ls -A /dev/shm
}

before=$(held_by_the_kernel)
QMP_VERBS_DEVICE=rxe_HOST1 stop_a_rank stopped qmp-run --no-bind -n 2 "${on_two_hosts[@]}"

# The retries give up after about 8 seconds.
export QMP_VERBS_TIMEOUT=18
begin_job outage qmp-run -n 2 "${on_two_hosts[@]}" faults endure
impair loss 100% && sleep 2 && repair
end_job outage
begin_job cut qmp-run -n 2 "${on_two_hosts[@]}" faults endure
impair loss 100%
await_job cut 1 10
says "$link: transport retry counter exceeded"
says '^error function on node .: a peer or the link to it is dead'
repair

export QMP_VERBS_TIMEOUT=15
impair loss 1% delay 1ms reorder 1%
TEST_ROUNDS=2 expect 0 qmp-run -n 2 "${on_two_hosts[@]}" suite halo_declared_once random_traffic
(($(tc -s qdisc show dev A0 | grep -oE 'dropped [0-9]+' | cut -d' ' -f2) > 0)) || fail "no packet was lost"
repair

manners=(kill crash exit)
turn=0
for moment in at_first_contact in_a_transfer in_a_collective while_they_poll with_a_forked_child; do
    TEST_DEATH=${manners[turn++ % 3]} ends 1 passive_launcher 2 "${on_two_hosts[@]}" faults $moment
    says 'the link from rank 0 on A to rank 1 on B over verbs .* has failed.*Most likely the peer has died'
    says '^error function on node 0: a peer or the link to it is dead'
    says '^rank 0 ended with 1$'
done

expect 0 qmp-run -n 2 "${on_two_hosts[@]}" faults fork_and_system
TEST_SIGNALS=1 TEST_ROUNDS=3 expect 0 qmp-run -n 2 "${on_two_hosts[@]}" suite random_traffic

begin_job unplugged passive_launcher 2 "${on_two_hosts[@]}" faults endure
ip link set B0 down
await_job unplugged 1 10
says_times 2 "$link"
says_times 2 '^rank . ended with 1$'

continue_after_a_minute stopped
output=$(diff <(echo "$before") <(held_by_the_kernel)) || fail "files, queue pairs or registrations are left"
