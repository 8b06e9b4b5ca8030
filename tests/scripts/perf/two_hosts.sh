#!/bin/bash
# qmp-perf-compare between two hosts of its own making. Nothing outside them can be reached.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_root
need_program python3
need_program qmp-perf-mpi
need_program mpirun.openmpi
(($(nproc) >= 2)) || skip "each host needs a hardware thread"
unset QMP_TCP_INTERFACE UCX_TLS UCX_NET_DEVICES

expect 0 qmp-perf-compare --two-hosts --rounds 1 -- --reference pingpong-8 halo-4k -n 9
says '^# QMP: 2 ranks .*; transport tcp$'
says_times 2 '^ *(pingpong-8|halo-4k)( +[0-9.]+){3}$'
first_host=$(sed -n 's/.*nsenter --target \([0-9]*\) .*/\1/p;T;q' <<<"$output")
[[ -n $first_host ]] || fail "the commands do not name a host"
! is_running "$first_host" || fail "a host is left"

expect 1 setpriv --bounding-set -sys_admin qmp-perf-compare --two-hosts
says 'it needs root'
