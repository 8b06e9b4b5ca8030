#!/bin/bash
# usage: suite_on_hosts.sh CASE...
# The suite in device memory, in stripes and on connections that are made for the GPUs.
# shellcheck source=tests/scripts/lib/modelled_hosts.sh
source "$(dirname "$0")/../lib/modelled_hosts.sh"
export TEST_PROGRAM=gpu_suite_on_hosts QMP_GPU_PIECE=32k
test_case=$* TEST_SECONDS=300

for memory in device mixed; do
    TEST_MEMORY=$memory on_hosts 0 2 1 "net=1 net=2"
    says 'GPUDirect RDMA$'
done

# Ranks 0 and 1 take the first GPU, and rank 2 the second. The mock ignores the variable, so init
# guesses the second for all.
grep -q 'built with.* hwloc' <(qmp-info 2>&1) || exit 0
two_sockets fake0 fake1 >"$scratch/machine.xml"
export HWLOC_XMLFILE=$scratch/machine.xml CUDA_VISIBLE_DEVICES=1
TEST_MEMORY=device on_hosts 0 3 1 "net=1 net=1"
says_times 6 'on a connection of its own'
TEST_MEMORY=mixed on_hosts 0 3 1 "net=1 net=1"
says_times 2 'on a connection of its own'
