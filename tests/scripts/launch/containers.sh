#!/bin/bash
# Ranks that cannot share memory notice it, and use a network.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_root
# A leak checker cannot stop a process that is the first of its namespace.
export ASAN_OPTIONS=detect_leaks=0
container=(unshare --pid --fork --kill-child --mount --mount-proc)

expect 0 qmp-run -n 3 "${container[@]}" scenario hello
says_times 3 'reaches . by (ucx|verbs)$'
UCX_TLS='' expect 0 qmp-run -n 3 "${container[@]}" scenario hello
says_times 3 'reaches . by (tcp|verbs)$'
export QMP_TRANSPORT=shm,ucx
TEST_TRANSPORT=ucx expect 0 qmp-run -n 3 "${container[@]}" suite halo_declared_once random_traffic \
    hosts_and_local_ranks_agree_with_the_host_names
QMP_TRANSPORT=shm expect 1 qmp-run -n 2 "${container[@]}" scenario hello
says 'not by shm: the ranks are in different containers'

# UCX's shared memory crosses user namespaces. It cannot work if each rank has its own /dev/shm.
own_user=(unshare --user --map-root-user)
QMP_TRANSPORT=ucx TEST_TRANSPORT=ucx UCX_TLS=sm expect 0 qmp-run -n 2 "${own_user[@]}" \
    suite halo_declared_once random_traffic
QMP_TRANSPORT=ucx UCX_TLS=posix expect 1 qmp-run -n 2 "${own_user[@]}" --mount \
    sh -c 'mount -t tmpfs tmpfs /dev/shm && exec scenario hello'
says 'UCX cannot connect: .*(containers that share no memory|no device in common)'

# Only one rank is apart, and only the second level of the bootstrap reduction can tell.
expect 0 qmp-run -n 66 sh -c '[ $PMI_RANK = 65 ] || shift 6; exec "$@"' rank "${container[@]}" scenario hello
says_times 2 'by ucx$'
says_times 64 'by shm$'

# With the host's /proc, its numbers would lead to other processes.
expect 0 qmp-run -n 2 unshare --pid --fork --kill-child scenario hello
says_times 2 'by ucx$'
says_times 1 'warning: this rank cannot use shm, .*/proc shows another process namespace'

# A shell outlives the dead rank, so the launcher sees nothing; the other rank only receives.
expect 1 qmp-run -n 2 "${container[@]}" sh -c 'scenario killed; exec sleep 100'
says 'the link from rank 0 on .* to rank 1 on .* over ucx .* has failed: .*the peer has died'
