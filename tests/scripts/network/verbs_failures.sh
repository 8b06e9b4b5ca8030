#!/bin/bash
# What a user is told when verbs cannot work.
# shellcheck disable=SC2016 # the ranks expand these
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_root
host=$(uname -n)

# A shell outlives the dead rank, so the launcher sees nothing; the other rank only receives. Its
# process cannot be watched from another namespace.
QMP_VERBS_CONNECT=rdmacm QMP_VERBS_TIMEOUT=15 \
    expect 1 qmp-run -n 2 unshare --pid --fork --kill-child sh -c 'scenario killed; exec sleep 100'
says "the link from rank 0 on $host to rank 1 on $host over verbs \\([a-z0-9_]+:[0-9]\\) has failed"
says 'retry counter exceeded.*Most likely the peer has died'
says 'error function on node 0: a peer or the link to it is dead'

QMP_VERBOSE=2 expect 0 qmp-run -n 2 scenario hello
device=$(sed -n 's/.*reached by verbs (\(.*\))/\1/p' <<<"$output" | head -n 1)
QMP_VERBS_DEVICE=" ${device^^} " expect 0 qmp-run -n 2 scenario hello
QMP_VERBS_DEVICE=${device%:*}:99 expect 1 qmp-run -n 2 scenario hello
says "which is no active port.*$device is active"
QMP_VERBS_GID_INDEX=250 expect 1 qmp-run -n 2 scenario hello
says 'QMP_VERBS_GID_INDEX is 250, but .* has no GID there'
QMP_VERBS_PKEY=0x1234 expect 1 qmp-run -n 2 scenario hello
says 'QMP_VERBS_PKEY is 0x1234'
