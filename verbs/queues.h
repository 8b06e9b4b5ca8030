/* What all connections share: the protection domain, the two queues and the packet slots. */
#pragma once

#include "own_receives.h"
#include "state.h"

/*
 * In lock step, a peer is at most one packet ahead, so two credits are owed to it at most. With
 * CREDITS_INITIAL that is not more than half, and they ride on the answer.
 */
enum { CREDITS_MAX = 32, CREDITS_INITIAL = 4, CREDITS_MIN = 2 };

_Static_assert(CREDITS_MAX - CREDITS_MIN < 1 << (32 - CONTROL_RECALL_SHIFT),
               "a recall fits its word");

/* A packet that only returns credits uses none. One is in flight, or two if the window changes. */
enum { UNCREDITED_SLOTS = 2 };

/* A few events are left for transfers, which a flood of packets would otherwise keep out. */
enum { COMPLETIONS_PER_POLL = EVENTS_PER_POLL - 4 };

/* Consumed slots are posted again before the next poll once there are more than so many. */
static inline uint32_t refill_threshold(uint32_t credits)
{
    return credits / 4;
}

/*
 * The first connections are for 8 neighbours and the partners in the collectives of a large job,
 * and the most for 80 neighbours. With the fewest, conn_cache.c still has room for each of its
 * purposes.
 */
enum { CONNS_MIN = 4, FIRST_CONNS = 48, CONNS_MAX = 128 };

struct queue_limits {
    uint32_t others;            /* ranks */
    uint32_t conns, bulk_conns; /* that may be open */
};

/* `conns_setting` may be SETTING_AUTO. `sharers` interfaces may be open on the adapter. */
struct queue_limits queue_limits_for(int job_size, int64_t conns_setting, int max_qp,
                                     size_t sharers);

struct queue_sizes queue_sizes_for(struct queue_limits limits, uint32_t credits);

/* `queues_destroy` follows even if this fails. */
bool queues_create(struct verbs *verbs);
void queues_destroy(struct verbs *verbs);

/* These post the slots for one more full window, or for more connections. False is no failure. */
bool queues_add_window(struct verbs *verbs);
bool queues_add_conns(struct verbs *verbs);

/* For receive slots that are new or consumed. Returns an error number. */
static inline int queues_post_slots(struct verbs *verbs, struct ibv_recv_wr *chain)
{
    struct ibv_recv_wr *rejected;

    if (likely(verbs->srq))
        return ibv_post_srq_recv(verbs->srq, chain, &rejected);
    own_receives_add_spare(verbs, chain);
    return 0;
}

/* NULL with errno set. `caps` is what is asked for, and becomes what was granted. */
struct ibv_qp *queues_create_qp(struct verbs *verbs, struct qp_caps *caps);

char *queues_setup_buffer(const struct verbs *verbs);
