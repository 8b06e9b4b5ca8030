#!/bin/bash
# A rank of 256 against a rank of 16. The program itself checks its connections and mappings.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# The highest over the ranks of a job of that size.
figure() {
    sed -n "s/^$1 //p" "$scratch/$2"
}

# A connection's records take 2 KiB, and a neighbour's channels 8 KiB.
memory_of() {
    echo $(($(figure private_kib "$1") - 2 * $(figure connections "$1") - 8 * $(figure neighbours "$1")))
}

for ranks in 16 256; do
    expect 0 qmp-run -n $ranks scale halo_and_sum
    grep -v ^ok <<<"$output" | tee "$scratch/$ranks" | sed "s/^/$ranks ranks: /"
done
((10 * $(memory_of 256) < 11 * $(memory_of 16))) || fail "a rank's memory has grown by 10%"
usual=$(figure lookups_of_others 256)
((usual == $(figure lookups_of_others 16))) || fail "start-up has grown with the job"
# The leader of 64 ranks asks for the address of each, and what it has found.
(($(figure lookups_of_leaders 256) <= 2 * (64 + 4) + usual)) || fail "a leader asks too much"
