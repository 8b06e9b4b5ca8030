/* The example's kernels, for the mock driver. */
#include "driver/mock_cuda.h"
#include "stencil/kernels.h"

void host_version_of_sweep_sites(const struct kernel_thread *thread);
void host_version_of_copy_box(const struct kernel_thread *thread);

const size_t parameter_of_sweep_sites = sizeof(struct sweep),
             parameter_of_copy_box = sizeof(struct box_copy);

static uint64_t *field_at(const struct kernel_thread *thread, const struct shape *shape,
                          uint64_t address)
{
    return (void *)thread->reach(address, sizeof(uint64_t) * stride_of(shape, AXES));
}

void host_version_of_sweep_sites(const struct kernel_thread *thread)
{
    const struct sweep *sweep = thread->parameter;
    struct box all = whole_box(&sweep->shape);

    if (thread->index < box_words(&sweep->shape, &all))
        sweep_word(sweep, field_at(thread, &sweep->shape, sweep->from),
                   field_at(thread, &sweep->shape, sweep->to), thread->index);
}

void host_version_of_copy_box(const struct kernel_thread *thread)
{
    const struct box_copy *copy = thread->parameter;
    uint64_t words = box_words(&copy->shape, &copy->box);

    if (thread->index < words)
        copy_word(copy, field_at(thread, &copy->shape, copy->field),
                  (void *)thread->reach(copy->packed, sizeof(uint64_t) * words), thread->index);
}
