/* What a program starts and waits for: a flat list of requests and sums, however it was nested. */
#pragma once

#include "coll/declared_sum.h"
#include "proto/select.h"

enum handle_state {
    HANDLE_IDLE,
    HANDLE_ACTIVE,   /* started, and not yet ended by a wait */
    HANDLE_MERGED,   /* into a multiple; kept only so that a later use gets a clear error */
    HANDLE_FREED,    /* while it was active; it goes when its requests have completed */
    HANDLE_INTERNAL, /* a layer above keeps it, and the program does not */
};

enum stream_use {
    STREAM_UNUSED,
    STREAM_STARTED,
    STREAM_AWAITED, /* it counts as idle as soon as its operations on streams are over */
};

struct handle {
    struct completion completion;
    /* Chosen at the first starts. It returns QMP_SUCCESS, so that an entry point can end in a jump.
     */
    int (*start)(struct handle *handle);
    struct request *short_recv; /* if that is all that it has */
    struct request *first, *last;
    struct declared_sum *sums;
    uint8_t state;      /* enum handle_state */
    uint8_t stream_use; /* enum stream_use; like the state, only the program's thread changes it */
    uint16_t status;    /* of its last operation, a QMP_status_t */
    uint16_t flags;     /* those of all its requests; the cache may add REQUEST_EARLY_CTS */
    bool has_started;
    bool is_bound, awaits_partners, is_for_kernels; /* see bind/binding.h and bind/mailbox.h */
    struct handle *merged, *last_merged;            /* a chain through `merged` */
    struct handle *next_freed;
    uint64_t ask_time; /* for BUFFER_REQ; 0 until a wait has first looked at the clock */
    struct request *open_recv, *next_to_ask; /* from then on: none before these is one */
    struct stream_op *last_stream_op;
    size_t stream_op_count;
    struct binding *binding; /* if the program has bound it */
    struct list in_check;    /* for QMP_CHECK; zeros unless it is */
};

extern struct slab handles;

/* These two return NULL when out of memory, with nothing changed. */
struct handle *handle_create(const struct request_params *params, const struct layout *layout);
struct handle *handle_create_empty(void);

/* Takes over the sum, which may be NULL, and destroys it if memory runs out. */
struct handle *handle_create_for_sum(struct declared_sum *sum);

/* After the protocols of its requests have changed. */
void handle_update(struct handle *handle);

/* Moves the parts of `part` to the end of `multiple`. Both are idle. */
void handle_merge(struct handle *multiple, struct handle *part);

/* An active handle runs on until its requests have completed. */
void handle_free(struct handle *handle);

/* At once. What is still running must be beyond the reach of any peer. */
void handle_destroy(struct handle *handle);

/* For a handle whose completion has a truncated receive. */
COLD void handle_describe_truncation(const struct handle *handle, struct errmsg *err);
COLD _Noreturn void handle_report_unseen_truncation(const struct handle *handle);

/* Destroys some of those that were freed while active, and have completed since. */
void handles_tick(uint64_t now);

/* Ends all handles, in whatever state. The connections must be closed. */
void handles_close(void);

/* ---- start.c ---- */

/* The `start` of a handle that is new, or whose requests have changed. */
int handle_start_first(struct handle *handle);

/* Returns QMP_SUCCESS. */
int handle_start(struct handle *handle);

/* For one whose requests, and those of its sums, have just been given their sequence numbers. */
void handle_launch(struct handle *handle);

/* The same for a start that was put off. A bound handle takes its numbers only now. */
void handle_launch_queued(struct handle *handle);

/* For one that has requests pending. */
void handle_wait(struct handle *handle);

/*
 * Every wait for a handle calls this now and then. If the wait has lasted, and is for nothing but
 * sends, it asks their receivers to buffer them. It also makes a stall report that is due.
 */
void handle_watch(void *awaited);

enum { TURNS_PER_HANDLE_WATCH = 32 };
