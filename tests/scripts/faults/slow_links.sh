#!/bin/bash
# usage: slow_links.sh arp|busy|outage
# Paths that are slow to resolve, peers that do not answer, and links that are down.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
export TEST_MARKS=$scratch
job=(qmp-run -n 2 strict_suite halo_declared_once)
link='the link from rank . on .* to rank . on .* over verbs .* has failed'

if [[ $1 == arp ]]; then
    TEST_ADAPTER=slow_arp QMP_VERBOSE=1 expect 0 "${job[@]}"
    says 'has not found a path to rank . yet'
    # Each rank looks for an address and for the paths of two queue pairs.
    (($(grep -c 'has not found a path' <<<"$output") <= 12)) || fail "the ranks keep starting over"
    for trait in no_arp arp_lost; do
        TEST_ADAPTER=$trait QMP_VERBS_PATIENCE=1 TEST_SECONDS=20 expect 1 "${job[@]}"
        says "$link: .* has found no path to the peer for 1 seconds"
    done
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
