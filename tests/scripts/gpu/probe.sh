#!/bin/bash
# The probe finds the mock driver's own rules, and notices where it is told other ones.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# ThreadSanitizer would sleep for a second at the end of each process.
export TSAN_OPTIONS=${TSAN_OPTIONS:-}:atexit_sleep_ms=0

# row CALL ASSUMED BEHIND_A_STREAM [IN_A_CAPTURE]
row() {
    says "^$1 +$2( +$3 +$3 +${4:-returns}){2}$"
}

# A call that is only slow on a busy machine gets five times this.
expect 0 gpu_probe -w 100
says '^0 stricter than assumed \(!\), 0 kinder \(\+\), 0 without an answer$'
says_times 4 '^\w+( +returns){7}$'
says_times 11 '^\w+ +locks( +locks +locks +returns){2}$'
says '^cuMemAlloc +2 +0 +yes +0 +[0-9]+ +2097152 +0 +1 +1 +yes +yes$'
says '^System V, registered +1 '
says '^  CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM +1$'

expect 1 gpu_probe -w 40 -a cuMemFree=returns -a cuMemAlloc=blocks cuMemFree cuMemAlloc
row cuMemFree returns 'locks!'
row cuMemAlloc blocks 'locks!'
says '^8 stricter'

expect 0 gpu_probe -w 1000 -a cuEventCreate=locks cuEventCreate
row cuEventCreate locks 'returns\+'
says '^0 stricter.* 4 kinder'

TEST_GPU=no_dma_buf,no_pinning expect 1 gpu_probe -w 20 cuMemGetHandleForAddressRange cuMemHostRegister
row cuMemGetHandleForAddressRange returns missing missing
row cuMemHostRegister locks 'fails!' 'fails!'
says '^System V, registered is refused'

TEST_GPU=absent expect 1 gpu_probe
says 'no CUDA-capable device'
expect 2 gpu_probe -a cuMemFree=sometimes
