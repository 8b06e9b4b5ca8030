#!/bin/bash
# Collectives that differ between ranks are caught whichever rank is the odd one, and whichever
# algorithms the two calls take.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
TEST_SECONDS=20
export ASAN_OPTIONS=detect_leaks=0 QMP_TRANSPORT=shm,tcp TEST_HOSTS=blocks:4

# disagree RANKS OTHERS ODD WORDS...: one line has all the words, for a leader and for another rank.
disagree() {
    for first in "" TEST_FIRST=1; do
        TEST_OTHERS=$2 TEST_ODD=$3 expect 1 env $first qmp-run -n "$1" mistakes disagree
        for word in "${@:4}"; do
            output=$(grep -E -- "error: .*$word" <<<"$output") || fail "no error has /$word/ after $2 and $3"
        done
    done
}
disagree 12 sum max QMP_sum_double QMP_max_double
disagree 11 barrier sum QMP_barrier QMP_sum_double
disagree 10 sum:2 sum:4 QMP_sum_double 'different lengths'
disagree 12 sum:1 sum:8192 QMP_sum_double 'different lengths'
# One's segment is as long as the other's whole.
disagree 8 sum:8192 sum:32768 QMP_sum_double 'different lengths'
disagree 12 broadcast:100000 broadcast:8 QMP_broadcast 'different lengths'
disagree 12 from:0 from:5 QMP_broadcast 'different roots'
disagree 12 from:1 from:2 QMP_broadcast '(different roots|QMP_finalize)'
disagree 34 alltoall:512 alltoall:513 QMP_comm_alltoall 'different lengths'
disagree 34 alltoall:4 alltoall:8 QMP_comm_alltoall 'different lengths'
disagree 12 sum finalize QMP_sum_double QMP_finalize
disagree 12 declared finalize 'declared sum' QMP_finalize
disagree 12 declared:2 declared:3 'declared sum' 'different lengths'
