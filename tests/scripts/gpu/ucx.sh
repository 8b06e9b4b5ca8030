#!/bin/bash
# UCX cannot flush an adapter's writes, so it receives directly only on a GPU that orders them.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
export QMP_GPU_DIRECT=on

TEST_GPU=ucx_cuda,ordered expect 0 qmp-run -n 2 gpu_rdma one_pair
says_times 2 'direct 4, staged 0, flushes 0'
says_times 0 'device memory is staged'
TEST_GPU=ucx_cuda expect 0 qmp-run -n 2 gpu_rdma one_pair
says_times 2 'direct 0, staged 1'
says_times 2 "warning.* device memory is staged.*does not order an adapter's writes, and ucx cannot flush"
