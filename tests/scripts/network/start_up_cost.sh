#!/bin/bash
# The bytes, fences and lookups of start-up, against the figures in the manual.
# shellcheck source=tests/scripts/lib/modelled_hosts.sh
source "$(dirname "$0")/../lib/modelled_hosts.sh"
test_case=print_published_bytes

# Among 128,000 ranks, a rank's number takes two more bytes in each of the three places that have
# one, and the number of its process may take one more in two.
limit=$((400 - 3 * 2 - 2))

publishes_little() {
    local most
    most=$(sed -n 's/^published_bytes //p' <<<"$output" | sort -n | tail -n 1)
    echo "$1: $most bytes"
    ((most > 64 && most <= limit)) || fail "a rank has published $most bytes"
}

# takes RANK FENCES LOOKUPS
takes() {
    says "m$1,.* start-up has taken $2 fences and $3 lookups"
}

on_hosts 0 3 2 "$(repeat 8 net=N)"
opens 3 4 5 6 7 0
publishes_little "8 InfiniBand rails"
on_hosts 0 3 2 "$(repeat 8 net=1) net=2 net=2 $(repeat 4 slow) $(repeat 2 net=20,roce,slow)"
publishes_little "8 ports on one InfiniBand fabric, and 8 others"
many_ports="$(repeat 8 net=N,roce,subnet=N) $(repeat 4 slow) $(repeat 2 net=20,roce,slow,subnet=20)"
on_hosts 0 6 2 "$many_ports"
opens 3 4 5 6 7 0
takes 0 15 '[0-9]+'
publishes_little "8 RoCE rails, 4 ports that lead nowhere, and 2 others"
# Only a job of a few hosts takes a third pass for these, so it needs no room for long numbers.
on_hosts 0 3 2 "$many_ports"
opens 3 4 5 6 7 0
takes 0 19 '[0-9]+'
limit=400 publishes_little "The same on 3 hosts"
QMP_VERBS_DEVICE=$(repeat 7 fakeN, | tr -d ' ')fake7 on_hosts 0 3 2 "$(repeat 8 net=N,subnet=N)"
opens 3 4 5 6 7 0
takes 0 7 '[0-9]+'
publishes_little "8 named rails"

# More than 32 hosts hear nothing, so the second pass is repeated. TCP then takes 4 fences.
on_hosts 0 34 1 dead
takes 0 $((15 + 4 + 4)) '[0-9]+'

# Five hosts of 16 ranks make a reduction of two levels. Rank 0 merges 64 values, and rank 64
# merges 15. In base 4, the ranks below are 0, 1, 100, 111, 1000 and 1033.
levels=2
on_hosts 0 5 16 net=1
publishes_little "80 ranks on verbs"
fences=$((7 + 2 * levels))
takes 0 $fences $((12 + 10 + 4 + 3 * 64))
takes 1 $fences $((11 + 1))
takes 16 $fences $((11 + 1 + 6 + 1)) # it waits for the byte of a parent on another host
takes 21 $fences $((11 + 3))
takes 64 $fences $((11 + 1 + 6 + 1 + 3 * 15))
takes 79 $fences $((11 + 3 + 1)) # the next rank is on another host

on_hosts 0 5 16 ""
publishes_little "80 ranks on TCP"
says_times 80 "start-up has taken $((7 + 4 * levels)) fences"
takes 21 '[0-9]+' 12
