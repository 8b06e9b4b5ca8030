#!/bin/bash
# With a CUDA driver, quda pins its buffers, and the flags of perftest and OSU find the GPU.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# has_memory KIND ARGUMENT...
has_memory() {
    report 0 qmp-run -n 2 qmp-perf "${@:2}" -s 4k -n 2 --verify --json -
    holds "[.rows[].memory] == [\"$1\"]"
}

has_memory pinned quda
has_memory malloc quda --memory malloc
has_memory device quda --use_cuda=0
has_memory device lat -d cuda D D
expect 1 qmp-perf halo --use_cuda=99
says 'names GPU 99, but this rank sees only'
