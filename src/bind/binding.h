/*
 * QMP_bind. Each send and its receive get a communicator of their own. Their messages then match
 * among themselves, by any protocol, and a start can take its number whenever it comes to run. That
 * is what lets a graph or a kernel start it.
 *
 *     send                                        receive
 *     makes the communicator
 *     offer, in the place of a message   ---->    joins it
 *                                        <----    answer, in the new communicator
 *
 * The call does not wait for that, so ranks may bind their handles in any order. A start that
 * comes sooner is held back.
 */
#pragma once

#include "device/ipc_cache.h"
#include "handle/handle.h"

struct bind_offer {
    uint64_t comm_id;
    struct ipc_key key; /* so that the receiver can map it before a graph needs it; or zeros */
};

struct bound_part {
    struct request *request;
    struct request *offer, *answer; /* NULL unless it is under way */
    struct bind_offer terms;
    struct export *export; /* that the offer names, which must not be closed before it is taken */
};

struct binding {
    struct handle *handle;
    bool has_held_start;
    bool is_freed; /* by the program */
    size_t users;  /* that keep it even so */
    struct replay *replay;
    struct mailboxes *mailboxes;
    struct completion completion;
    struct list in_all, in_changing;
    size_t part_count;
    struct bound_part parts[];
};

/* For an idle handle without sums. It lets go of the lock. False when out of memory. */
bool binding_create(struct handle *handle, struct errmsg *err);

/* Returns when all partners have bound their handles too. */
void binding_await(struct binding *binding);

/* In place of handle_free. */
void binding_free(struct binding *binding);

/* For one of its `users`. */
void binding_drop(struct binding *binding);

/* The connections must be closed, and the users gone. */
void bindings_close(void);

/*
 * Starts a message about a bound request, to its partner or from it. These have a match queue for
 * each way. Running out of memory ends the job.
 */
struct request *bound_message_start(const struct request *about, bool is_send, void *data,
                                    size_t bytes, struct completion *completion);

/* It may be running only if the connections are closed. It takes NULL too. */
void bound_message_destroy(struct request *message);

/* Waits for such messages, with a stall report that names the handle. */
void binding_wait_for(struct binding *binding, const struct completion *completion);
