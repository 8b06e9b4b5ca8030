/*
 * Starts and waits that are captured in a CUDA graph. The host does not see a replay being queued,
 * so both are kernels with constant parameters. A start adds one to a count in pinned memory. The
 * progress loop runs the handle once for each, and raises a second count, which a wait compares
 * with the first.
 */
#pragma once

#include "accel/stream.h"

/* As stream_start and stream_wait, for a stream that is being captured. */
bool graph_start(struct handle *handle, const struct gpu_stream *stream, void (*on_first)(void),
                 struct errmsg *err);
bool graph_wait(struct handle *handle, const struct gpu_stream *stream, void (*on_first)(void),
                struct errmsg *err);

/* For a bound handle. False if some graph still has it. */
bool graph_await_end(const struct handle *handle);

/* At the job's end. A later replay makes its GPU fail. */
void graphs_close(void);
