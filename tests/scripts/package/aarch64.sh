#!/bin/bash
# Builds for 64-bit Arm, and runs there, under qemu-user, the tests that need only shared memory.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program aarch64-linux-gnu-gcc
need_program qemu-aarch64

expect 0 cmake -S "$SOURCE" -B "$scratch" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_BUILD_TYPE=None -DQMP_WERROR=ON \
    -DCMAKE_C_FLAGS="-O2 -UNDEBUG" -DQMP_{VERBS,UCX,CUDA,HWLOC,PMIX,PERF}=OFF
TEST_SECONDS=400 expect 0 cmake --build "$scratch" --parallel 2 --target suite threads
on_arm=(qemu-aarch64 -L /usr/aarch64-linux-gnu)
export TEST_TRANSPORT=shm
expect 0 qmp-run -n 3 "${on_arm[@]}" "$scratch/bin/suite"
QMP_CHECKSUM=on QMP_WORKERS=1 expect 0 qmp-run -n 2 "${on_arm[@]}" "$scratch/bin/suite" random_traffic
TEST_THREADS=1 expect 0 qmp-run -n 2 "${on_arm[@]}" "$scratch/bin/threads"
