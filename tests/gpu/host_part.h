/* For the host version of a kernel that uses qmp_device.h. */
#pragma once

#include "driver/mock_cuda.h"

#include <qmp_device.h>

/* The same part, at the addresses where the mock reaches its memory. */
static inline QMP_device_part_t part_within_reach(const struct kernel_thread *thread,
                                                  QMP_device_part_t part)
{
    part.slots = thread->reach((uintptr_t)part.slots, part.slot_bytes + part.bytes);
    part.filled = (void *)thread->reach((uintptr_t)part.filled, 2 * sizeof *part.filled);
    part.emptied = (void *)thread->reach((uintptr_t)part.emptied, 2 * sizeof *part.emptied);
    part.counts = (void *)thread->reach((uintptr_t)part.counts, 2 * sizeof *part.counts);
    part.status = (void *)thread->reach((uintptr_t)part.status,
                                        QMP_DEVICE_STATUS_WORDS_ * sizeof *part.status);
    return part;
}
