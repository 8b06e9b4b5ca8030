#include "probe_gate.h"

/* Many seconds at any clock rate: the GPU is let go even if the host never opens the gate. */
constexpr long long CYCLES_MAX = 1LL << 35;

extern "C" __global__ void spin(volatile gate *gate)
{
    if (!gate)
        return;
    gate->has_arrived = 1;
    __threadfence_system();
    for (long long start = clock64(); !gate->is_open && clock64() - start < CYCLES_MAX;)
        __nanosleep(1000);
}

extern "C" __global__ void latecomer(gate *)
{
}
