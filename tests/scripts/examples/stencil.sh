#!/bin/bash
# The GPU example, with host versions of its kernels on the mock driver. It verifies its own results.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

for ranks in 1 2 3 4; do
    expect 0 qmp-run -n $ranks gpu_stencil -l 4,2,3,5 -c 2 -n 3 -s 64k
    says_times 3 '^stencil, .* verified$'
done
expect 0 qmp-run -n 2 gpu_stencil -l 2,2,2,2 -n 2 -s 64k
says '^exchange, QMP over bare IPC copies +[0-9.]+$'
says '^pack over copy +[0-9.]+$'
expect 2 gpu_stencil -l 4,4,4
