/* QMP_STATISTICS and QMP_TIMELINE. They only observe, so messages go as they do without them. */
#pragma once

#include "proto/request.h"

extern bool stats_are_on;

bool stats_open(struct errmsg *err);

/* Prints and writes what was asked for. */
void stats_close(void);

void stats_on_start(struct request *request);
void stats_on_complete(const struct request *request, enum data_path path);

/* Around a call that waits. Its time goes to the requests that complete in it, in their turn. */
void stats_begin_wait(const char *call);
void stats_end_wait(void);
