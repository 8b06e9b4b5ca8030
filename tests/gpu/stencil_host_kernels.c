/* The example's kernels, for the mock driver. */
#include "driver/mock_cuda.h"
#include "stencil/kernels.h"

#include <sched.h>

/* So that a wait sleeps, and ends with the mock's patience. */
#define sched_yield mock_pause
#include "host_part.h"

void host_version_of_sweep_sites(const struct kernel_thread *thread);
void host_version_of_copy_box(const struct kernel_thread *thread);
void host_version_of_send_faces(const struct kernel_thread *thread);
void host_version_of_receive_faces(const struct kernel_thread *thread);
bool waits_for_host_receive_faces(const struct kernel_thread *thread);

const size_t parameter_of_sweep_sites = sizeof(struct sweep),
             parameter_of_copy_box = sizeof(struct box_copy),
             parameter_of_send_faces = sizeof(struct face_transfer),
             parameter_of_receive_faces = sizeof(struct face_transfer);
const bool runs_by_block_send_faces = true, runs_by_block_receive_faces = true;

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

void host_version_of_send_faces(const struct kernel_thread *thread)
{
    const struct face_transfer *transfer = thread->parameter;
    const uint64_t *field = field_at(thread, &transfer->shape, transfer->field);
    QMP_device_part_t part = part_within_reach(thread, transfer->parts[thread->row]);
    struct share share = share_of(&part, thread->block);

    if (share.first == share.end)
        return;
    uint64_t *buffer = QMP_device_send_buffer(&part, transfer->round);

    for (uint64_t number = share.first; number < share.end; number++)
        buffer[number] = field[place_in_field(transfer, thread->row, number)];
    QMP_device_ready(&part, transfer->round, sizeof(uint64_t) * (share.end - share.first));
}

void host_version_of_receive_faces(const struct kernel_thread *thread)
{
    const struct face_transfer *transfer = thread->parameter;
    uint64_t *field = field_at(thread, &transfer->shape, transfer->field);
    QMP_device_part_t part = part_within_reach(thread, transfer->parts[thread->row]);
    struct share share = share_of(&part, thread->block);

    if (share.first == share.end)
        return;
    const uint64_t *buffer = QMP_device_wait(&part, transfer->round);

    for (uint64_t number = share.first; number < share.end; number++)
        field[place_in_field(transfer, thread->row, number)] = buffer[number];
    QMP_device_release(&part, transfer->round, sizeof(uint64_t) * (share.end - share.first));
}

/* Any of its faces may come through the proxy. */
bool waits_for_host_receive_faces(const struct kernel_thread *thread)
{
    (void)thread;
    return true;
}
