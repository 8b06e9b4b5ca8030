#include "coll/signature.h"

#include "diag/format.h"
#include "job/job.h"

#include <inttypes.h>
#include <qmp.h>

static bool has_declarations;

const char *call_name(unsigned tag)
{
    static const char *const names[COLLECTIVES] = {
        [COLLECTIVE_BARRIER] = "QMP_barrier",
        [COLLECTIVE_BROADCAST] = "QMP_broadcast",
        [COLLECTIVE_ALLGATHER] = "QMP_comm_allgather",
        [COLLECTIVE_ALLTOALL] = "QMP_comm_alltoall",
        [COLLECTIVE_SPLIT] = "QMP_comm_split",
        [COLLECTIVE_FINALIZE] = "QMP_finalize_msg_passing",
        [COLLECTIVE_SUM_INT] = "QMP_sum_int",
        [COLLECTIVE_SUM_UINT64] = "QMP_sum_uint64_t",
        [COLLECTIVE_SUM_FLOAT] = "QMP_sum_float_array",
        [COLLECTIVE_SUM_DOUBLE] = "QMP_sum_double, its array form or QMP_sum_float",
        [COLLECTIVE_SUM_LONG_DOUBLE] = "a sum in extended precision",
        [COLLECTIVE_MAX_FLOAT] = "QMP_max_float",
        [COLLECTIVE_MAX_DOUBLE] = "QMP_max_double",
        [COLLECTIVE_MIN_FLOAT] = "QMP_min_float",
        [COLLECTIVE_MIN_DOUBLE] = "QMP_min_double",
        [COLLECTIVE_XOR_ULONG] = "QMP_xor_ulong",
        [COLLECTIVE_BINARY_REDUCTION] = "QMP_binary_reduction",
        [COLLECTIVE_DECLARED_SUM] = "QMP_start of a declared sum",
        [COLLECTIVE_PROPOSAL] = "QMP_propose_topology",
        [COLLECTIVE_INIT] = "QMP_init_msg_passing",
    };
    unsigned collective = tag % TAG_IN_PIECES;

    return collective < COLLECTIVES && names[collective] ? names[collective] : "an unknown call";
}

void call_report_other(unsigned own_tag, const struct peer *peer, unsigned its_tag)
{
    fatal(QMP_BAD_MESSAGE, "rank %d is in %s, but rank %d on %s has called %s", job.rank,
          call_name(own_tag), peer->rank, peer->host, call_name(its_tag));
}

bool call_declare(const struct comm *comm, struct peer *peer, bool awaits_its_message)
{
    struct call *body = peer_add_frame(
        peer, (struct frame){FRAME_DECLARATION, awaits_its_message && !job.has_threads,
                             sizeof *body, comm->calls.count - 1, comm->id});

    if (body)
        *body = *call_current(&comm->calls);
    return body != NULL;
}

static void compare(const struct call *own, const struct peer *peer, const struct call *its)
{
    if (own->collective != its->collective)
        fatal(QMP_BAD_MESSAGE, "rank %d has called %s where rank %d on %s has called %s", job.rank,
              call_name(own->collective), peer->rank, peer->host, call_name(its->collective));
    if (own->bytes != its->bytes)
        fatal(QMP_MEMSIZE_ERR,
              "rank %d and rank %d on %s have called %s with different lengths: %" PRIu64
              " and %" PRIu64 " bytes",
              job.rank, peer->rank, peer->host, call_name(own->collective), own->bytes, its->bytes);
    if (own->root != its->root)
        fatal(QMP_BAD_MESSAGE,
              "rank %d and rank %d on %s have called %s with different roots: %d and %d", job.rank,
              peer->rank, peer->host, call_name(own->collective), own->root, its->root);
}

/* Returns whether it has to be kept. */
static bool examine(struct peer *peer)
{
    struct declaration *its = &peer->declaration;

    if (!its->call.collective)
        return false;
    const struct comm *comm = comm_find(its->comm_id);

    if (comm && comm->is_closed && !serial_before(its->number, comm->calls.count))
        comm = NULL;
    /* Only the peer knows whether it still waits. */
    if (!comm && !peer_add_frame(
                     peer, (struct frame){FRAME_ABSENCE, job.is_finalizing, .lane = its->comm_id}))
        return true;
    if (comm && !serial_before(its->number, comm->calls.count)) {
        if (job.is_finalizing && its->call.collective != COLLECTIVE_FINALIZE)
            call_report_other(COLLECTIVE_FINALIZE, peer, its->call.collective);
        return true;
    }
    if (comm && comm->calls.count - its->number <= CALLS_KEPT)
        compare(&comm->calls.last[its->number % CALLS_KEPT], peer, &its->call);
    its->call.collective = 0;
    return false;
}

void call_on_declaration(struct peer *peer, const struct frame *frame)
{
    if (frame->length != sizeof(struct call))
        protocol_error(peer, "a malformed declaration of a collective");
    peer->declaration = (struct declaration){frame->lane, frame->number, frame->tag,
                                             *(const struct call *)(frame + 1)};
    has_declarations |= examine(peer);
}

/* All that the peer has sent on that communicator has come before this. */
void call_on_absence(struct peer *peer, const struct frame *frame)
{
    const struct lane *lane =
        lane_of(peer, frame->lane - frame->lane % LANE_KINDS + LANE_COLLECTIVE);

    if (!lane || list_is_empty(&lane->posted.list))
        return;
    uint8_t tag = container_of(lane->posted.list.next, struct message, ticket.node)->tag;

    if (frame->tag)
        call_report_other(tag, peer, COLLECTIVE_FINALIZE);
    fatal(QMP_BAD_MESSAGE, "rank %d is in %s, but rank %d on %s has called QMP_comm_free instead",
          job.rank, call_name(tag), peer->rank, peer->host);
}

void call_check_for_deadlock(const struct comm *comm, struct peer *peer)
{
    const struct declaration *its = &peer->declaration;
    const struct comm *other =
        its->call.collective && its->is_blocked ? comm_find(its->comm_id) : NULL;

    if (job.has_threads || !other || other == comm ||
        serial_before(its->number, other->calls.count))
        return;
    struct errmsg own_comm = {""}, its_comm = {""};

    describe_comm(comm, &own_comm);
    describe_comm(other, &its_comm);
    fatal(QMP_BAD_MESSAGE, "rank %d is in %s on %s, but rank %d on %s has called %s on %s",
          job.rank, call_name(call_current(&comm->calls)->collective), own_comm.text, peer->rank,
          peer->host, call_name(its->call.collective), its_comm.text);
}

void calls_compare(void)
{
    if (!has_declarations)
        return;
    has_declarations = false;
    for (struct peer *peer = peers.all; peer; peer = peer->next)
        has_declarations |= examine(peer);
    peers_flush();
}
