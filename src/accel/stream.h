/*
 * Starts and waits that are ordered on a program's CUDA stream.
 *
 * A start takes its numbers on the lanes at once, and has the stream write a signal. When that
 * comes, and the handle's earlier starts are over, the progress loop runs it like any other. At its
 * end the CPU writes a second signal, for which a wait holds the stream.
 */
#pragma once

#include "handle/handle.h"

struct stream_run {
    _Atomic uint32_t *opened, *ended; /* each only ever rises, so a late wait finds no old value */
    uint32_t value;

    struct handle *handle;
    bool is_launched;
    struct stream_run *earlier, *later; /* of the same handle */
    struct list reservations;
    struct list node;
};

extern struct list stream_runs;

/*
 * A run that belongs to no handle yet. If too many are queued, it waits for one to end: a thread
 * that finds its stream full waits inside the driver, and keeps the worker's copies out.
 */
struct stream_run *stream_run_take(void);
void stream_run_give(struct stream_run *run);

/* Its signal has been put on the stream. */
void stream_run_queue(struct stream_run *run, struct handle *handle);

/* For a handle that the host has started. */
void stream_run_adopt(struct stream_run *run, struct handle *handle);

bool stream_runs_advance(void);

/* At the job's end, lets go of the streams whose messages have no partner. */
void stream_runs_abandon(void);
