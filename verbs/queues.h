/* What all connections share: the protection domain, the two queues and the packet slots. */
#pragma once

#include "state.h"

enum { CREDITS_MAX = 32, CREDITS_MIN = 2 };

_Static_assert(CREDITS_MAX - CREDITS_MIN < 1 << (32 - CONTROL_RECALL_SHIFT),
               "a recall fits its word");

/* An empty packet uses no credit but returns half of them, so at most two are in flight. */
enum { UNCREDITED_SLOTS = 2 };

struct queue_sizes queue_sizes_for(int job_size, uint32_t credits);

/* `queues_destroy` follows even if this fails. */
bool queues_create(struct verbs *verbs);
void queues_destroy(struct verbs *verbs);

/* Enlarges the completion queue, if need be, so that all requests of all connections can fail. */
bool queues_admit_conn(struct verbs *verbs);

/* A bulk connection must not take what a first connection to some other rank will need. */
bool queues_admit_bulk(struct verbs *verbs);

/* Posts the slots for one more connection with full credits. False past a limit is no failure. */
bool queues_extend(struct verbs *verbs);

/* NULL with errno set. `caps` is what is asked for, and becomes what was granted. */
struct ibv_qp *queues_create_qp(struct verbs *verbs, struct qp_caps *caps);

char *queues_setup_buffer(const struct verbs *verbs);
