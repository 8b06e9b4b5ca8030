#!/bin/bash
# Runs a command if this machine has an active RDMA port.
if ! grep -qs ACTIVE /sys/class/infiniband/*/ports/*/state; then
    echo "SKIPPED: there is no active RDMA port; scripts/test provides one in a guest"
    [[ -n ${TEST_MUST_RUN:-} ]] && exit 1
    exit 77
fi
exec "$@"
