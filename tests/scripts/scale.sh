#!/bin/bash
# A rank of 256 against a rank of 16. The program itself checks its connections and mappings.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

declare -A highest
for ranks in 16 256; do
    expect 0 qmp-run -n $ranks scale halo_and_sum
    while read -r name value _; do highest[$name.$ranks]=$value; done <<<"$output"
    grep -v ^ok <<<"$output" | sed "s/^/$ranks ranks: /"
done
((10 * highest[private_kib.256] < 11 * highest[private_kib.16])) || fail "a rank's memory has grown by 10%"
((highest[lookups_of_others.256] == highest[lookups_of_others.16])) || fail "start-up has grown with the job"
# The leader of 64 ranks asks for the address of each, and what it has found.
((highest[lookups_of_leaders.256] <= 2 * (64 + 4) + highest[lookups_of_others.256])) || fail "a leader asks too much"
