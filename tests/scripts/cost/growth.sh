#!/bin/bash
# Ten times as much takes about ten times the instructions, where quadratic work would take a hundred.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program valgrind

instructions() {
    local checksum=off
    [[ $1 != checksums* ]] || checksum=on
    TEST_COUNT=$2 QMP_CHECKSUM=$checksum QMP_YIELD=off expect 0 valgrind --tool=callgrind --toggle-collect="$1" \
        --callgrind-out-file="$scratch/counts" growth "$1"
    sed -n 's/^summary: //p' "$scratch/counts"
}

for work in communicators unexpected_sends_of_one_multiple unexpected_sends_that_are_waited_for_in_any_order freed_active_handles \
    checksums_that_are_verified_out_of_order; do
    few=$(instructions $work 1000) many=$(instructions $work 10000)
    echo "$work: $few instructions for 1000, and $many for 10000"
    ((few > 100000 && many < 12 * few)) || fail "$work has grown faster than the job"
done

# instructions_of_polls RANKS WORK COUNT: of rank 0, for a thousand polls that find nothing, without timers.
instructions_of_polls() {
    # shellcheck disable=SC2016 # the ranks expand these
    TEST_COUNT=$3 QMP_YIELD='off@0; on' QMP_WORKERS=0 expect 0 qmp-run -n "$1" sh -c '[ "$PMI_RANK" = 0 ] || exec "$@"
        exec valgrind --tool=callgrind --toggle-collect=progress --zero-before=QMP_get_transport \
            --dump-after="poll_in_vain*" --callgrind-out-file="$0" "$@"' "$scratch/counts" growth "$2"
    sed -n 's/^summary: //p' "$scratch/counts.1"
}

few=$(instructions_of_polls 33 idle_connections 1) many=$(instructions_of_polls 99 idle_connections 1)
echo "polls take $few instructions with 32 connections, and $many with 98"
((few > 100000 && 10 * many < 11 * few)) || fail "a poll looks at every connection"

# They are all looked at ten times a second, so the limit leaves room for a slow machine.
many=$(instructions_of_polls 2 waiting_sums 2000)
echo "polls take $many instructions with 2000 sums under way"
((many > 100000 && many < 5 * 1000 * 2000)) || fail "a poll looks at every sum"
