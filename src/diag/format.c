#include "diag/format.h"

#include "accel/gpu_request.h"

void describe_comm(const struct comm *comm, struct errmsg *text)
{
    static const char *const first[COMM_SERIALS_AT_INIT] = {"allocated", "job", "default"};
    uint32_t serial = comm_serial(comm->id);

    if (serial < COMM_SERIALS_AT_INIT)
        errmsg_append(text, "the %s communicator", first[serial]);
    else
        errmsg_append(text, "the communicator of %d ranks from split %u of rank %d", comm->size,
                      serial - COMM_SERIALS_AT_INIT + 1, comm_member(comm, 0));
}

void describe_lane(struct lane *lane, struct errmsg *text)
{
    static const char *const kinds[LANE_KINDS] = {"plus", "minus", "plain", "collective"};

    errmsg_append(text, "the %s lane of ", kinds[lane->id % LANE_KINDS]);
    describe_comm(lane_channel(lane)->comm, text);
}

void describe_message(const struct message *message, struct errmsg *text)
{
    const struct peer *peer = message->peer;
    enum lane_kind kind = (enum lane_kind)(message->lane->id % LANE_KINDS);

    errmsg_append(text, "%s of %zu bytes %s rank %d on %s by %s, ",
                  message->is_send ? "send" : "receive", message->layout.bytes,
                  message->is_send ? "to" : "from", peer->rank, peer->host, peer->transport->name);
    if (kind <= LANE_MINUS && message->axis != AXIS_UNKNOWN)
        errmsg_append(text, "axis %d, direction %+d, ", message->axis,
                      (kind == LANE_PLUS) == message->is_send ? 1 : -1);
    errmsg_append(text, "on ");
    describe_lane(message->lane, text);
}

static bool is_running(const struct message *message)
{
    return message->state != MESSAGE_IDLE || (message->tag == TAG_PROGRAM && message->resident &&
                                              message->resident->phase != RESIDENT_IDLE);
}

/* Counted only now, so that starts and waits count nothing. */
static uint32_t count_running_with(const struct message *message)
{
    uint32_t count = 1;

    for (uint32_t i = 0; i < slab_capacity(&messages); i++) {
        const struct message *other = slab_find(&messages, i);

        count += other && other != message && other->lane == message->lane &&
                 other->is_send == message->is_send && is_running(other);
    }
    return count;
}

static const char *state_in_words(const struct message *message)
{
    if (list_is_linked(&message->in_queue))
        return "queued: the link is not up yet, or is full because the peer takes nothing from it";
    switch (message->state) {
    case MESSAGE_OFFERED:
        return "offered: the peer has not started its receive, or is outside QMP";
    case MESSAGE_POSTED:
        return "posted: the peer has not started its send";
    case MESSAGE_INVITED:
        return "invited: the peer has not started its send, or is outside QMP";
    case MESSAGE_TRANSFERRING:
        return "transferring: an adapter, a GPU or a worker is moving the data";
    default:
        return "waiting for a GPU";
    }
}

void describe_progress(const struct message *message, struct errmsg *text)
{
    const struct lane *lane = message->lane;
    uint32_t started = (message->is_send ? lane->next_send : lane->next_receive) - FIRST_SERIAL;

    if (is_running(message))
        errmsg_append(text, "; of the lane's %ss, %u were started and %u completed; %s",
                      message->is_send ? "send" : "receive", started,
                      started - count_running_with(message), state_in_words(message));
    else
        errmsg_append(text, "; not running");
}
