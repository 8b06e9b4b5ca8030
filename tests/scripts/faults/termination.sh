#!/bin/bash
# How jobs end, in good ways and bad, over the transport that QMP_TRANSPORT names.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

for ranks in 1 2 3; do expect 0 qmp-run -n $ranks scenario finalize_drains; done
TEST_FLAG_FILE=$scratch/flag expect 0 qmp-run -n 2 scenario a_completed_send_needs_no_further_call
TEST_FLAG_FILE=$scratch/flag expect 0 qmp-run -n 2 scenario completed_sends_need_no_further_call_after_a_full_connection
expect 0 qmp-run -n 2 scenario finalize_twice
says_times 0 .
expect 0 qmp-run -n 3 scenario busy_at_first_contact
expect 0 qmp-run -n 2 scenario topology_that_does_not_fit
says_times 2 'error: QMP_declare_logical_topology: the extents multiply to 3, but there are 2 nodes'

expect 0 qmp-run -n 3 scenario abort_with_0
expect 42 qmp-run -n 3 scenario abort_with_42
says '^QMP m2,n3@.* error: abort with code 42: 100%s %n sure$'
says 'unflushed'
expect 42 scenario abort_with_42
expect 1 qmp-run -n 2 scenario error_exit
says 'error: beta is 5.7$'
expect 1 qmp-run -n 3 scenario fatal
says 'error: node 1 is at fault: its checksum is bad$'
expect 3 qmp-run -n 3 scenario exit_with_3
expect 1 qmp-run -n 2 scenario exit_without_finalize
says 'rank 1 has exited without QMP_finalize_msg_passing'
expect 137 qmp-run -n 2 scenario killed

expect 1 qmp-run -n 2 scenario second_start
says 'QMP_start: the handle is active'
expect 1 qmp-run -n 2 scenario message_too_long
says 'QMP_wait: a message of 9 bytes from rank . on .* is longer than its receive of 8 bytes'
expect 1 qmp-run -n 2 scenario message_too_long_and_never_waited_for
says 'longer than its receive of 8 bytes, which nobody has waited for'
expect 0 qmp-run -n 3 scenario every_call_out_of_phase
expect 1 scenario before_init
says 'QMP_barrier: called before QMP_init_msg_passing'
expect 1 scenario after_finalize
says 'QMP_get_node_number: called after QMP_finalize_msg_passing'
expect 1 qmp-run -n 2 scenario different_collectives
says 'is in QMP_(sum|finalize).*has called QMP_(sum|finalize)'
says 'error function on node .: a peer has sent something unexpected'
expect 1 qmp-run -n 2 scenario different_lengths
says 'with different lengths'
for ranks in 2 3; do
    expect 1 qmp-run -n $ranks scenario declared_sum_of_only_some
    says 'error: .*declared sum'
    TEST_WAITS=1 expect 1 qmp-run -n $ranks scenario declared_sum_of_only_some
    says 'error: .*declared sum'
done
