/*
 * Cross-memory attach: the kernel copies from the sender's private memory to the receiver's, where
 * fragments would take two copies. Whether the kernel allows that, and whether it is faster, is
 * found by trying: it pins each page first, so two copies through a shared cache often win.
 *
 * Receive:  MATCHED -> TRANSFERRING -> FIN, or CTS if the kernel refuses
 */
#include "base/clock.h"
#include "base/counters.h"
#include "proto/copy_queue.h"
#include "proto/rndv.h"
#include "proto/rndv_shm.h"

/* Below this, the system call alone costs more than a second copy. */
#define CMA_BYTES_MIN (32 * KIB)

/* Nothing else moves during a pass, and during a thread's the program waits for the lock. */
#define BYTES_PER_PASS (2 * MIB)
#define BYTES_PER_THREADS_PASS (128 * KIB)

/* One for each power of two; the last is for all longer messages too. */
static struct cma_class *class_of(struct peer *peer, size_t bytes)
{
    return &peer->cma_classes[min_size(floor_log2(bytes / CMA_BYTES_MIN), CMA_SIZE_CLASSES - 1)];
}

/* The kernel needs a margin, since it also leaves the sender's lines in our cache. */
static bool is_kernels_turn(struct cma_class *class)
{
    bool is_faster = !class->fragment_cost || 10 * class->cma_cost < 9 * class->fragment_cost;

    return is_faster != copy_is_trial(&class->messages);
}

void rndv_cma_note_fragments(const struct request *recv, uint64_t senders_cost)
{
    struct peer *peer = recv->peer;

    if (recv->rndv.offset >= CMA_BYTES_MIN && layout_is_contiguous(&recv->layout))
        copy_cost_update(&class_of(peer, recv->rndv.offset)->fragment_cost,
                         senders_cost + tuned_copy_cost(&peer->unpack_tuner), COPY_COST_BYTES);
}

static bool copy_some(struct request *recv)
{
    struct peer *peer = recv->peer;
    size_t done = recv->rndv.offset;
    size_t bytes = min_size(recv->length - done,
                            copy_queue_is_offloading ? BYTES_PER_THREADS_PASS : BYTES_PER_PASS);
    uint64_t start = clock_now();

    if (!peer->transport->read(peer->conn, layout_start(&recv->layout) + done,
                               recv->shm.cma_address + done, bytes))
        return false;
    if (bytes >= CMA_BYTES_MIN)
        copy_cost_update(&class_of(peer, recv->length)->cma_cost, clock_now() - start, bytes);
    recv->rndv.offset += bytes;
    return true;
}

static bool advance(struct hook *hook)
{
    if (list_is_empty(&hook->queue))
        return false;
    struct request *recv = request_of_node(hook->queue.next);

    assert(recv->state == RNDV_TRANSFERRING);
    if (!copy_some(recv)) {
        recv->peer->allows_cma = false;
        peer_note_copies(recv->peer);
        list_remove(&recv->pending.node);
        rndv_send_cts(recv);
    } else if (recv->rndv.offset == recv->length) {
        counter_add(COUNTER_MAPPED_BYTES, recv->length);
        counter_add(COUNTER_SINGLE_COPY_BYTES, recv->length);
        list_remove(&recv->pending.node);
        rndv_send_fin(recv);
    }
    return true;
}

bool rndv_cma_get(struct request *recv, const struct rndv_hdr *rts)
{
    struct peer *peer = recv->peer;

    if (rts->key_type != KEY_ADDRESS || rts->bytes < CMA_BYTES_MIN || !peer->allows_cma ||
        !layout_is_contiguous(&recv->layout) ||
        (job.settings.single_copy == SETTING_AUTO && !is_kernels_turn(class_of(peer, rts->bytes))))
        return false;
    request_set_state(recv, REQUEST_MATCHED, RNDV_TRANSFERRING);
    recv->shm.cma_address = rts->offset;
    recv->rndv.offset = 0;
    peer_enqueue(peer, PEER_CMA, &recv->pending.node, advance);
    return true;
}
