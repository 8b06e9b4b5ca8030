#!/bin/bash
# The GPU example, with host versions of its kernels on the mock driver. It verifies its own results.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# run RANKS ARGUMENT...: the odd number of steps leaves the other field current.
run() {
    expect 0 qmp-run -n "$1" gpu_stencil -n 3 -s 16k "${@:2}"
    says_times 5 '^stencil, .* verified$'
    says_times 3 '^stencil, (stream|graph|kernels) over host +[0-9.]+$'
    says_times $(($1 > 2 ? 0 : 4)) '^48 KiB faces, .* verified$'
    says_times $(($1 > 2 ? 0 : 3)) '^48 KiB faces, (stream|graph|kernels) over host +[0-9.]+$'
    says_times 0 '^late mappings'
}

for queues in 1 8; do
    export CUDA_DEVICE_MAX_CONNECTIONS=$queues
    run 2 -l 4,2,3,5 -c 2
    says '^exchange, QMP over bare IPC copies +[0-9.]+$'
    says '^pack over copy +[0-9.]+$'
    QMP_GPU_IPC=off run 2 -l 4,2,3,5 -c 2
    QMP_TRANSPORT=tcp run 2 -l 4,2,3,5 -c 2
    run 1 -l 4,2,3,5 -c 2
done
run 3 -l 4,2,3,5 -c 2
# These faces take one, two and three blocks of threads.
run 4 -l 1,2,3,1 -c 400
expect 2 gpu_stencil -l 4,4,4
