/*
 * Copies that are too long to make under the lock. A progress thread that meets one puts it into
 * some thread's queue, from which it is run without the lock. The progress loop then ends its
 * rendezvous, and a waiting program runs some too.
 */
#pragma once

#include "proto/request.h"

struct copy {
    struct iter to, from;
    size_t bytes;
    enum copy_style style;
};

/* Whether a progress thread is running the progress loop. */
extern bool copy_queue_is_offloading;

/* `on_work` is called, under the lock, when a queue has got a job. */
void copy_queues_open(size_t count, void (*on_work)(size_t queue));

static inline bool copy_queue_wants(size_t bytes)
{
    return unlikely(copy_queue_is_offloading) && bytes >= 32 * KIB;
}

/*
 * False if there are too many already. The peer's side of the copy lies in its mapped `region`, and
 * has `vector_count` vectors, which need not outlive the call.
 */
bool copy_queue_submit(struct request *request, const struct copy *copy, const char *region,
                       size_t vector_count);

/* Without the lock: runs a batch from the head of a queue, and returns its size. */
size_t copy_queue_run_batch(size_t queue);
