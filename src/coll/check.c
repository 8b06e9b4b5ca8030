#include "coll/check.h"

#include "progress/watchdog.h"

#include <inttypes.h>
#include <qmp.h>

#define WAIT_BEFORE_CHECK SECOND

enum { RANKS_PER_SECOND_OF_PATIENCE = 1000 };

static bool has_checks;

const char *coll_op_name(unsigned coll_op)
{
    static const char *const names[COLL_OPS] = {
        [COLL_BARRIER] = "QMP_barrier",
        [COLL_BROADCAST] = "QMP_broadcast",
        [COLL_ALLGATHER] = "QMP_comm_allgather",
        [COLL_ALLTOALL] = "QMP_comm_alltoall",
        [COLL_SPLIT] = "QMP_comm_split",
        [COLL_FINALIZE] = "QMP_finalize_msg_passing",
        [COLL_SUM_INT] = "QMP_sum_int",
        [COLL_SUM_UINT64] = "QMP_sum_uint64_t",
        [COLL_SUM_FLOAT] = "QMP_sum_float_array",
        [COLL_SUM_DOUBLE] = "QMP_sum_double, its array form or QMP_sum_float",
        [COLL_SUM_LONG_DOUBLE] = "a sum in extended precision",
        [COLL_MAX_FLOAT] = "QMP_max_float",
        [COLL_MAX_DOUBLE] = "QMP_max_double",
        [COLL_MIN_FLOAT] = "QMP_min_float",
        [COLL_MIN_DOUBLE] = "QMP_min_double",
        [COLL_XOR_ULONG] = "QMP_xor_ulong",
        [COLL_BINARY_REDUCTION] = "QMP_binary_reduction",
        [COLL_DECLARED_SUM] = "QMP_start of a declared sum",
        [COLL_PROPOSAL] = "QMP_propose_topology",
        [COLL_INIT] = "QMP_init_msg_passing",
        [COLL_BIND] = "QMP_bind",
    };

    coll_op = coll_op_of(coll_op);
    return coll_op < COLL_OPS && names[coll_op] ? names[coll_op] : "an unknown call";
}

void coll_out_of_memory(unsigned coll_op)
{
    fatal(QMP_NOMEM_ERR, "out of memory in %s", coll_op_name(coll_op));
}

static COLD _Noreturn void report_other_call(unsigned own, const struct peer *peer, unsigned its)
{
    fatal(QMP_BAD_MESSAGE, "rank %d is in %s, but rank %d on %s has called %s", job.rank,
          coll_op_name(own), peer->rank, peer->host, coll_op_name(its));
}

void coll_report_mismatch(const struct completion *truncated)
{
    const struct request *recv = truncated->truncated;
    const struct peer *peer = recv->peer;

    if (coll_op_of(recv->coll_op) != coll_op_of(truncated->truncated_coll_op))
        report_other_call(recv->coll_op, peer, truncated->truncated_coll_op);
    if ((recv->coll_op / COLL_OP_LIMIT == COLL_ROOT) !=
        (truncated->truncated_coll_op / COLL_OP_LIMIT == COLL_ROOT))
        fatal(QMP_BAD_MESSAGE,
              "rank %d and rank %d on %s have called %s with different roots, of which one is 0",
              job.rank, peer->rank, peer->host, coll_op_name(recv->coll_op));
    fatal(QMP_MEMSIZE_ERR,
          "rank %d and rank %d on %s have called %s with different lengths: %zu bytes came where "
          "%zu were due",
          job.rank, peer->rank, peer->host, coll_op_name(recv->coll_op), truncated->truncated_bytes,
          recv->layout.bytes);
}

void coll_report_other_root(const struct comm *comm, int own, int its)
{
    fatal(QMP_BAD_MESSAGE, "rank %d and rank %d have called %s with different roots: %d and %d",
          job.rank, its >= 0 && its < comm->size ? comm_member(comm, its) : its,
          coll_op_name(COLL_BROADCAST), own, its);
}

/* ---- The peer's side of a COLL_CHECK ---- */

static void compare(const struct coll_signature *own, const struct peer *peer,
                    const struct coll_signature *its)
{
    const char *name = coll_op_name(own->coll_op);

    if (own->coll_op != its->coll_op)
        fatal(QMP_BAD_MESSAGE, "rank %d has called %s where rank %d on %s has called %s", job.rank,
              name, peer->rank, peer->host, coll_op_name(its->coll_op));
    if (own->bytes != its->bytes)
        fatal(QMP_MEMSIZE_ERR,
              "rank %d and rank %d on %s have called %s with different lengths: %" PRIu64
              " and %" PRIu64 " bytes",
              job.rank, peer->rank, peer->host, name, own->bytes, its->bytes);
    if (own->root != its->root)
        fatal(QMP_BAD_MESSAGE,
              "rank %d and rank %d on %s have called %s with different roots: %d and %d", job.rank,
              peer->rank, peer->host, name, own->root, its->root);
}

/* Returns whether it has to be kept. */
static bool examine(struct peer *peer)
{
    struct coll_signature *its = &peer->coll_check.signature;
    const struct frame *frame = &peer->coll_check.frame;

    if (!its->coll_op)
        return false;
    const struct comm *comm = comm_find(frame->comm_id);

    if (comm && comm->is_closed && !serial_before(frame->seq, comm->coll_count))
        comm = NULL;
    /* Only the peer knows whether it still waits. */
    if (!comm && !packet_add(peer, (struct frame){FRAME_COLL_CHECK_NACK, .flag = job.is_finalizing,
                                                  .comm_id = frame->comm_id}))
        return true;
    if (comm && !serial_before(frame->seq, comm->coll_count)) {
        if (job.is_finalizing && its->coll_op != COLL_FINALIZE)
            report_other_call(COLL_FINALIZE, peer, its->coll_op);
        return true;
    }
    if (comm && comm->coll_count - frame->seq <= SIGNATURES_KEPT)
        compare(&comm->signatures[frame->seq % SIGNATURES_KEPT], peer, its);
    its->coll_op = COLL_OP_NONE;
    return false;
}

void coll_on_check(struct peer *peer, const struct frame *frame)
{
    if (frame->length != sizeof(struct coll_signature))
        protocol_error(peer, "a malformed signature of a collective");
    peer->coll_check = (struct coll_check){*frame, *(const struct coll_signature *)(frame + 1)};
    has_checks |= examine(peer);
}

void coll_compare_checks(void)
{
    if (!has_checks)
        return;
    has_checks = false;
    for (struct peer *peer = peers.all; peer; peer = peer->next)
        has_checks |= examine(peer);
    peers_flush();
}

/* ---- The side that waits ---- */

/* All that the peer has sent on that communicator has come before this. */
void coll_on_check_nack(struct peer *peer, const struct frame *frame)
{
    const struct match_queue *queue =
        match_queue_of(peer, frame->comm_id - frame->comm_id % MATCH_KINDS + MATCH_COLLECTIVE);

    if (!queue || list_is_empty(&queue->posted.list))
        return;
    uint8_t coll_op = container_of(queue->posted.list.next, struct request, match.node)->coll_op;

    if (frame->flag)
        report_other_call(coll_op, peer, COLL_FINALIZE);
    fatal(QMP_BAD_MESSAGE, "rank %d is in %s, but rank %d on %s has called QMP_comm_free instead",
          job.rank, coll_op_name(coll_op), peer->rank, peer->host);
}

/* NULL if the queue has no unexpected message. */
static const struct frame *last_unexpected(const struct match_queue *queue)
{
    if (list_is_empty(&queue->unexpected))
        return NULL;
    return container_of(queue->unexpected.previous, struct unexpected, match.node)->frame;
}

/* A peer may have begun a collective that this rank, being in finalize, never will. */
static void check_other_comms(void)
{
    list_for_each(comm, &comms) {
        list_for_each(node, &container_of(comm, struct comm, in_job)->peers) {
            const struct comm_peer *each = container_of(node, struct comm_peer, in_comm);
            const struct match_queue *queue = &each->queues[MATCH_COLLECTIVE];
            const struct frame *last = last_unexpected(queue);

            if (each->comm_id != COMM_ID_OF_EVERYONE && last &&
                !serial_before(last->seq, queue->next_recv))
                report_other_call(COLL_FINALIZE, each->peer, last->coll_op);
        }
    }
}

/* Finalize has a communicator of its own. A peer's frames come in order, so nothing follows it. */
static void check_for_finalize(const struct request *recv)
{
    if (coll_op_of(recv->coll_op) == COLL_FINALIZE)
        check_other_comms();
    const struct match_queue *final =
        match_queue_of(recv->peer, COMM_ID_OF_EVERYONE + MATCH_COLLECTIVE);
    const struct frame *last = final && final != recv->queue ? last_unexpected(final) : NULL;

    if (recv->state == REQUEST_POSTED && last && coll_op_of(last->coll_op) == COLL_FINALIZE)
        report_other_call(recv->coll_op, recv->peer, last->coll_op);
}

static const struct coll_signature *current_call(const struct comm *comm)
{
    return &comm->signatures[(comm->coll_count - 1) % SIGNATURES_KEPT];
}

/* False if the connection is full. */
static bool send_check(const struct request *request, const struct coll_call *call)
{
    struct coll_signature *body = packet_add(
        request->peer,
        (struct frame){FRAME_COLL_CHECK,
                       .flag = call->blocks && request->state == REQUEST_POSTED && !job.has_threads,
                       .length = sizeof *body, .seq = call->seq,
                       .comm_id = request_comm(request)->id});

    if (body)
        *body = call->signature;
    return body != NULL;
}

/* For a call that awaits this peer's message. Ends the job if the peer awaits ours elsewhere. */
static void check_for_deadlock(const struct comm *comm, const struct peer *peer)
{
    const struct coll_check *its = &peer->coll_check;
    const struct comm *other =
        its->signature.coll_op && its->frame.flag ? comm_find(its->frame.comm_id) : NULL;

    if (job.has_threads || !other || other == comm ||
        serial_before(its->frame.seq, other->coll_count))
        return;
    struct errmsg own_comm = {""}, its_comm = {""};

    comm_describe(comm, &own_comm);
    comm_describe(other, &its_comm);
    fatal(QMP_BAD_MESSAGE, "rank %d is in %s on %s, but rank %d on %s has called %s on %s",
          job.rank, coll_op_name(current_call(comm)->coll_op), own_comm.text, peer->rank,
          peer->host, coll_op_name(its->signature.coll_op), its_comm.text);
}

/*
 * A rank in init is not computing, but the launcher answers a large job's ranks one after another.
 * Two seconds more let the transport end its last attempt, and say what it has tried.
 */
static void check_connect_timeout(const struct peer *peer)
{
    int patience = (int)job.settings.connect_timeout + job.size / RANKS_PER_SECOND_OF_PATIENCE;

    if (watchdog.quiet > ((uint64_t)patience + 2) * SECOND)
        fatal(QMP_CH_TIMEOUT,
              "rank %d on %s has heard nothing from rank %d on %s over %s (%s) for %d seconds in "
              "QMP_init_msg_passing. That rank, or one that it waits for, has died or cannot be "
              "reached; qmp-info tries each neighbour, and QMP_VERBS_PATIENCE sets the time",
              job.rank, host_name(), peer->rank, peer->host, peer->transport->name,
              peer->iface->device, patience);
}

/*
 * It goes by the round's own clock, so that another thread's messages do not put it off. A peer
 * keeps only the last check, so those for receives, which say more, go after those for sends.
 */
void coll_send_checks_when_due(struct schedule *schedule, const struct coll_call *call,
                               uint64_t now)
{
    bool are_sent = true;

    if (!schedule->check_time)
        schedule->check_time = now + WAIT_BEFORE_CHECK;
    if (now < schedule->check_time)
        return;
    for (int is_send = true; is_send >= false; is_send--)
        for (const struct request *each = schedule->requests; each; each = each->next)
            if (each->state != REQUEST_IDLE && each->is_send == is_send)
                are_sent = are_sent && send_check(each, call);
    if (are_sent)
        schedule->check_time = UINT64_MAX;
    peers_flush();
}

void coll_watch(void *awaited)
{
    struct schedule *schedule = awaited;
    const struct comm *comm = schedule->comm;

    coll_send_checks_when_due(schedule,
                              &(struct coll_call){comm->coll_count - 1, *current_call(comm), true},
                              clock_now());
    for (const struct request *each = schedule->requests; each; each = each->next) {
        if (each->state == REQUEST_IDLE)
            continue;
        if (!each->is_send)
            check_for_finalize(each);
        if (each->state == REQUEST_POSTED)
            check_for_deadlock(comm, each->peer);
        if (coll_op_of(each->coll_op) == COLL_INIT)
            check_connect_timeout(each->peer);
    }
    if (watchdog.owes_report)
        observer.on_stall(&schedule->completion);
}
