/* What each rank publishes first: who it is, and what it must have in common with the others. */
#pragma once

#include "base/log.h"
#include "config/settings.h"

#include <sched.h>

/* Of all that ranks send each other; see peer/wire.h. */
enum { WIRE_VERSION = 9 };

enum { JOB_WIDE_SETTINGS_MAX = 8 };

struct proc_info {
    uint64_t host_identity;
    uint32_t pid_namespace; /* 0 if its process cannot be watched */
    char host[HOST_NAME_BYTES];
    int32_t pid;
    int64_t job_wide[JOB_WIDE_SETTINGS_MAX];
    cpu_set_t binding;
};

/* Waits until every rank has published its own, and then compares it with the previous rank's. */
bool proc_info_publish(const cpu_set_t *binding, struct errmsg *err);

bool proc_info_look_up(int rank, struct proc_info *info, struct errmsg *err);

/* Whether that rank is on another host. */
bool proc_info_is_remote(int rank, bool *is_remote, struct errmsg *err);

/* The number by which this rank can watch that one's process, or 0. */
int proc_info_local_pid(const struct proc_info *info);
