#include "proto/rndv_cma.h"

#include "base/clock.h"
#include "base/counters.h"
#include "job/job.h"
#include "proto/copy_queue.h"
#include "proto/proto.h"
#include "proto/rndv_hdr.h"

/* Nothing else moves during a pass, and while a worker makes it, the program waits for the lock. */
#define BYTES_PER_PASS (2 * MIB)
#define BYTES_PER_WORKERS_PASS (128 * KIB)

enum { MESSAGES_PER_TRIAL = 128 };

static struct single_copy_class *class_of(struct peer *peer, size_t bytes)
{
    size_t class = floor_log2(bytes / SINGLE_COPY_BYTES_MIN);

    return &peer->single_copies.classes[min_size(class, SINGLE_COPY_CLASSES - 1)];
}

/*
 * Now and then a message goes the slower way; more often at first, when times include page faults.
 * The kernel needs a margin, since it also leaves the sender's lines in our cache.
 */
static bool is_kernels_turn(struct single_copy_class *class)
{
    uint32_t number = ++class->messages;
    bool is_trial = number % MESSAGES_PER_TRIAL == 0 || (number > 1 && !(number & (number - 1)));
    bool is_faster = !class->ring_cost || 10 * class->kernel_cost < 9 * class->ring_cost;

    return is_faster != is_trial;
}

bool single_copy_begin(struct message *receive, const struct announcement *offer)
{
    struct peer *peer = receive->peer;

    if (!offer->address || offer->bytes < SINGLE_COPY_BYTES_MIN ||
        !peer->single_copies.are_allowed || receive->exposure.is_announced || receive->resident ||
        !layout_is_contiguous(&receive->layout))
        return false;
    if (job.settings.single_copy == SETTING_AUTO && !is_kernels_turn(class_of(peer, offer->bytes)))
        return false;
    receive->state = MESSAGE_TRANSFERRING;
    receive->source = offer->address;
    receive->moved = 0;
    list_append(&peer->single_copies.receives, &receive->in_queue);
    peer_mark_busy(peer);
    return true;
}

void single_copy_note_ring(const struct message *receive, uint64_t senders_cost)
{
    struct peer *peer = receive->peer;

    if (receive->moved >= SINGLE_COPY_BYTES_MIN && layout_is_contiguous(&receive->layout))
        copy_cost_update(&class_of(peer, receive->moved)->ring_cost,
                         senders_cost + tuned_copy_cost(&peer->unpack_gauge), COPY_COST_BYTES);
}

static bool copy_some(struct message *receive)
{
    struct peer *peer = receive->peer;
    size_t bytes = min_size(receive->accepted_bytes - receive->moved,
                            chores.is_delegating ? BYTES_PER_WORKERS_PASS : BYTES_PER_PASS);
    uint64_t start = clock_now();

    if (!peer->transport->read(peer->conn, layout_start(&receive->layout) + receive->moved,
                               receive->source + receive->moved, bytes))
        return false;
    if (bytes >= SINGLE_COPY_BYTES_MIN)
        copy_cost_update(&class_of(peer, receive->accepted_bytes)->kernel_cost, clock_now() - start,
                         bytes);
    receive->moved += bytes;
    return true;
}

bool single_copies_advance(struct peer *peer)
{
    struct single_copies *copies = &peer->single_copies;

    if (list_is_empty(&copies->receives))
        return false;
    struct message *receive = container_of(copies->receives.next, struct message, in_queue);

    if (!copy_some(receive)) {
        copies->are_allowed = false;
        peer_tell_of_copies(peer);
        list_remove(&receive->in_queue);
        receive_invite(receive);
    } else if (receive->moved == receive->accepted_bytes) {
        counter_add(COUNTER_MAPPED_BYTES, receive->moved);
        counter_add(COUNTER_SINGLE_COPY_BYTES, receive->moved);
        list_remove(&receive->in_queue);
        receive_on_fetched(receive);
    }
    return true;
}
