#include "queues.h"

#include "base/heap.h"
#include "diagnosis.h"
#include "region.h"
#include "setup.h"
#include "sys/pages.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* Inline data and pieces of these sizes fill a 256-byte entry of a ConnectX send queue. */
enum { DEPTH_MAX = 64, INLINE_MAX = 220, PIECES_MAX = 12 };

enum { NEIGHBOURS = 8, NARROW_CONNS_MAX = 32 };

struct provision provision_for(int job_size, uint32_t window)
{
    uint32_t others = job_size > 1 ? (uint32_t)job_size - 1 : 1;
    uint32_t wide = (uint32_t)min_size(others, NEIGHBOURS + floor_log2(others) + 2);
    uint32_t narrow = (uint32_t)min_size(others - wide, NARROW_CONNS_MAX);
    /* The slots of packets that have come stay out of the queue until a later poll. */
    uint32_t in_hand = (uint32_t)min_size(window, EVENTS_PER_POLL);

    return (struct provision){
        .window = window,
        .wide_conns = wide,
        .kept_conns = narrow ? NEIGHBOURS : 0,
        .narrow_conns = narrow,
        .receive_slots =
            wide * (window + UNCREDITED_SLOTS) + narrow * (WINDOW_MIN + UNCREDITED_SLOTS) + in_hand,
        .send_slots = (uint32_t)min_size(wide, 4) * window,
    };
}

static size_t buffer_bytes_for(const struct provision *provision)
{
    return (provision->receive_slots + provision->send_slots) * SLOT_BYTES + SETUP_BUFFER_BYTES;
}

static uint32_t completions_for(const struct verbs *verbs, uint32_t conns)
{
    return verbs->provision.receive_slots + SETUP_COMPLETIONS_MAX + conns * verbs->shape.depth;
}

static bool register_buffers(struct verbs *verbs)
{
    verbs->buffer_bytes = buffer_bytes_for(&verbs->provision);
    verbs->buffers = pages_map(verbs->buffer_bytes);
    if (!verbs->buffers)
        return false;
    madvise(verbs->buffers, verbs->buffer_bytes, MADV_DONTFORK);
    verbs->buffers_mr = region_pin(verbs, verbs->buffers, verbs->buffer_bytes, ACCESS_LOCAL_WRITE);
    if (!verbs->buffers_mr) {
        munmap(verbs->buffers, verbs->buffer_bytes);
        verbs->buffers = NULL;
    }
    return verbs->buffers != NULL;
}

/* Narrows the window until the slots fit the device, and half of the lock limit. */
static bool provide_buffers(struct verbs *verbs)
{
    const struct ibv_device_attr *device = &verbs->port.device;

    for (uint32_t window = WINDOW_MAX; window >= WINDOW_MIN; window /= 2) {
        struct provision *provision = &verbs->provision;

        *provision = provision_for(verbs->size, window);
        bool is_too_much = provision->receive_slots > (uint32_t)device->max_srq_wr ||
                           provision->receive_slots > (uint32_t)device->max_cqe / 2 ||
                           buffer_bytes_for(provision) > verbs->lock_share / 2;

        if (is_too_much && window > WINDOW_MIN)
            continue;
        /* A queue too short for the narrowest windows still works, by receiver-not-ready retries.
         */
        provision->receive_slots =
            (uint32_t)min_size(provision->receive_slots, (size_t)device->max_srq_wr);
        if (register_buffers(verbs))
            return true;
    }
    return diagnose_lock_shortage(verbs, buffer_bytes_for(&verbs->provision));
}

static struct ibv_sge slot_piece(const struct verbs *verbs, size_t slot)
{
    return (struct ibv_sge){(uintptr_t)verbs->buffers + slot * SLOT_BYTES, PACKET_BYTES,
                            verbs->buffers_mr->lkey};
}

/* The receive slots start out as spent, so that the first refill posts them. */
static bool build_slots(struct verbs *verbs)
{
    const struct provision *provision = &verbs->provision;

    verbs->receive_slots = heap_allocate(provision->receive_slots, sizeof *verbs->receive_slots);
    verbs->send_slots = heap_allocate(provision->send_slots, sizeof *verbs->send_slots);
    if (!verbs->receive_slots || !verbs->send_slots)
        return errmsg_set(&verbs->base.err, "out of memory");
    for (uint32_t i = 0; i < provision->receive_slots; i++) {
        struct receive_slot *slot = &verbs->receive_slots[i];

        slot->piece = slot_piece(verbs, i);
        slot->request = (struct ibv_recv_wr){i * sizeof *slot, verbs->spent, &slot->piece, 1};
        verbs->spent = &slot->request;
    }
    for (uint32_t i = 0; i < provision->send_slots; i++) {
        struct send_slot *slot = &verbs->send_slots[i];

        slot->piece = slot_piece(verbs, provision->receive_slots + i);
        slot->request = (struct ibv_send_wr){
            .sg_list = &slot->piece, .num_sge = 1, .opcode = IBV_WR_SEND_WITH_IMM};
        slot->next = verbs->free_slots;
        verbs->free_slots = slot;
    }
    return true;
}

char *queues_setup_buffer(const struct verbs *verbs)
{
    return verbs->buffers + verbs->buffer_bytes - SETUP_BUFFER_BYTES;
}

/* Core never calls us from two threads at once, so the provider can do without its locks. */
static void enter_thread_domain(struct verbs *verbs)
{
    struct ibv_td_init_attr plain = {0};

    verbs->unlocked_pd = verbs->pd;
    verbs->thread_domain = ibv_alloc_td(verbs->port.context, &plain);
    if (!verbs->thread_domain)
        return;
    struct ibv_parent_domain_init_attr parent = {.pd = verbs->pd, .td = verbs->thread_domain};
    struct ibv_pd *unlocked = ibv_alloc_parent_domain(verbs->port.context, &parent);

    if (unlocked)
        verbs->unlocked_pd = unlocked;
}

struct ibv_qp *queues_create_qp(struct verbs *verbs, struct queue_shape *shape)
{
    struct ibv_qp_init_attr attributes = {
        .send_cq = verbs->cq,
        .recv_cq = verbs->cq,
        .srq = verbs->srq,
        .cap = {.max_send_wr = shape->depth,
                .max_send_sge = shape->pieces,
                .max_inline_data = shape->inline_bytes},
        .qp_type = IBV_QPT_RC,
    };
    struct ibv_qp *qp = verbs->api.ibv_create_qp(verbs->unlocked_pd, &attributes);

    if (qp)
        shape->inline_bytes = attributes.cap.max_inline_data;
    return qp;
}

static bool try_shape(struct verbs *verbs, struct queue_shape shape)
{
    struct queue_shape granted = shape;
    struct ibv_qp *qp = queues_create_qp(verbs, &granted);

    if (!qp)
        return false;
    verbs->api.ibv_destroy_qp(qp);
    /* A provider may grant more inline space than it lets one ask for. */
    shape.inline_bytes = (uint32_t)min_size(shape.inline_bytes, granted.inline_bytes);
    shape.read_pieces =
        (uint32_t)min_size(shape.pieces, max_size((size_t)verbs->port.device.max_sge_rd, 1));
    verbs->shape = shape;
    return true;
}

/* Inline space cannot be queried, and it, the pieces and the depth limit one another. */
static bool probe_shape(struct verbs *verbs)
{
    static const uint32_t inline_sizes[] = {INLINE_MAX, 128, 96, 64, 32, 0};
    uint32_t most_pieces = (uint32_t)min_size((size_t)verbs->port.device.max_sge, PIECES_MAX);

    for (uint32_t depth = verbs->shape.depth; depth >= 2; depth /= 2)
        for (uint32_t pieces = most_pieces; pieces; pieces /= 4)
            for (size_t i = 0; i < COUNT_OF(inline_sizes); i++)
                if (try_shape(verbs, (struct queue_shape){depth, inline_sizes[i], pieces, 0}))
                    return true;
    return diagnose_call(verbs, "create a queue pair", errno);
}

static bool create_shared_queues(struct verbs *verbs)
{
    const struct ibv_device_attr *device = &verbs->port.device;
    uint32_t conns = verbs->provision.wide_conns + verbs->provision.narrow_conns;
    struct ibv_srq_init_attr srq = {
        .attr = {.max_wr = verbs->provision.receive_slots, .max_sge = 1}};

    verbs->shape.depth = (uint32_t)min_size((size_t)device->max_qp_wr, DEPTH_MAX);
    while (verbs->shape.depth > 2 && completions_for(verbs, conns) > (uint32_t)device->max_cqe)
        verbs->shape.depth /= 2;
    int completions = (int)min_size(completions_for(verbs, conns), (size_t)device->max_cqe);

    verbs->cq = verbs->api.ibv_create_cq(verbs->port.context, completions, NULL, verbs->channel, 0);
    if (!verbs->cq)
        return diagnose_call(verbs, "create the completion queue", errno);
    verbs->srq = verbs->api.ibv_create_srq(verbs->pd, &srq);
    return verbs->srq || diagnose_call(verbs, "create the shared receive queue", errno);
}

bool queues_create(struct verbs *verbs)
{
    if (verbs->port.device.max_srq_wr <= 0 || verbs->port.address.max_message < PACKET_BYTES ||
        !verbs->port.address.reads_served)
        return errmsg_set(&verbs->base.err, "%s lacks shared receive queues or RDMA READ",
                          verbs->base.device);
    verbs->pd = verbs->api.ibv_alloc_pd(verbs->port.context);
    if (!verbs->pd)
        return diagnose_call(verbs, "create a protection domain", errno);
    enter_thread_domain(verbs);
    return provide_buffers(verbs) && build_slots(verbs) && create_shared_queues(verbs) &&
           probe_shape(verbs);
}

bool queues_admit_conn(struct verbs *verbs)
{
    size_t needed = completions_for(verbs, verbs->conn_count + 1);
    size_t most = (size_t)verbs->port.device.max_cqe;

    if (needed <= (size_t)verbs->cq->cqe)
        return true;
    if (needed > most)
        return errmsg_set(&verbs->base.err,
                          "the device's largest completion queue serves only %u connections",
                          verbs->conn_count);
    int error = verbs->api.ibv_resize_cq(verbs->cq, (int)min_size(2 * needed, most));

    return !error || diagnose_call(verbs, "enlarge the completion queue", error);
}

void queues_destroy(struct verbs *verbs)
{
    if (verbs->srq)
        verbs->api.ibv_destroy_srq(verbs->srq);
    if (verbs->cq)
        verbs->api.ibv_destroy_cq(verbs->cq);
    if (verbs->channel)
        verbs->api.ibv_destroy_comp_channel(verbs->channel);
    if (verbs->buffers) {
        region_unpin(verbs, verbs->buffers_mr);
        munmap(verbs->buffers, verbs->buffer_bytes);
    }
    if (verbs->unlocked_pd != verbs->pd)
        verbs->api.ibv_dealloc_pd(verbs->unlocked_pd);
    if (verbs->thread_domain)
        ibv_dealloc_td(verbs->thread_domain);
    if (verbs->pd)
        verbs->api.ibv_dealloc_pd(verbs->pd);
    free(verbs->receive_slots);
    free(verbs->send_slots);
}
