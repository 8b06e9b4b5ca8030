#!/bin/bash
# Ranks with closed streams, that are not dumpable or are in user namespaces, on QMP_TRANSPORT.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# Root may look into any process, and another user may not be able to enter the build folder.
cp "$BIN"/{qmp-run,confined,async_progress} "$scratch"
chmod -R a+rX "$scratch"
cd "$scratch"
run=(./qmp-run -n)
[[ $EUID != 0 ]] || run=(setpriv --reuid 65534 --regid 65534 --clear-groups "${run[@]}")

expect 0 "${run[@]}" 4 ./confined streams_closed_before_init
expect 0 "${run[@]}" 2 ./confined undumpable_after_init
# UCX's TCP accepts connections on a thread of its own, and reads /proc/self/net at its end.
if [[ $QMP_TRANSPORT == ucx ]]; then
    expect 0 "${run[@]}" 2 ./confined streams_closed_after_init
    export UCX_TLS=sm
    unset UCX_NET_DEVICES
fi
expect 0 "${run[@]}" 4 ./confined streams_closed_after_init
for case in undumpable_before_init first_thread_exits; do
    expect 0 "${run[@]}" 2 ./confined $case
done
[[ $QMP_TRANSPORT == shm ]] || exit 0

expect 0 "${run[@]}" 2 ./confined little_address_space
expect 0 "${run[@]}" 1 ./confined fork_handlers_from_before_init
expect 0 "${run[@]}" 1 ./confined no_address_space_for_a_childs_copy
says "error: out of memory for a forked child's copy"

# Yama keeps one rank from reading another.
outcome=made
! grep -qs '[1-3]' /proc/sys/kernel/yama/ptrace_scope || outcome=no
QMP_SINGLE_COPY=on expect 0 "${run[@]}" 2 ./confined undumpable_after_single_copies
says_times 2 "^$outcome single copies"
QMP_SINGLE_COPY=off expect 0 "${run[@]}" 2 ./confined undumpable_after_single_copies
says_times 2 '^no single copies'

# As under Apptainer. There no rank can wake another, and yet progress threads move the messages.
unshare --user true || skip "it needs user namespaces"
expect 0 qmp-run -n 3 unshare --user ./confined as_started
expect 0 qmp-run -n 3 unshare --user --map-root-user ./confined as_started
QMP_WORKERS=1 expect 0 qmp-run -n 2 unshare --user ./async_progress large_strided_and_malloced_messages_arrive_without_a_call
expect 1 qmp-run -n 2 unshare --user --map-root-user --ipc ./confined as_started
says 'not by shm: the ranks are in different containers'

# Nor does a tool's file take the place of a stream.
expect 0 sh -c 'exec qmp-info --json 2>&- <&-'
says '^\{'
