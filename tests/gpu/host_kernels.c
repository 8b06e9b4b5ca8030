/* The cases' kernels, for the mock driver. */
#include "host_part.h"
#include "kernels.h"

#include <string.h>

void host_version_of_copy_words(const struct kernel_thread *thread);
void host_version_of_send_part(const struct kernel_thread *thread);
void host_version_of_receive_part(const struct kernel_thread *thread);
bool waits_for_host_receive_part(const struct kernel_thread *thread);

const size_t parameter_of_copy_words = sizeof(struct words_copy),
             parameter_of_send_part = sizeof(struct part_round),
             parameter_of_receive_part = sizeof(struct part_round);
const bool runs_by_block_copy_words = true, runs_by_block_send_part = true,
           runs_by_block_receive_part = true;

void host_version_of_copy_words(const struct kernel_thread *thread)
{
    const struct words_copy *copy = thread->parameter;
    size_t bytes = copy->count * sizeof(uint32_t);

    if (thread->block == 0)
        memcpy(thread->reach(copy->to, bytes), thread->reach(copy->from, bytes), bytes);
}

static struct part_round within_reach(const struct kernel_thread *thread)
{
    struct part_round work = *(const struct part_round *)thread->parameter;

    work.part = part_within_reach(thread, work.part);
    return work;
}

void host_version_of_send_part(const struct kernel_thread *thread)
{
    struct part_round work = within_reach(thread);
    size_t start = share_start(&work, thread->block, thread->blocks),
           end = share_start(&work, thread->block + 1, thread->blocks);
    char *buffer = QMP_device_send_buffer(&work.part, work.round);

    for (size_t i = start; i < end; i++)
        buffer[i] = part_byte(&work, i);
    QMP_device_ready(&work.part, work.round, end - start);
}

void host_version_of_receive_part(const struct kernel_thread *thread)
{
    struct part_round work = within_reach(thread);
    size_t start = share_start(&work, thread->block, thread->blocks),
           end = share_start(&work, thread->block + 1, thread->blocks);
    const char *buffer = QMP_device_wait(&work.part, work.round);

    for (size_t i = start; i < end; i++)
        if (buffer[i] != part_byte(&work, i))
            *(uint32_t *)(void *)thread->reach(work.wrong, sizeof(uint32_t)) = 1;
    QMP_device_release(&work.part, work.round, end - start);
}

bool waits_for_host_receive_part(const struct kernel_thread *thread)
{
    (void)thread;
    return true;
}
