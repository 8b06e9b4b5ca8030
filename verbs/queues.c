#include "queues.h"

#include "base/heap.h"
#include "diagnosis.h"
#include "region.h"
#include "setup.h"
#include "sys/pages.h"

#include <errno.h>
#include <sys/mman.h>

/* A request with so much inline data, or so many SGEs, takes 256 bytes on a ConnectX. */
enum { DEPTH = 64, DEPTH_MAX = 128, INLINE_MAX = 220, SGES_MAX = 12 };

/* A site of a 4-D grid has 8 neighbours across faces, and 80 with edges and corners. */
enum { NEIGHBOURS = 8, NEIGHBOURS_MAX = 80 };

enum { CONNS_PER_EXTENSION = 8 };

/* Under a lower memory-lock limit, the longer queues would crowd out the program's buffers. */
#define LOCK_SHARE_TO_EXTEND (32 * MIB)

/* Half of the adapter's queue pairs are left to others, such as MPI and the file system. */
struct queue_limits queue_limits_for(int job_size, int64_t conns_setting, int max_qp,
                                     size_t sharers)
{
    size_t others = job_size > 1 ? (size_t)job_size - 1 : 1;
    size_t share = max_size((size_t)max_qp / 2 / sharers, 1) - 1; /* one is for set-up */
    size_t conns = conns_setting == SETTING_AUTO
                       ? min_size(max_size(share - share / 4, CONNS_MIN), CONNS_MAX)
                       : (size_t)conns_setting;

    conns = min_size(conns, others);
    size_t bulk = min_size(share - min_size(share, conns), min_size(conns, NEIGHBOURS_MAX));

    return (struct queue_limits){(uint32_t)others, (uint32_t)conns, (uint32_t)bulk};
}

static uint32_t slots_for(uint32_t conns, uint32_t windows, uint32_t initial, uint32_t credits)
{
    uint32_t promised = conns * (initial + UNCREDITED_SLOTS) + windows * (credits - initial);

    /* A credit goes back at once, but its slot stays out of the queue until a later poll. */
    return promised + refill_threshold(credits) +
           (uint32_t)min_size(promised, COMPLETIONS_PER_POLL);
}

struct queue_sizes queue_sizes_for(struct queue_limits limits, uint32_t credits)
{
    uint32_t spare = floor_log2(limits.others) + 2;
    uint32_t conns = (uint32_t)min_size(limits.conns, FIRST_CONNS);
    uint32_t windows = (uint32_t)min_size(conns, NEIGHBOURS + spare);
    uint32_t windows_max = (uint32_t)min_size(limits.conns, NEIGHBOURS_MAX + spare);
    uint32_t initial =
        windows == limits.others ? credits : (uint32_t)min_size(credits, CREDITS_INITIAL);

    return (struct queue_sizes){
        .depth = DEPTH,
        .credits = credits,
        .initial_credits = initial,
        .conns = conns,
        .windows = windows,
        .conns_max = limits.conns,
        .windows_max = windows_max,
        .bulk_conns_max = limits.bulk_conns,
        .spare_windows = windows == conns ? windows : spare,
        .receive_slots = slots_for(conns, windows, initial, credits),
        .receive_slots_max = slots_for(limits.conns, windows_max, initial, credits),
        .send_slots = (uint32_t)min_size(windows, 4) * credits,
    };
}

static size_t buffer_bytes_for(const struct queue_sizes *sizing)
{
    return (sizing->receive_slots + sizing->send_slots) * SLOT_BYTES + SETUP_BUFFER_BYTES;
}

static uint32_t completions_for(const struct verbs *verbs, uint32_t conns)
{
    return verbs->sizing.receive_slots_max + SETUP_COMPLETIONS_MAX + conns * verbs->caps.depth;
}

static struct ibv_mr *map_and_pin(struct verbs *verbs, size_t bytes, unsigned access)
{
    char *start = pages_map(bytes);

    if (!start)
        return NULL;
    madvise(start, bytes, MADV_DONTFORK);
    struct ibv_mr *mr = region_pin(verbs, start, bytes, access);

    if (!mr)
        munmap(start, bytes);
    return mr;
}

static void unpin_and_unmap(struct verbs *verbs, struct ibv_mr *mr)
{
    void *start = mr->addr;
    size_t bytes = mr->length;

    region_unpin(verbs, mr);
    munmap(start, bytes);
}

static size_t gate_bytes_for(const struct queue_sizes *sizing)
{
    return sizing->conns_max * sizeof(struct gate);
}

static bool register_buffers(struct verbs *verbs)
{
    verbs->buffer_bytes = buffer_bytes_for(&verbs->sizing);
    verbs->buffers_mr = map_and_pin(verbs, verbs->buffer_bytes, ACCESS_LOCAL_WRITE);
    if (!verbs->buffers_mr)
        return false;
    verbs->gates_mr =
        map_and_pin(verbs, gate_bytes_for(&verbs->sizing), ACCESS_ALL | ACCESS_IN_ORDER);
    if (!verbs->gates_mr) {
        unpin_and_unmap(verbs, verbs->buffers_mr);
        return false;
    }
    verbs->buffers = verbs->buffers_mr->addr;
    verbs->gates = verbs->gates_mr->addr;
    return true;
}

static bool has_srq(const struct verbs *verbs)
{
    return verbs->port.device.max_srq_wr > 0;
}

/* Returns whether the slots fit the device, and half of the lock limit. */
static bool choose_sizes(struct verbs *verbs, struct queue_limits limits, uint32_t credits)
{
    const struct ibv_device_attr *device = &verbs->port.device;
    struct queue_sizes *sizing = &verbs->sizing;
    size_t room = min_size(has_srq(verbs) ? (size_t)device->max_srq_wr : SIZE_MAX,
                           (size_t)device->max_cqe / 2);

    *sizing = queue_sizes_for(limits, credits);
    if (sizing->receive_slots_max > room || verbs->lock_share < LOCK_SHARE_TO_EXTEND) {
        sizing->receive_slots_max = sizing->receive_slots;
        sizing->conns_max = sizing->conns;
        sizing->windows_max = sizing->windows;
        sizing->bulk_conns_max = (uint32_t)min_size(sizing->bulk_conns_max, sizing->windows);
    }
    if (verbs->lock_share >= LOCK_SHARE_TO_EXTEND)
        sizing->depth = DEPTH_MAX;
    if (!has_srq(verbs)) {
        sizing->bulk_conns_max = 0; /* each would need a second window of slots */
        if (credits + UNCREDITED_SLOTS > (uint32_t)device->max_qp_wr)
            return false;
    }
    return sizing->receive_slots <= room && buffer_bytes_for(sizing) <= verbs->lock_share / 2;
}

/* Halves the credits until the slots fit, and after that takes fewer connections. */
static bool provide_buffers(struct verbs *verbs)
{
    const struct ibv_device_attr *device = &verbs->port.device;
    size_t sharers = verbs->host_ranks * min_size(verbs->port_count, device->phys_port_cnt);
    struct queue_limits limits = queue_limits_for(verbs->size, verbs->settings->verbs_connections,
                                                  device->max_qp, max_size(sharers, 1));
    uint32_t credits = CREDITS_MAX;

    while (!choose_sizes(verbs, limits, credits) || !register_buffers(verbs)) {
        if (credits > CREDITS_MIN)
            credits /= 2;
        else if (verbs->sizing.conns > CONNS_MIN)
            limits.conns = verbs->sizing.conns - 1;
        else if (has_srq(verbs) && verbs->sizing.receive_slots > (uint32_t)device->max_srq_wr)
            return errmsg_set(&verbs->base.err, "the receive queue of %s has only %d entries",
                              verbs->base.device, device->max_srq_wr);
        else
            return register_buffers(verbs) ||
                   diagnose_lock_shortage(verbs, buffer_bytes_for(&verbs->sizing));
    }
    return true;
}

static struct ibv_sge slot_sge(const struct ibv_mr *mr, size_t slot)
{
    return (struct ibv_sge){(uintptr_t)mr->addr + slot * SLOT_BYTES, PACKET_BYTES, mr->lkey};
}

/* Returns their receives, as a chain. */
static struct ibv_recv_wr *build_receive_slots(struct verbs *verbs, const struct ibv_mr *mr,
                                               uint32_t first, uint32_t count)
{
    struct ibv_recv_wr *chain = NULL;

    for (uint32_t i = 0; i < count; i++) {
        struct receive_slot *slot = &verbs->receive_slots[first + i];

        slot->sge = slot_sge(mr, i);
        slot->request = (struct ibv_recv_wr){(first + i) * sizeof *slot, chain, &slot->sge, 1};
        chain = &slot->request;
    }
    return chain;
}

/* The receive slots start out as consumed, so that the first refill posts them. */
static bool build_slots(struct verbs *verbs)
{
    const struct queue_sizes *sizing = &verbs->sizing;

    verbs->receive_slots = heap_allocate(sizing->receive_slots_max, sizeof *verbs->receive_slots);
    verbs->send_slots = heap_allocate(sizing->send_slots, sizeof *verbs->send_slots);
    if (!verbs->receive_slots || !verbs->send_slots)
        return errmsg_set(&verbs->base.err, "out of memory");
    verbs->consumed = build_receive_slots(verbs, verbs->buffers_mr, 0, sizing->receive_slots);
    for (uint32_t i = 0; i < sizing->send_slots; i++) {
        struct send_slot *slot = &verbs->send_slots[i];

        slot->sges[0] = slot_sge(verbs->buffers_mr, sizing->receive_slots + i);
        slot->request = (struct ibv_send_wr){.sg_list = slot->sges, .opcode = IBV_WR_SEND_WITH_IMM};
        slot->next = verbs->free_slots;
        verbs->free_slots = slot;
    }
    return true;
}

/* The slots are in the receive queue on return, so credits may be granted for them. */
static bool add_slots(struct verbs *verbs, uint32_t count)
{
    struct queue_sizes *sizing = &verbs->sizing;
    size_t bytes = count * SLOT_BYTES;

    assert(sizing->receive_slots + count <= sizing->receive_slots_max);
    if (verbs->locked_bytes + bytes > verbs->lock_share / 2)
        return false;
    struct slot_extension *extension = heap_allocate(1, sizeof *extension);

    if (!extension || !(extension->mr = map_and_pin(verbs, bytes, ACCESS_LOCAL_WRITE))) {
        free(extension);
        return false;
    }
    struct ibv_recv_wr *chain =
        build_receive_slots(verbs, extension->mr, sizing->receive_slots, count);

    extension->next = verbs->extensions;
    verbs->extensions = extension;
    sizing->receive_slots += count;
    return queues_post_slots(verbs, chain) == 0;
}

bool queues_add_window(struct verbs *verbs)
{
    struct queue_sizes *sizing = &verbs->sizing;
    bool is_added = sizing->windows < sizing->windows_max &&
                    add_slots(verbs, sizing->credits - sizing->initial_credits);

    sizing->windows += is_added;
    return is_added;
}

bool queues_add_conns(struct verbs *verbs)
{
    struct queue_sizes *sizing = &verbs->sizing;
    uint32_t count = (uint32_t)min_size(sizing->conns_max - sizing->conns, CONNS_PER_EXTENSION);
    bool is_added = add_slots(verbs, count * (sizing->initial_credits + UNCREDITED_SLOTS));

    sizing->conns += is_added ? count : 0;
    return is_added;
}

char *queues_setup_buffer(const struct verbs *verbs)
{
    return verbs->buffers + verbs->buffer_bytes - SETUP_BUFFER_BYTES;
}

/* The layers above serialise all calls, so the provider can do without its locks. */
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

struct ibv_qp *queues_create_qp(struct verbs *verbs, struct qp_caps *caps)
{
    struct ibv_qp_init_attr attributes = {
        .send_cq = verbs->cq,
        .recv_cq = verbs->cq,
        .srq = verbs->srq,
        .cap = {.max_send_wr = caps->depth,
                .max_recv_wr = verbs->srq ? 0 : verbs->sizing.credits + UNCREDITED_SLOTS,
                .max_recv_sge = verbs->srq ? 0 : 1,
                .max_send_sge = caps->sges,
                .max_inline_data = caps->inline_bytes},
        .qp_type = IBV_QPT_RC,
    };
    struct ibv_qp *qp = verbs->api.ibv_create_qp(verbs->unlocked_pd, &attributes);

    if (qp)
        caps->inline_bytes = attributes.cap.max_inline_data;
    return qp;
}

static bool try_caps(struct verbs *verbs, struct qp_caps caps)
{
    struct qp_caps granted = caps;
    struct ibv_qp *qp = queues_create_qp(verbs, &granted);

    if (!qp)
        return false;
    verbs->api.ibv_destroy_qp(qp);
    /* A provider may grant more inline space than it lets one ask for. */
    caps.inline_bytes = (uint32_t)min_size(caps.inline_bytes, granted.inline_bytes);
    caps.read_sges =
        (uint32_t)min_size(caps.sges, max_size((size_t)verbs->port.device.max_sge_rd, 1));
    verbs->caps = caps;
    return true;
}

/* Inline space cannot be queried, and it, the SGEs and the depth limit one another. */
static bool probe_caps(struct verbs *verbs)
{
    static const uint32_t inline_sizes[] = {INLINE_MAX, 128, 96, 64, 32, 0};
    uint32_t most_sges = (uint32_t)min_size((size_t)verbs->port.device.max_sge, SGES_MAX);

    for (uint32_t depth = verbs->caps.depth; depth >= 2; depth /= 2)
        for (uint32_t sges = most_sges; sges; sges /= 4)
            for (size_t i = 0; i < COUNT_OF(inline_sizes); i++)
                if (try_caps(verbs, (struct qp_caps){depth, inline_sizes[i], sges, 0}))
                    return true;
    return diagnose_call(verbs, "create a queue pair", errno);
}

/* Once and for all, since not every provider can resize it: all requests may fail at once. */
static uint32_t size_completion_queue(struct verbs *verbs)
{
    const struct ibv_device_attr *device = &verbs->port.device;
    struct queue_sizes *sizing = &verbs->sizing;
    uint32_t most = (uint32_t)device->max_cqe;

    verbs->caps.depth = (uint32_t)min_size((size_t)device->max_qp_wr, sizing->depth);
    while (verbs->caps.depth > 2 && completions_for(verbs, sizing->conns_max) > most)
        verbs->caps.depth /= 2;
    while (sizing->bulk_conns_max &&
           completions_for(verbs, sizing->conns_max + sizing->bulk_conns_max) > most)
        sizing->bulk_conns_max--;
    return completions_for(verbs, sizing->conns_max + sizing->bulk_conns_max);
}

static bool create_shared_queues(struct verbs *verbs)
{
    struct ibv_srq_init_attr srq = {
        .attr = {.max_wr = verbs->sizing.receive_slots_max, .max_sge = 1}};
    int completions = (int)size_completion_queue(verbs);

    verbs->cq = verbs->api.ibv_create_cq(verbs->port.context, completions, NULL, verbs->channel, 0);
    if (!verbs->cq)
        return diagnose_call(verbs, "create the completion queue", errno);
    if (!has_srq(verbs))
        return true;
    verbs->srq = verbs->api.ibv_create_srq(verbs->pd, &srq);
    return verbs->srq || diagnose_call(verbs, "create the shared receive queue", errno);
}

bool queues_create(struct verbs *verbs)
{
    if (verbs->port.address.max_message < PACKET_BYTES || !verbs->port.address.reads_served)
        return errmsg_set(&verbs->base.err, "%s lacks RDMA READ, or takes only short messages",
                          verbs->base.device);
    verbs->pd = verbs->api.ibv_alloc_pd(verbs->port.context);
    if (!verbs->pd)
        return diagnose_call(verbs, "create a protection domain", errno);
    enter_thread_domain(verbs);
    if (!provide_buffers(verbs))
        return false;
    verbs->thresholds = thresholds_for(verbs->port.megabits,
                                       copy_rate_measure(verbs->buffers, verbs->buffer_bytes));
    return build_slots(verbs) && create_shared_queues(verbs) && probe_caps(verbs);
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
        unpin_and_unmap(verbs, verbs->buffers_mr);
        unpin_and_unmap(verbs, verbs->gates_mr);
    }
    for (struct slot_extension *extension; (extension = verbs->extensions); free(extension)) {
        verbs->extensions = extension->next;
        unpin_and_unmap(verbs, extension->mr);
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
