/*
 * Finds ranks that disagree on a collective, or stay away from it. Frames carry the operation, so
 * most find out from the first that meets a receive. Where none does, as when both wait, a rank
 * that has waited for long sends its call's signature in a COLL_CHECK, and the peer compares that.
 */
#pragma once

#include "coll/schedule.h"

/* The name of the entry point. */
const char *coll_op_name(unsigned coll_op);

static inline void coll_note_call(struct comm *comm, enum coll_op coll_op, size_t bytes, int root)
{
    comm->signatures[comm->coll_count++ % SIGNATURES_KEPT] =
        (struct coll_signature){bytes, root, coll_op};
}

COLD _Noreturn void coll_out_of_memory(unsigned coll_op);
COLD _Noreturn void coll_report_mismatch(const struct completion *truncated);
COLD _Noreturn void coll_report_other_root(const struct comm *comm, int own, int its);

struct coll_call {
    uint32_t seq; /* its place among those of its communicator */
    struct coll_signature signature;
    bool blocks;
};

/* For a schedule that waits for messages. Once in each round that lasts, tells its peers. */
COLD void coll_send_checks_when_due(struct schedule *schedule, const struct coll_call *call,
                                    uint64_t now);

/* That, and all else that a blocking collective does about a wait for a schedule that lasts. */
COLD void coll_watch(void *awaited);

void coll_on_check(struct peer *peer, const struct frame *frame);
void coll_on_check_nack(struct peer *peer, const struct frame *frame);

/* Ends the job if a peer's COLL_CHECK has another call than this rank has made in its place. */
void coll_compare_checks(void);
