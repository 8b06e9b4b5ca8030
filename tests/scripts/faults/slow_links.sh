#!/bin/bash
# usage: slow_links.sh arp|crowded|busy|outage
# Paths that are slow to resolve, peers that do not answer, and links that are down.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
export TEST_MARKS=$scratch
job=(qmp-run -n 2 strict_suite halo_declared_once)
link='the link from rank . on .* to rank . on .* over verbs .* has failed'

lost_path() {
    QMP_VERBS_PATIENCE=$1 TEST_SECONDS=30 expect 1 "${@:2}"
    says "$link: .* has found no path to the peer for $1 seconds"
}

if [[ $1 == arp ]]; then
    # Through librdmacm, each attempt takes a second to fail.
    TEST_ADAPTER=no_arp lost_path 5 "${job[@]}" &
    TEST_ADAPTER=slow_arp QMP_VERBOSE=1 expect 0 "${job[@]}"
    says 'has not found a path to rank . yet'
    # Each rank looks for an address and for the paths of two queue pairs.
    (($(grep -c 'has not found a path' <<<"$output") <= 12)) || fail "the ranks keep starting over"
    TEST_ADAPTER=arp_lost lost_path 1 "${job[@]}"
    wait $! || fail "an address that is never resolved has not been named"
    exit
fi

if [[ $1 == crowded ]]; then
    export QMP_VERBS_CONNECTIONS=4
    TEST_ADAPTER=slow_arp expect 0 qmp-run -n 6 connections one_rank_gathers_from_all
    lost_path 5 qmp-run -n 9 connections lost_paths_are_named_while_others_wait_for_room
    QMP_VERBS_PATIENCE=1 QMP_VERBOSE=1 expect 0 qmp-run -n 2 connections \
        neighbours_do_without_a_second_queue_pair_that_finds_no_path
    says 'has not found a path to rank . yet'
    exit
fi

# Among so many ranks, init has not connected all neighbours in the ring.
if [[ $1 == busy ]]; then
    QMP_VERBS_PATIENCE=2 expect 0 qmp-run -n 10 scenario busy_at_first_contact
    says 'warning: rank . at .* has not answered a connection request'
    [[ -z $(cut -d' ' -f2 <<<"$output" | sort | uniq -d) ]] || fail "a rank has warned twice"
    exit
fi

# With the default timeout and retries. Both jobs only wait, so they run side by side.
export QMP_YIELD=on
(
    TEST_ADAPTER=link_down=20 expect 0 "${job[@]}"
    says 'is down; the job ends unless it comes back soon'
    ((SECONDS >= 20)) || fail "the link was not down"
) &
TEST_ADAPTER=link_down=1000 TEST_SECONDS=35 expect 1 "${job[@]}"
says "$link: .*Most likely the peer has died, or the network between the two is down"
wait $! || fail "the job has not survived an outage of 20 seconds"

TEST_ADAPTER=link_down=2 QMP_VERBS_TIMEOUT=16 QMP_VERBS_RETRIES=2 TEST_SECONDS=10 expect 1 "${job[@]}"
says "$link"
