/* The probe's kernels, for the mock driver. */
#include "driver/mock_cuda.h"
#include "probe_gate.h"

/* The real driver has no such symbol. */
#pragma weak mock_pause

void host_version_of_spin(const struct kernel_thread *thread);
void host_version_of_latecomer(const struct kernel_thread *thread);

const size_t parameter_of_spin = sizeof(void *), parameter_of_latecomer = sizeof(void *);

void host_version_of_spin(const struct kernel_thread *thread)
{
    struct gate *gate = *(struct gate *const *)thread->parameter;

    if (!gate)
        return;
    gate = (void *)thread->reach((uintptr_t)gate, sizeof *gate);
    __atomic_store_n(&gate->has_arrived, 1, __ATOMIC_RELEASE);
    while (!__atomic_load_n(&gate->is_open, __ATOMIC_ACQUIRE))
        mock_pause();
}

void host_version_of_latecomer(const struct kernel_thread *thread)
{
    (void)thread;
}
