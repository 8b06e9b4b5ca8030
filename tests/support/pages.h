/* What programs do to their pages between two starts, and what the kernel says of them. */
#pragma once

#include "check.h"

enum replacement {
    DISCARD,   /* by madvise */
    MAP_OVER,  /* by mmap */
    MOVE_OVER, /* by mremap from elsewhere */
    REPLACEMENTS,
};

/*
 * Gives the whole pages within a range of private memory new ones, full of zeros. It bypasses the C
 * library, on which UCX has hooks.
 */
void pages_replace(void *start, size_t bytes, enum replacement how);

/* Told of every replacement, if a mock adapter has set it. */
extern void (*pages_on_replacement)(const char *start, size_t bytes);

/* Private memory with unreadable pages around it, far enough from any other to share nothing. */
char *pages_map_apart(size_t bytes);
void pages_unmap_apart(char *start, size_t bytes);

/* A figure in KiB from /proc/self/status or smaps_rollup, such as "VmRSS", as bytes. */
size_t memory_figure(const char *name);

/* Of this process, so far. */
long page_faults(void);

/* Runs the function in a forked child, which has to pass its checks. */
void in_forked_child(void (*run)(void *argument), void *argument);
