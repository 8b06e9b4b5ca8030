#!/bin/bash
# On one host: what is tried next when a path fails, and what a user is told.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
# A progress thread that gets the first message would have to stage it.
export QMP_VERBOSE=2 QMP_WORKERS=0

expect 0 qmp-run -n 2 gpu_scenario exchange
says_times 2 'device memory and rank .: CUDA IPC$'
says_times 2 'direct 0, copied 1, staged 0'
for failure in 'no_export cannot export' 'no_import cannot map' 'no_peer_access has no peer access'; do
    TEST_GPU=${failure%% *} expect 0 qmp-run -n 2 gpu_scenario exchange
    says_times 2 "staged.* ${failure#* }"
    says_times 2 'direct 0, copied 0, staged 1'
done
expect 0 qmp-run -n 2 gpu_scenario exchange_virtual
says_times 2 'staged through the host, since .*only memory from cudaMalloc'
TEST_GPU=hides_ipc_capable expect 0 qmp-run -n 2 gpu_scenario exchange
says_times 2 'direct 0, copied 1, staged 0'
TEST_GPU=no_pinning QMP_GPU_IPC=off@0 expect 0 qmp-run -n 2 gpu_scenario exchange
says_times 2 'warning: staging within a host is slower: CUDA cannot pin'
says_times 2 'direct 0, copied 0, staged 1'
for chip in sm_80 sm_90; do TEST_GPU=$chip expect 0 gpu_scenario exchange_strided; done
TEST_GPU=sm_70 expect 1 gpu_scenario exchange_strided
says "QMP_declare_.*: CUDA cannot load the library's kernels"
TEST_GPU=sm_70 expect 0 gpu_scenario exchange

expect 0 gpu_scenario allocate
says ': allocated$'
for failure in 'full out of memory' 'absent no CUDA-capable device' 'old_driver driver lacks cuStreamWriteValue32'; do
    TEST_GPU=${failure%% *} expect 0 gpu_scenario allocate
    says "there is no QMP_MEM_DEVICE: .*${failure#* }"
    says ': not allocated$'
done

expect 0 qmp-run -n 2 gpu_scenario host_memory_makes_no_context
expect 0 qmp-run -n 2 scenario list_libraries
says_times 0 libcuda
for ranks in 1 3; do expect 0 qmp-run -n $ranks gpu_scenario finalize_drains; done
expect 0 qmp-run -n 2 gpu_scenario bad_streams
QMP_WORKERS=0 QMP_WORKER_TIMEOUT=3600s expect 0 qmp-run -n 2 gpu_scenario late_progress_thread_sees_arrivals
for waits in "" TEST_WAITS=1; do
    expect 1 env $waits qmp-run -n 2 gpu_scenario failed_kernel
    says 'illegal memory access.*a kernel of the program has failed'
done
for ipc in on off; do QMP_GPU_IPC=$ipc expect 0 qmp-run -n 2 gpu_scenario reset_before_finalize; done
expect 0 qmp-run -n 2 gpu_scenario buffer_freed_before_its_handle
expect 0 gpu_scenario a_thread_without_a_context_uses_that_of_its_stream
QMP_STALL_TIME=1 QMP_STALL_FATAL=on expect 1 qmp-run -n 2 gpu_scenario replay_without_a_partner
says 'awaited handle .* receive of 98304 bytes from rank 1 .* of a bound pair; .* the peer has not started its send'
QMP_STALL_TIME=1 QMP_STALL_FATAL=on expect 0 qmp-run -n 2 gpu_scenario idle_graph
TEST_LATE_REPLAY=1 expect 134 gpu_scenario idle_graph
says 'a kernel traps'
expect 1 qmp-run -n 2 gpu_scenario freed_buffer
says 'whose buffer on GPU 0000:12:00.0 has been freed'
expect 1 qmp-run -n 2 gpu_scenario too_long_on_a_stream
says 'a message of 9 bytes .* longer than its receive of 8 bytes'

report 0 qmp-info --json
holds '.cuda.gpus[1] | .name == "0000:22:00.0" and .within_host == "CUDA IPC" and (.between_hosts | test("^staged"))'
TEST_GPU=absent expect 0 qmp-info
says 'CUDA +not usable: .*no CUDA-capable device'
