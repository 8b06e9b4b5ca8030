/*
 * Starts and waits that are ordered on a program's CUDA stream.
 *
 * A start reserves its sequence numbers at once, and has the stream write a flag. When that comes,
 * and the handle's earlier operations are over, the progress loop starts it like any other. At its
 * end the CPU writes a second flag, for which a wait holds the stream.
 */
#pragma once

#include "handle/handle.h"

struct stream_op {
    _Atomic uint32_t *opened, *ended; /* each only ever rises, so a late wait finds no old value */
    uint32_t value;

    struct handle *handle;
    bool is_launched;
    struct stream_op *earlier, *later; /* of the same handle */
    struct list reservations;
    struct list node;
};

bool stream_has_ops(void);

/*
 * One that belongs to no handle yet. If too many are queued, it waits for one to end: a thread that
 * finds its stream full waits inside the driver, and keeps the progress thread's copies out.
 */
struct stream_op *stream_op_take(void);
void stream_op_give(struct stream_op *op);

/* Its flag has been put on the stream. */
void stream_op_queue(struct stream_op *op, struct handle *handle);

/* For a handle that the host has started. */
void stream_op_adopt(struct stream_op *op, struct handle *handle);

/* At the job's end, lets go of the streams whose messages have no partner. */
void stream_ops_abandon(void);
