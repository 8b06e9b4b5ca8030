/* Connects the diagnostics that the settings ask for to the requests that they watch. */
#pragma once

#include "proto/request.h"

/* What they keep about a request. */
struct request_notes {
    uint64_t start_time;
    uint32_t sum_at_start;
    uint32_t staged_sum; /* of the parts so far */
};

/* Valid until the next call. Running out of memory ends the job. */
struct request_notes *notes_of(const struct request *request);

/* After the settings are loaded. */
bool observer_open(struct errmsg *err);
void observer_close(void);

/* The report of a rank that has waited for QMP_STALL_TIME, for a handle or in a collective. */
COLD void stall_report(const struct completion *awaited);
