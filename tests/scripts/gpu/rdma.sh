#!/bin/bash
# GPUDirect RDMA on modelled hosts: short messages, stripes, flushes, and the warning without it.
# shellcheck source=tests/scripts/lib/modelled_hosts.sh
source "$(dirname "$0")/../lib/modelled_hosts.sh"
unset QMP_VERBOSE
traits=$TEST_GPU

# From 128 bytes on. Each receive is flushed, unless its GPU orders the writes.
test_case=many_pairs
on_hosts 0 2 1 net=1
says_times 2 'direct 20, staged 0, flushes 10, striped 0, ports \[0\]'
says_times 0 warning
for ordering in ordered ordered_everywhere; do
    TEST_GPU=$traits,$ordering on_hosts 0 2 1 net=1
    says_times 2 'direct 20, staged 0, flushes 0,'
done

# Ranks 0 and 2 receive from another host, into memory that the next rank maps.
test_case=forwarded TEST_GPU=$traits,ordered on_hosts 0 2 2 net=1
says_times 2 'm[02],.* direct 2, staged 0, flushes 2,'
test_case=forwarded TEST_GPU=$traits,ordered_everywhere on_hosts 0 2 2 net=1
says_times 4 'direct 2, staged 0, flushes 0,'

# Each rank sends 32, 48 and 96 KiB twice, of which the first two are shorter than their
# receives. The ports are in no machine's description, so both count as near.
on_hosts 0 2 1 "net=1 net=2"
says_times 2 'direct 20, staged 0, flushes 10, striped [1-9][0-9]*, ports \[01\]'
(($(grep -Eo 'striped [0-9]+' <<<"$output" | awk '{ sum += $2 } END { print sum }') == 4 * 176 * 1024)) ||
    fail "not every long message has been striped"

# Two allocations, whatever the number of handles.
test_case=registrations
on_hosts 0 2 1 net=1
says_times 2 'registrations 2$'
on_hosts 0 2 1 "net=1 net=2"
says_times 2 'registrations 4$'

# One warning for each rank, although it has two peers and ten handles.
test_case=many_pairs
TEST_GPU=no_dma_buf on_hosts 0 3 1 net=1
says_times 3 'direct 0, staged 1'
says_times 3 warning
for rank in 0 1 2; do
    says "m$rank,.*warning.* device memory is staged through the host.*nvidia-peermem is not loaded"
done
for setting in QMP_GPU_DIRECT=off QMP_TRANSPORT=tcp; do
    (
        export "${setting?}"
        TEST_GPU=no_dma_buf on_hosts 0 2 1 net=1
        says_times 2 'direct 0, staged 1'
        says_times 0 warning
    )
done
