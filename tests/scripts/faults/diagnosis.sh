#!/bin/bash
# What the library says about programs that hang, disagree or corrupt, and about those that do not.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
host=$(uname -n)
TEST_SECONDS=20
export ASAN_OPTIONS=detect_leaks=0

# ---- Stalls ----
for polls in "" TEST_POLLS=1; do
    QMP_STALL_TIME=1 QMP_STALL_FATAL=on expect 1 env $polls qmp-run -n 2 mistakes wrong_direction
    handle=$(sed -n 's/^rank 0 has handle //p' <<<"$output")
    says "m0,.* no progress for 1 s while waiting for a handle"
    says "awaited handle $handle, part 1: receive of 4096 bytes from rank 1 on $host by shm, axis 2, direction -1, in the plus match queue of the default communicator; of the queue's receives, 4 were started and 3 completed; posted: the peer has not started its send$"
    says "without a receive: 1 unexpected message from rank 1 on $host, in the minus match queue"
    says 'error function on node 0: the operation has timed out'
done
QMP_STALL_TIME=1s expect 0 qmp-run -n 2 mistakes late_for_a_sum
says_times 1 'no progress for 1 s while waiting in QMP_sum_double'
says "awaited: receive of 8 bytes from rank 1 on $host by shm, in the collective match queue"
QMP_STALL_TIME=1 QMP_STALL_FATAL=on expect 0 qmp-run -n 2 mistakes computes_between_polls
QMP_STALL_TIME=1 QMP_STALL_FATAL=on expect 0 qmp-run -n 4 mistakes jobs_of_unequal_length -qmp-job 2
says 'no progress for 1 s while waiting in QMP_finalize'

# ---- Bound handles, and their parts ----
TEST_BINDS=0 expect 1 qmp-run -n 2 mistakes binds_on_one_side
says 'a receive that is not bound has met the QMP_bind of a send on rank 0'
TEST_BINDS=1 expect 1 qmp-run -n 2 mistakes binds_on_one_side
says 'rank 1 has called QMP_bind for a receive, but rank 0 .* without binding it'
TEST_BINDS=0 TEST_IDLES=1 QMP_STALL_TIME=1 QMP_STALL_FATAL=on expect 1 qmp-run -n 2 mistakes binds_on_one_side
says 'awaited handle .*: a partner has not called QMP_bind'
expect 1 qmp-run -n 2 mistakes parts_of_unequal_length
says 'QMP_get_device_parts needs equal lengths, but a message has [48] bytes on rank'
QMP_STALL_TIME=1 QMP_STALL_FATAL=on expect 1 qmp-run -n 2 mistakes part_is_never_ready
says 'a thread waits in QMP_device_wait for round 0 of part 0, a message of 8 bytes that rank 0 .* has not made ready'
expect 1 qmp-run -n 2 mistakes part_is_overrun
says 'the calls of QMP_device_ready for one round of part 0 add up to more than its 8 bytes'

# ---- Collectives ----
# disagree RANKS OTHERS ODD WORDS...: one line has all the words.
disagree() {
    TEST_OTHERS=$2 TEST_ODD=$3 expect 1 qmp-run -n "$1" mistakes disagree
    for word in "${@:4}"; do
        output=$(grep -E -- "error: .*$word" <<<"$output") || fail "no error has /$word/ after $2 and $3"
    done
}
disagree 2 sum max QMP_sum_double QMP_max_double
disagree 5 barrier sum QMP_barrier QMP_sum_double
disagree 4 alltoall barrier QMP_comm_alltoall QMP_barrier
disagree 3 sum:2 sum:3 QMP_sum_double 'different lengths'
disagree 4 sum:8192 sum:4096 QMP_sum_double 'different lengths'
disagree 2 broadcast:100000 broadcast:8 QMP_broadcast 'different lengths'
disagree 6 sum finalize QMP_sum_double QMP_finalize
disagree 4 from:3 finalize QMP_broadcast QMP_finalize
# In these no frame ever meets a receive: both only wait, or only send an RTS.
disagree 2 from:1 from:0 QMP_broadcast 'different roots'
disagree 2 from:0 from:1 QMP_broadcast 'different roots'
disagree 3 barrier from:0 QMP_barrier QMP_broadcast
TEST_FIRST=1 disagree 3 broadcast declared QMP_broadcast 'declared sum'
disagree 2 barrier elsewhere 'QMP_barrier on the communicator of 2 ranks from split 1' 'QMP_max_double.* on the default'
expect 1 qmp-run -n 4 mistakes frees_a_communicator_too_soon
says "rank 0 is in QMP_sum_int, but rank 3 on $host has called QMP_finalize"
expect 0 qmp-run -n 4 mistakes root_is_late_and_leaves_at_once

# ---- QMP_CHECK ----
QMP_CHECK=on expect 0 qmp-run -n 2 mistakes changes_a_send_buffer
says_times 0 'not freed'
QMP_CHECK=on expect 0 mistakes overlaps_receives
says 'QMP_CHECK has found 2 handles not freed before QMP_finalize_msg_passing'
says_times 1 'handle 0x[0-9a-f]+: a multiple that begins with the receive of 90 bytes'
says_times 1 'handle 0x[0-9a-f]+: the receive of 80 bytes'

# ---- QMP_CHECKSUM ----
expect 0 qmp-run -n 2 mistakes bit_flips_in_memory
QMP_CHECKSUM=on expect 1 qmp-run -n 2 mistakes bit_flips_in_memory
says "the link from rank 1 on $host to rank 0 on $host over shm .* has corrupted data"
for flipped in packet transfer; do
    TEST_FLIP=$flipped TEST_SEED=2 expect 1 qmp-run -n 2 simulated_suite each_side_of_every_threshold
    says ^FAILED
    TEST_FLIP=$flipped TEST_SEED=2 QMP_CHECKSUM=on expect 1 qmp-run -n 2 simulated_suite each_side_of_every_threshold
    says "the link from rank . on $host to rank . on $host over simulated .* has corrupted data"
    says_times 0 FAILED
done

# ---- QMP_STATISTICS and QMP_TIMELINE ----
expect 0 qmp-run -n 2 mistakes one_of_each_protocol
says_times 0 statistics
cd "$scratch"
QMP_SINGLE_COPY=off QMP_STATISTICS=on QMP_TIMELINE='my %s "run".json' expect 0 qmp-run -n 2 mistakes one_of_each_protocol
for side in "m0,.* to rank 1" "m1,.* from rank 0"; do
    # Finalize sends 16 bytes at least once.
    says "$side on $host by shm, eager: (6 messages, 516|7 messages, 532) bytes"
    says "$side on $host by shm, fetched: 3 messages, 300000 bytes"
    says "$side on $host by shm, pushed: 2 messages, 400000 bytes"
    says "$side on $host by shm, chunked: 1 messages, 300000 bytes"
done
says 'm1,.*chunked: .* bytes, (0\.[3-9]|[1-9])[0-9.]* s of waiting$'

report 0 cat 'my %s "run".1.json'
holds '.otherData == {format: "qmp-timeline", version: 1, rank: 1, ranks: 2, dropped: 0}'
holds '.traceEvents[0].args.name | startswith("rank 1 on ")'
holds '[.traceEvents[] | select(.name == "QMP_wait" and .ph == "X")] | length == 11 and .[-1].dur > 300000'
holds '[.traceEvents[] | select(.name == "receive from 0" and .ph == "b") | .args] | .[10] == {bytes: 300000, protocol: "chunked"}'
holds '[.traceEvents[] | select(.cat == "message")] | group_by(.id2) | all(map(.ph) == ["b", "e"] and .[0].ts <= .[1].ts)'
# What is written today has every key that the stored format has.
# shellcheck disable=SC2016 # jq expands it
shape='[paths(scalars) as $path | $path | map(strings) | join(".")] | unique'
expect 0 diff <(jq "$shape" "$SOURCE/tests/formats/timeline-1.json") <(jq "$shape" <<<"$output")

QMP_TIMELINE=missing/run expect 1 qmp-run -n 2 mistakes one_of_each_protocol
says 'QMP_TIMELINE cannot write missing/run...json: No such file'
echo "an earlier run" >qmp-timeline.0.json
QMP_TIMELINE=on@0 TEST_OTHERS=sum TEST_ODD=max expect 1 qmp-run -n 2 mistakes disagree
[[ $(<qmp-timeline.0.json) == "an earlier run" && ! -e qmp-timeline.1.json ]] || fail "a failed job has spoilt a timeline"
