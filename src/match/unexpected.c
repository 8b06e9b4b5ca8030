#include "match/unexpected.h"

#include "job/job.h"
#include "match/budget.h"
#include "mem/allocator.h"
#include "peer/credit.h"
#include "peer/packet.h"

#include <qmp.h>

struct checksum {
    struct seq_node match;
    uint32_t sum;
};

static struct slab records = SLAB_OF(struct unexpected), checksums = SLAB_OF(struct checksum);
static struct hash_table rts_index = HASH_EMPTY_AT(rts_index);

bool unexpected_open(struct errmsg *err)
{
    return slab_grow(&records) || errmsg_set(err, "out of memory");
}

void unexpected_out_of_memory(const struct peer *peer)
{
    fatal(QMP_NOMEM_ERR, "out of memory for a message from rank %d that has no receive yet",
          peer->rank);
}

struct unexpected *unexpected_copy(struct peer *peer, const struct frame *frame)
{
    size_t bytes = sizeof *frame + frame->length;
    struct unexpected *copy = slab_take(&records);

    if (unlikely(!copy))
        unexpected_out_of_memory(peer);
    copy->peer = peer;
    copy->queue = NULL;
    copy->frame = (void *)copy->short_frame;
    copy->frame_storage = NULL;
    if (bytes > sizeof copy->short_frame) {
        if (unlikely(!(copy->frame_storage = scratch_allocate(bytes))))
            unexpected_out_of_memory(peer);
        copy->frame = (void *)copy->frame_storage->data;
    }
    memcpy(copy->frame, frame, bytes);
    copy->state = UNEXPECTED_PLAIN;
    copy->match.seq = frame->seq;
    return copy;
}

/* Past half of the credits, the budget takes over, so that the sender can stay eager. */
static void charge_eager(struct unexpected *eager)
{
    struct peer *peer = eager->peer;
    size_t bytes = eager->frame->length;

    if (unlikely(peer->held_credits >= EAGER_CREDITS / 2) &&
        eager->frame->coll_op == COLL_OP_NONE && budget_take(peer, bytes)) {
        eager->state = UNEXPECTED_ON_BUDGET;
        credits_return(peer, bytes);
    } else {
        eager->state = UNEXPECTED_ON_CREDITS;
        peer->held_credits += credits_for(bytes);
    }
}

static bool send_rts_drops(struct hook *hook)
{
    list_for_each_safe(node, &hook->queue) {
        struct unexpected *rts = container_of(node, struct unexpected, match.node);

        if (!packet_add(rts->peer,
                        (struct frame){FRAME_RTS_DROP, .flag = !rts->queue, .seq = rts->frame->seq,
                                       .match_id = rts->frame->match_id}))
            break;
        list_remove(node);
        unexpected_free(rts);
    }
    return false;
}

static void drop_rts(struct unexpected *rts)
{
    peer_enqueue(rts->peer, PEER_RTS_DROPS, &rts->match.node, send_rts_drops);
}

static void keep(struct peer *peer, struct match_queue *queue, const struct frame *frame)
{
    struct unexpected *kept = unexpected_copy(peer, frame);

    kept->queue = queue;
    seq_insert(&queue->unexpected, &kept->match);
    if (frame->type == FRAME_EAGER) {
        charge_eager(kept);
    } else {
        kept->state = UNEXPECTED_UNINDEXED;
        list_append(&peer->unindexed_rts, &kept->in_peer);
    }
}

/* Whether our receive with this number has not started, and never can. */
static bool is_never_received(struct match_queue *queue, uint32_t seq)
{
    return match_queue_owner(queue)->comm->is_closed && !serial_before(seq, queue->next_recv);
}

NOINLINE void unexpected_add_message(struct peer *peer, struct match_queue *queue,
                                     const struct frame *frame)
{
    bool is_programs = frame->coll_op == COLL_OP_NONE;

    /* The sender's put has overtaken its RTS, and the receive is over. */
    if (queue && is_programs && !match_is_ahead(queue, false, frame->seq))
        return;
    if (queue && !is_never_received(queue, frame->seq)) {
        keep(peer, queue, frame);
    } else if (frame->type == FRAME_EAGER) {
        credits_return(peer, frame->length);
    } else {
        /* Only the sender can tell whether this RTS was overtaken, or is still in flight. */
        drop_rts(unexpected_copy(peer, frame));
        return;
    }
    job.in_flight -= is_programs;
}

/* Buffering that has begun goes on. */
static struct unexpected *take_out(struct seq_node *match)
{
    struct unexpected *unexpected = container_of(match, struct unexpected, match);

    list_remove(&match->node);
    if (unexpected->state < UNEXPECTED_UNINDEXED || unexpected->state > UNEXPECTED_TO_BUFFER)
        return unexpected;
    if (unlikely(unexpected->state == UNEXPECTED_INDEXED))
        hash_remove(&rts_index, &unexpected->in_index);
    else
        list_remove(&unexpected->in_peer);
    unexpected->state = UNEXPECTED_PLAIN;
    return unexpected;
}

struct unexpected *unexpected_claim(struct list *list, uint32_t seq)
{
    struct seq_node *match = seq_find(list, seq);

    return match ? take_out(match) : NULL;
}

/* Most are never looked for, so they are indexed only now. */
struct unexpected *unexpected_find_rts(struct peer *peer, uint32_t id)
{
    uint64_t rank_bits = (uint64_t)peer->rank << 32;

    list_for_each_safe(node, &peer->unindexed_rts) {
        struct unexpected *rts = container_of(node, struct unexpected, in_peer);

        list_remove(node);
        hash_insert(&rts_index, &rts->in_index, rank_bits | rndv_hdr_of(rts)->request_id);
        rts->state = UNEXPECTED_INDEXED;
    }
    struct hash_node *node = hash_find(&rts_index, rank_bits | id);

    if (!node)
        return NULL;
    hash_remove(&rts_index, node);
    container_of(node, struct unexpected, in_index)->state = UNEXPECTED_PLAIN;
    return container_of(node, struct unexpected, in_index);
}

void unexpected_free(struct unexpected *unexpected)
{
    struct peer *peer = unexpected->peer;
    size_t bytes = unexpected->frame->length;

    if (unexpected->state == UNEXPECTED_ON_CREDITS) {
        peer->held_credits -= credits_for(bytes);
        credits_return(peer, bytes);
    } else if (unlikely(unexpected->state == UNEXPECTED_ON_BUDGET)) {
        budget_give(peer, bytes);
    } else if (unlikely(unexpected->state != UNEXPECTED_PLAIN)) {
        assert(unexpected->state == UNEXPECTED_BUFFERED);
        budget_give(peer, unexpected->data_bytes);
        scratch_free(unexpected->data);
    }
    if (unexpected->frame_storage)
        scratch_free(unexpected->frame_storage);
    slab_give(&records, unexpected);
}

void unexpected_free_all(struct list *list)
{
    list_for_each_safe(node, list)
        unexpected_free(take_out(container_of(node, struct seq_node, node)));
}

void unexpected_add_checksum(struct match_queue *queue, uint32_t seq, uint32_t sum)
{
    if (is_never_received(queue, seq))
        return;
    struct checksum *kept = slab_take(&checksums);

    if (!kept)
        unexpected_out_of_memory(match_queue_owner(queue)->peer);
    *kept = (struct checksum){.match.seq = seq, sum};
    seq_insert(&queue->checksums.list, &kept->match);
}

bool unexpected_take_checksum(struct match_queue *queue, uint32_t seq, uint32_t *sum)
{
    struct checksum *kept = (struct checksum *)seq_list_find(&queue->checksums, seq);

    if (!kept)
        return false;
    *sum = kept->sum;
    seq_list_remove(&queue->checksums, &kept->match);
    slab_give(&checksums, kept);
    return true;
}

void unexpected_drop_checksums(struct match_queue *queue, bool even_if_started)
{
    list_for_each_safe(node, &queue->checksums.list) {
        uint32_t seq = container_of(node, struct seq_node, node)->seq, ignored;

        if (even_if_started || !serial_before(seq, queue->next_recv))
            unexpected_take_checksum(queue, seq, &ignored);
    }
}

/* A receive that has its number, and starts later, still gets its message. */
void unexpected_drop_unmatched(struct match_queue *queue)
{
    unexpected_drop_checksums(queue, false);
    list_for_each_safe(node, &queue->unexpected) {
        if (serial_before(container_of(node, struct seq_node, node)->seq, queue->next_recv))
            continue;
        struct unexpected *dropped = take_out(container_of(node, struct seq_node, node));

        if (dropped->state == UNEXPECTED_BUFFERING)
            dropped->is_dropped = true;
        else if (dropped->state == UNEXPECTED_PLAIN)
            drop_rts(dropped);
        else
            unexpected_free(dropped);
    }
}
