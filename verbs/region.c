#include "region.h"

#include "base/counters.h"
#include "diagnosis.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/*
 * mlx5 sizes every entry of a send queue for the longest request, which is the binding of a memory
 * window, and rounds the queue up to a power of two. It rounds the other queues up too.
 */
enum { SEND_ENTRY_BYTES = 512, COMPLETION_BYTES = 2 * 64, RECEIVE_ENTRY_BYTES = 2 * 32 };

static size_t charge_for_conn(const struct queue_sizes *sizing)
{
    return sizing->depth * (size_t)SEND_ENTRY_BYTES + 8 * KIB;
}

size_t lock_reserve_for_queues(const struct queue_sizes *sizing)
{
    size_t further_slots = sizing->receive_slots_max - sizing->receive_slots;
    size_t requests = (size_t)(sizing->conns_max + sizing->bulk_conns_max) * sizing->depth;

    return 128 * KIB + further_slots * (RECEIVE_ENTRY_BYTES + COMPLETION_BYTES) +
           requests * COMPLETION_BYTES + sizing->conns * charge_for_conn(sizing);
}

/* Every registration is charged for whole pages, even those that another has pinned already. */
static size_t charge_for(const void *start, size_t bytes)
{
    size_t page = (size_t)getpagesize();

    return align_up((uintptr_t)start % page + bytes, page);
}

/* We learn of data only through completions, which relaxed ordering does not weaken. */
static unsigned flags_for(unsigned access)
{
    return (access & ACCESS_IN_ORDER ? 0U : IBV_ACCESS_RELAXED_ORDERING) |
           (access & ACCESS_LOCAL_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0U) |
           (access & ACCESS_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0U) |
           (access & ACCESS_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0U);
}

struct ibv_mr *region_pin(struct verbs *verbs, void *start, size_t bytes, unsigned access)
{
    size_t charge = charge_for(start, bytes);

    if (verbs->locked_bytes + charge + lock_reserve_for_queues(&verbs->sizing) >
        verbs->lock_share) {
        errno = ENOMEM;
        return NULL;
    }
    counter_add(COUNTER_REGISTRATIONS, 1);
    struct ibv_mr *mr =
        verbs->api.ibv_reg_mr_iova2(verbs->pd, start, bytes, (uintptr_t)start, flags_for(access));

    if (mr)
        verbs->locked_bytes += charge;
    return mr;
}

void region_unpin(struct verbs *verbs, struct ibv_mr *mr)
{
    verbs->locked_bytes -= charge_for(mr->addr, mr->length);
    verbs->api.ibv_dereg_mr(mr);
}

/* File I/O may open as many connections as there may be. */
static size_t reserve_for_all_conns(const struct verbs *verbs)
{
    return min_size(verbs->sizing.conns_max * charge_for_conn(&verbs->sizing),
                    verbs->lock_share / 2);
}

static bool leaves_room_for_all_conns(const struct verbs *verbs, size_t bytes)
{
    return verbs->locked_bytes + bytes <= verbs->lock_share - reserve_for_all_conns(verbs);
}

/* The borrower pins only its queues and slots, since device memory is not charged. */
size_t lock_lend(struct verbs *verbs)
{
    size_t needed = verbs->locked_bytes + reserve_for_all_conns(verbs) +
                    lock_reserve_for_queues(&verbs->sizing);
    size_t lent = min_size((verbs->lock_share - min_size(needed, verbs->lock_share)) / 2, 64 * MIB);

    verbs->lock_share -= lent;
    return lent;
}

bool lock_charge_for_bulk(struct verbs *verbs)
{
    bool fits =
        (verbs->bulk_count + 1) * charge_for_conn(&verbs->sizing) <= verbs->lock_share / 16 &&
        leaves_room_for_all_conns(verbs, charge_for_conn(&verbs->sizing) +
                                             lock_reserve_for_queues(&verbs->sizing));

    verbs->locked_bytes += fits ? charge_for_conn(&verbs->sizing) : 0;
    return fits;
}

void lock_refund_for_bulk(struct verbs *verbs)
{
    verbs->locked_bytes -= charge_for_conn(&verbs->sizing);
}

/* An adapter that supports DMA-BUF objects only to the bad descriptor. */
bool region_takes_dma_buf(const struct verbs *verbs)
{
    return verbs->api.ibv_reg_dmabuf_mr &&
           !verbs->api.ibv_reg_dmabuf_mr(verbs->pd, 0, 0, 0, -1, 0) && errno != EOPNOTSUPP &&
           errno != EPROTONOSUPPORT;
}

/* It takes room in the GPU's BAR, and none of the lock limit. */
static struct ibv_mr *register_on_device(struct verbs *verbs, const struct memory_range *range,
                                         unsigned access)
{
    uint64_t address = (uintptr_t)range->start;
    struct ibv_mr *mr;

    counter_add(COUNTER_REGISTRATIONS, 1);
    if (range->file < 0)
        mr = verbs->api.ibv_reg_mr_iova2(verbs->pd, range->start, range->bytes, address,
                                         flags_for(access));
    else
        mr = verbs->api.ibv_reg_dmabuf_mr(verbs->pd, range->file_offset, range->bytes, address,
                                          range->file, (int)flags_for(access));
    if (!mr)
        errmsg_set(&verbs->base.err, "%s cannot register %zu bytes of device memory %s: %s",
                   verbs->base.device, range->bytes,
                   range->file < 0 ? "through nvidia-peermem" : "by DMA-BUF", strerror(errno));
    return mr;
}

static struct ibv_mr *register_on_host(struct verbs *verbs, const struct memory_range *range,
                                       unsigned access)
{
    errno = ENOMEM;
    struct ibv_mr *mr = leaves_room_for_all_conns(verbs, range->bytes)
                            ? region_pin(verbs, range->start, range->bytes, access)
                            : NULL;

    if (!mr)
        diagnose_registration(verbs, range->bytes, errno);
    return mr;
}

struct region *region_register(struct iface *iface, const struct memory_range *range,
                               unsigned access)
{
    struct verbs *verbs = verbs_of(iface);
    struct verbs_region *region = slab_take(&verbs->regions);

    if (!region) {
        errmsg_set(&iface->err, "out of memory");
        return NULL;
    }
    region->kind = range->kind;
    region->mr =
        (range->kind == MEMORY_HOST ? register_on_host : register_on_device)(verbs, range, access);
    if (!region->mr) {
        slab_give(&verbs->regions, region);
        return NULL;
    }
    region->base = (struct region){iface, range->start, &region->key, sizeof region->key};
    region->key = (struct region_key){(uintptr_t)range->start, region->mr->rkey, 0};
    return &region->base;
}

void region_deregister(struct region *region)
{
    struct verbs *verbs = verbs_of(region->iface);
    struct verbs_region *own = container_of(region, struct verbs_region, base);

    if (own->kind == MEMORY_HOST)
        region_unpin(verbs, own->mr);
    else
        verbs->api.ibv_dereg_mr(own->mr);
    slab_give(&verbs->regions, own);
}
