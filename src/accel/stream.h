/*
 * Starts and waits that are ordered on a program's CUDA stream.
 *
 * A start reserves its sequence numbers at once, and has the stream write a word. When that comes,
 * and the handle's earlier operations are over, the progress loop starts it like any other. At its
 * end the CPU writes a second word. A wait is a kernel that ends when it sees that one, and until
 * then does the copies of all handles.
 *
 * That kernel is behind the program's work, which may depend on those copies. So a wait also has
 * one on a stream of the library, on each GPU, from the oldest start without a wait until its own
 * end. Where the two share a hardware queue, that only runs later.
 */
#pragma once

#include "device/device.h"
#include "handle/handle.h"

/* Whether this thread is in one of the calls below, and so leaves copies to the waits' kernels. */
extern _Thread_local bool stream_is_calling;

bool stream_has_ops(void);

/* Makes the stream's GPU ready for waits. The first time, that synchronizes. */
bool stream_prepare(const struct gpu_stream *stream, struct errmsg *err);

/* After that. They let go of the lock, and call `on_first` if they make the first operation. */
bool stream_start(struct handle *handle, const struct gpu_stream *stream, void (*on_first)(void),
                  struct errmsg *err);
bool stream_wait(struct handle *handle, const struct gpu_stream *stream, void (*on_first)(void),
                 struct errmsg *err);

/* After the host has started a handle on a GPU, whose copies the queued waits may not get to. */
void stream_cover_host_start(struct handle *handle);

/* At the job's end, lets go of the streams whose messages have no partner. */
void stream_ops_abandon(void);
