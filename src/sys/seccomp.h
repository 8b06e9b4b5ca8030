#pragma once

#include <stdbool.h>

/*
 * Whether this process would survive the system call, which may still fail. Some filters answer a
 * forbidden call with death, so under a filter a child makes it first. That costs a fork, and so
 * belongs in init.
 */
bool seccomp_spares(long call);
