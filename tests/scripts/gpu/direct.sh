#!/bin/bash
# Over verbs: DMA-BUF, else nvidia-peermem, else staging, and what is said of each.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
export QMP_VERBOSE=2

goes_directly() {
    TEST_GPU=$1 expect 0 qmp-run -n 2 gpu_scenario "${2:-exchange}"
    says_times 2 'device memory and rank .: GPUDirect RDMA$'
    says_times 2 'direct 1, copied 0, staged 0'
}

# is_staged TRAITS CAUSE [SCENARIO]
is_staged() {
    TEST_GPU=$1 expect 0 qmp-run -n 2 gpu_scenario "${3:-exchange}"
    says "staged through the host, since .*$2"
    says 'warning.* device memory is staged through the host'
    says 'copied 0, staged 1'
}

goes_directly no_dma_buf,peermem
goes_directly refuses_dma_buf,peermem,ordered
is_staged no_dma_buf 'offers no DMA-BUF.*nvidia-peermem is not loaded'
is_staged refuses_dma_buf,refuses_peermem 'cannot register .* through nvidia-peermem'
goes_directly small_bar exchange_after_the_pool
is_staged refuses_dma_buf 'rxe0:1 takes no DMA-BUF'
goes_directly no_flush
is_staged volta 'before Ampere'
goes_directly '' exchange_virtual

report 0 qmp-info --json
holds '.cuda.gpus[0].between_hosts == "staged, since rxe0:1 takes no DMA-BUF; load nvidia-peermem"'

# The adapter is on the switch of the first GPU, and rank 1 has the second.
qmp-info | grep -q 'built with.* hwloc' || exit 0
two_sockets rxe0 other >"$scratch/machine.xml"
export HWLOC_XMLFILE=$scratch/machine.xml
is_staged '' 'GPU 0000:22:00.0 and rxe0:1 share no PCIe switch, and no port that may be used is near it'
says '^QMP m0.*GPUDirect RDMA$'
QMP_GPU_DIRECT=on goes_directly ''
