#!/bin/bash
# Sends ahead of their receives, over the transport that QMP_TRANSPORT names.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

if [[ -z ${TEST_IN_GUEST:-}${TEST_SANITIZED:-} ]]; then
    expect 0 qmp-run -n 2 unexpected a_million_sends_complete_and_stay_eager sends_of_256_mib_in_all_complete
    says_times 0 warning
fi

export QMP_EARLY_BUDGET=1MiB
expect 0 qmp-run -n 2 unexpected the_budget_holds_and_is_given_back messages_that_are_never_received_give_their_room_back \
    short_sends_beyond_all_limits_wait_for_their_receives
says_times 0 warning
[[ $QMP_TRANSPORT == shm ]] || exit 0
expect 0 qmp-run -n 2 unexpected short_reductions_stay_eager_without_credits
expect 0 qmp-run -n 2 unexpected a_send_without_credits_is_copied_once_into_a_shared_block
QMP_CHECKSUM=on ASAN_OPTIONS=detect_leaks=0 expect 0 qmp-run -n 2 unexpected checksums_of_dropped_messages_are_not_kept
expect 0 unexpected messages_that_are_never_received_give_their_room_back

QMP_YIELD=on QMP_STALL_TIME=4 QMP_STALL_FATAL=on expect 1 qmp-run -n 2 unexpected stuck
says_times 1 'm1,.* warning: rank 0 on .* waits for a send .* take 967 KiB here, .* raise QMP_EARLY_BUDGET$'
