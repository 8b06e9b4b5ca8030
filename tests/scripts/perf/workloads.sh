#!/bin/bash
# usage: workloads.sh SIZES MEMORY...
# Every test of qmp-perf, with every byte verified, on the transport of the environment.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

for memory in "${@:2}"; do
    report 0 qmp-run -n 2 qmp-perf all links -s "$1" -n 3 --verify --memory "$memory" --json -
    holds '[.rows[].test] | unique | length == 23'
    holds "all(.rows[]; .transport == \"${TEST_TRANSPORT:-shm}\" and .iterations == 3)"
    holds "all(.rows[] | select(.test == \"halo\" or .test == \"bw\"); .memory == \"$memory\")"
done
