/* Opens and closes the layers, in their order. */
#pragma once

#include "match/comm.h"
#include "progress/progress.h"
#include "wireup/iface.h"

/* The transports and the GPU driver that this build has. */
extern const struct transport_set built_transports;

/* All that the progress loop calls in the layers above it, beside their hooks. */
extern const struct progress_handlers all_handlers;

/* Joins the job. Every rank calls it, and it waits for all of them. */
bool job_open(int thread_level, environment_lookup lookup, struct errmsg *err);

/* Returns when all ranks have called it, and no message that could still complete is in flight. */
void job_drain(struct comm *everyone);

/* Leaves the job, once no rank needs anything more from this one. */
void job_close(void);

/* The part of that which ends every request. The connections must be closed. */
void job_end_requests(void);

/* In a forked child. */
void job_disown(void);
