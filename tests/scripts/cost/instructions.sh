#!/bin/bash
# usage: instructions.sh LIMIT
# The library's instructions, with the calls of verbs that are inlined in it, for start and wait of
# an 8-byte send and its receive. Those of the provider and the C library are left out.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program valgrind
rounds=256

# A rank that has once found its core shared, as is likely under valgrind, takes the long way.
QMP_YIELD=off expect 0 qmp-run -n 2 valgrind --quiet --tool=callgrind --toggle-collect='counted_*' --compress-strings=no \
    --compress-pos=no --callgrind-out-file="$scratch/counts.%q{PMI_RANK}" short_messages "$scratch/meeting"

# The line after a call has the cost of the callee.
output=$(awk -v rounds=$rounds '
    /^ob=/ { is_ours = /short_messages|libqmp/ }
    /^fn=/ { name = substr($0, 4) }
    /^calls=/ { getline; next }
    /^[0-9]/ && is_ours && name !~ /^counted_/ { cost[name] += $2; total += $2 }
    END { for (name in cost) if (cost[name]) printf "%7.1f %s\n", cost[name] / rounds, name
          printf "%7.1f in all\n", total / rounds }' "$scratch/counts.0" | sort -n)
echo "$output"
total=$(awk '/in all/ { print int($1 + 0.999) }' <<<"$output")
((total > 50 && total <= $1)) || fail "$total instructions, where the limit is $1"
