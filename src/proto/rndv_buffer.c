/* An unexpected RTS:  INDEXED -BUFFER_REQ-> TO_BUFFER -> BUFFERING -> BUFFERED */
#include "proto/rndv_buffer.h"

#include "base/counters.h"
#include "match/budget.h"
#include "mem/allocator.h"
#include "proto/rndv.h"
#include "proto/select.h"

#define BUFFERED_BYTES_MAX (64 * KIB)

/* For each peer. Every pass looks at all that are running. */
enum { RUNNING_MAX = 64 };

static struct completion completion;

/* The request must follow the RTS, which a layered protocol may not have sent yet. */
bool rndv_buffer_ask(struct request *request)
{
    if (!request->is_send || request->layout.bytes > BUFFERED_BYTES_MAX)
        return true;
    if (request->state != RNDV_RTS_SENT)
        return !(request->state & (RNDV_RTS_PENDING | REQUEST_RESERVED));
    request->flags |= REQUEST_MAY_BE_BUFFERED;
    return packet_add(request->peer,
                      (struct frame){FRAME_BUFFER_REQ, .request_id = slab_index(request)});
}

static bool begin(struct unexpected *rts)
{
    struct peer *peer = rts->peer;
    size_t bytes = rts->data_bytes = rndv_hdr_of(rts)->bytes;

    assert(rts->state == UNEXPECTED_TO_BUFFER);
    if (!budget_take(peer, bytes)) {
        budget_note_blocked(peer);
        return false;
    }
    if (!(rts->data = scratch_allocate(bytes)))
        unexpected_out_of_memory(peer);
    struct layout layout = layout_contiguous(rts->data->data, bytes);
    struct request *recv = rts->request = request_create(
        &(struct request_params){peer, rts->queue->id, .axis = AXIS_UNKNOWN}, &layout, &completion);

    if (!recv)
        unexpected_out_of_memory(peer);
    rts->state = UNEXPECTED_BUFFERING;
    rts->is_dropped = false;
    request_comm(recv)->users++; /* so that the match queue is there for as long as the request */
    comm_set_user_passive(request_comm(recv), true);
    counter_add(COUNTER_ABSORBED_BYTES, bytes);
    recv->flags |= REQUEST_INTERNAL;
    recv->match.seq = rts->match.seq;
    request_set_state(recv, REQUEST_IDLE, REQUEST_MATCHED);
    completion.pending++;
    job.in_flight++;
    rndv_take_rts(recv, rndv_hdr_of(rts));
    return true;
}

static void end(struct unexpected *rts)
{
    struct comm *comm = request_comm(rts->request);

    list_remove(&rts->in_peer);
    request_destroy(rts->request);
    rts->state = UNEXPECTED_BUFFERED;
    if (rts->is_dropped)
        unexpected_free(rts);
    comm_set_user_passive(comm, false);
    comm_drop(comm);
}

/* Those that are running come first in the queue. */
static bool advance(struct hook *hook)
{
    struct list *last_running = &hook->queue;
    bool moved = false;

    for (size_t running = 0; running < RUNNING_MAX && last_running->next != &hook->queue;) {
        struct unexpected *rts = container_of(last_running->next, struct unexpected, in_peer);
        bool is_new = rts->state == UNEXPECTED_TO_BUFFER;

        if (is_new && !begin(rts))
            break;
        moved |= is_new || rts->request->state == REQUEST_IDLE;
        if (!is_new && rts->request->state == REQUEST_IDLE) {
            end(rts);
        } else {
            last_running = &rts->in_peer;
            running++;
        }
    }
    return moved;
}

/* It comes before any later RTS with the same id, so it cannot find the wrong one. */
void rndv_buffer_on_frame(struct peer *peer, const struct frame *frame)
{
    struct unexpected *rts = unexpected_find_rts(peer, frame->request_id);

    if (!rts)
        return;
    if (rts->frame->coll_op != COLL_OP_NONE || rndv_hdr_of(rts)->bytes > BUFFERED_BYTES_MAX)
        protocol_error(peer, "a request to buffer a message that needs none");
    rts->state = UNEXPECTED_TO_BUFFER;
    peer_enqueue(peer, PEER_BUFFERING, &rts->in_peer, advance);
}

void rndv_buffer_close(void)
{
    for (struct peer *peer = peers.all; peer; peer = peer->next) {
        const struct list *queue = &peer->queues[PEER_BUFFERING].queue;

        while (!list_is_empty(queue) &&
               container_of(queue->next, struct unexpected, in_peer)->state == UNEXPECTED_BUFFERING)
            end(container_of(queue->next, struct unexpected, in_peer));
    }
}
