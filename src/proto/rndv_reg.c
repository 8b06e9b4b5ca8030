/*
 * A buffer in a segment shares that segment's registration from its declaration on. One in private
 * memory goes through the registration cache, which has to be asked again at every start, since the
 * pages may have been replaced. While it has no registration, its data goes in fragments.
 */
#include "base/heap.h"
#include "job/lock.h"
#include "proto/channel.h"
#include "proto/rndv.h"
#include "proto/rndv_rdma.h"
#include "wireup/route.h"

#include <stdlib.h>
#include <unistd.h>

/* Pinning a sparse layout's gaps costs more than packing it. */
enum { PINNED_PER_USED_BYTE_MAX = 8 };

static bool is_cache_valid;

static unsigned needed_access(const struct request *request)
{
    bool has_key = layout_vector_count(&request->layout) <= RNDV_VECTORS_MAX;

    if (request->is_send)
        return has_key ? ACCESS_REMOTE_READ : 0;
    return ACCESS_LOCAL_WRITE | (has_key ? ACCESS_REMOTE_WRITE : 0);
}

/* Where a read-only registration pins the zero page, a later write would leave it behind. */
static unsigned access_for_cache(const struct request *request)
{
    return needed_access(request) | ACCESS_LOCAL_WRITE;
}

static struct interval pages_under(const struct request *request)
{
    struct memory_range span = request_span(request);
    size_t page = (size_t)getpagesize();

    return (struct interval){(uintptr_t)span.start & ~(page - 1),
                             align_up((uintptr_t)span.start + span.bytes, page)};
}

bool rndv_reg_has_key(const struct request *request)
{
    const struct region *region = request->rdma.reg.region;
    size_t vectors = layout_vector_count(&request->layout);

    if (!region || layout_is_contiguous(&request->layout))
        return region != NULL;
    return vectors <= RNDV_VECTORS_MAX && sizeof(struct rndv_hdr) +
                                                  request->peer->rail_count * region->key_bytes +
                                                  vectors * sizeof(struct vector) <=
                                              peer_capabilities(request->peer)->packet_payload;
}

/* ---- Work requests ---- */

/* One part of a message, in both layouts. The remote one has no base, so it yields offsets. */
struct piece_source {
    struct iter local, remote;
    size_t left;
};

static struct piece next_piece(void *pieces)
{
    struct piece_source *source = pieces;
    size_t bytes = min_size(source->left, min_size(iter_left_in_block(&source->local),
                                                   iter_left_in_block(&source->remote)));

    source->left -= bytes;
    return (struct piece){iter_take(&source->local, bytes), bytes,
                          (uintptr_t)iter_take(&source->remote, bytes)};
}

struct transfer *rndv_reg_plan(struct request *request, struct conn *conn,
                               const struct region *region, const struct layout *layout,
                               const struct remote_layout *remote, size_t offset, size_t bytes)
{
    struct vector contiguous = {0, layout->bytes, 1, 0};
    struct piece_source source = {
        iter_begin(layout), {.vector = remote ? remote->vectors : &contiguous}, bytes};
    struct transfer_plan plan = {
        .region = region,
        .direction = request->is_send ? DIRECTION_PUT : DIRECTION_GET,
        .owner = request,
        .ends_alone = request->coll_op != COLL_OP_NONE, /* a reduction waits for each in turn */
        .bytes = bytes,
        .next_piece = next_piece,
        .pieces = &source,
    };

    if (bytes == layout->bytes && !remote) {
        plan.piece_count = layout_block_count(layout);
    } else {
        iter_skip(&source.local, offset);
        iter_skip(&source.remote, offset);
        for (struct piece_source counted = source; counted.left; plan.piece_count++)
            next_piece(&counted);
    }
    plan.remote_block_count = remote ? plan.piece_count : 1;
    return request->peer->transport->prepare(conn, &plan);
}

/* NULL stands for a contiguous one. */
static bool remote_layout_suits(const struct remote_layout *remote, const struct rndv_hdr *partner)
{
    if (!remote)
        return !partner->vector_count;
    return remote->bytes == partner->bytes && remote->vector_count == partner->vector_count &&
           memcmp(remote->vectors, rndv_hdr_vectors(partner),
                  remote->vector_count * sizeof(struct vector)) == 0;
}

/* Leaves NULL, and returns false, if memory runs out. */
static bool remote_layout_replace(struct remote_layout **remote, const struct peer *peer,
                                  const struct rndv_hdr *partner)
{
    const struct vector *vectors = rndv_hdr_vectors(partner);
    size_t count = partner->vector_count, bytes;
    struct extent extent;

    free(*remote);
    *remote = NULL;
    if (!count)
        return true;
    if (!vectors_measure(vectors, count, &bytes, &extent) || bytes != partner->bytes)
        protocol_error(peer, "a malformed layout");
    if (!(*remote = heap_allocate(1, sizeof **remote + count * sizeof *vectors)))
        return false;
    (*remote)->bytes = bytes;
    (*remote)->vector_count = count;
    memcpy((*remote)->vectors, vectors, count * sizeof *vectors);
    return true;
}

/* There are stripes only if there is a transfer. */
static void plan(struct request *request)
{
    const struct remote_layout *remote = request->rdma.remote;
    size_t bytes = remote ? min_size(remote->bytes, request->layout.bytes) : request->layout.bytes;

    request->rdma.transfer = rndv_reg_plan(request, request->peer->conn, request->rdma.reg.region,
                                           &request->layout, remote, 0, bytes);
    if (unlikely(request->rdma.rails) && request->rdma.transfer)
        multirail_plan(request, bytes);
}

static inline void unplan(struct request *request)
{
    if (!request->rdma.transfer)
        return;
    if (unlikely(request->rdma.rails))
        multirail_unplan(request);
    request->peer->transport->release(request->rdma.transfer);
    request->rdma.transfer = NULL;
}

void rndv_reg_plan_ahead(struct request *request)
{
    if (request->rdma.reg.region && !request->rdma.transfer)
        plan(request);
}

void rndv_reg_fit(struct request *request, const struct rndv_hdr *partner)
{
    if (!remote_layout_suits(request->rdma.remote, partner)) {
        unplan(request);
        if (!remote_layout_replace(&request->rdma.remote, request->peer, partner))
            return;
    }
    rndv_reg_plan_ahead(request);
}

/* ---- Registrations ---- */

/* For a request that has got its region. */
static inline void attach(struct request *request)
{
    if (unlikely(request->peer->rail_count > 1))
        multirail_register(request);
    if (request->flags & REQUEST_PERSISTENT)
        plan(request);
    channel_close(request);
    if (rndv_suits_early_cts(request) && rndv_reg_has_key(request))
        request->flags |= REQUEST_EARLY_CTS;
}

static void detach(struct request *request)
{
    unplan(request);
    if (unlikely(request->rdma.rails))
        multirail_deregister(request);
    if (request->rdma.remote)
        free(request->rdma.remote);
    request->rdma.remote = NULL;
    channel_close(request);
    request->flags &= (uint16_t)~REQUEST_EARLY_CTS;
    memreg_release(&request->rdma.reg);
}

/* If its whole segment cannot be pinned, a part may yet fit under the lock limit. */
static NOINLINE bool register_part(struct request *request, struct iface *iface)
{
    /* A collective's buffer is used once. Copying that, or one packet, is cheaper than pinning. */
    if (request->coll_op != COLL_OP_NONE ||
        request->layout.bytes <= iface->capabilities.eager_bytes)
        return false;
    if (!(request->rdma.reg.region = rndv_reg_on_rail(request, iface)))
        route_warn_of_copies(iface);
    return request->rdma.reg.region != NULL;
}

bool rndv_reg_acquire(struct request *request)
{
    struct iface *iface = request->peer->iface;
    struct memory_range span = request_span(request);
    struct segment *segment = segment_containing(span.start, span.bytes);
    bool is_dense = span.bytes / PINNED_PER_USED_BYTE_MAX <= request->layout.bytes;

    memset(&request->rdma, 0, sizeof request->rdma);
    if (segment) {
        if (!memreg_use_segment(&request->rdma.reg, segment, segment_region(segment, iface)) &&
            !(is_dense && register_part(request, iface)))
            return false;
        attach(request);
        return true;
    }
    if (!iface->capabilities.registers_private_memory || !regcache_is_usable() || !is_dense)
        return false;
    request->flags |= REQUEST_CACHED | REQUEST_PREPARES;
    regcache_expect(pages_under(request), access_for_cache(request));
    return true;
}

void rndv_reg_borrow(struct request *request, const struct region_set *regions)
{
    memset(&request->rdma, 0, sizeof request->rdma);
    request->rdma.reg.borrowed = regions;
    request->rdma.reg.region = region_set_find(regions, request->peer->iface);
    attach(request);
}

void rndv_reg_borrow_on(struct request *request, const struct region_set *regions,
                        struct conn *conn)
{
    memset(&request->rdma, 0, sizeof request->rdma);
    request->rdma.reg.borrowed = regions;
    request->rdma.reg.region = region_set_find(regions, conn->iface);
    request->rdma.transfer = rndv_reg_plan(request, conn, request->rdma.reg.region,
                                           &request->layout, NULL, 0, request->layout.bytes);
    channel_close(request);
}

void rndv_reg_release(struct request *request)
{
    if (request->rdma.reg.region)
        detach(request);
    else
        regcache_expect_no_more(pages_under(request));
}

struct region *rndv_reg_on_rail(struct request *request, struct iface *iface)
{
    struct memory_range span = request_span(request);

    if (request->rdma.reg.segment)
        return segment_region(request->rdma.reg.segment, iface);
    if (request->rdma.reg.borrowed)
        return region_set_find(request->rdma.reg.borrowed, iface);
    if (request->rdma.reg.cached.entry)
        return regcache_region(request->rdma.reg.cached.entry, iface);
    return iface->transport->register_memory(iface, &span, needed_access(request));
}

/* ---- The cache ---- */

static bool uses_every_page(const struct layout *layout)
{
    return layout_is_contiguous(layout) ||
           (!layout->table &&
            (size_t)labs(layout->vector.stride) < layout->vector.block + (size_t)getpagesize());
}

static void look_up(struct request *request)
{
    struct regcache_params wanted = {
        request->peer->iface,
        pages_under(request),
        access_for_cache(request),
        request->layout.bytes,
        .is_persistent = request->rdma.cache_lookups == 1, /* the second start shows that */
        .uses_every_page = uses_every_page(&request->layout),
    };

    if (request->rdma.cache_lookups < 2)
        request->rdma.cache_lookups++;
    if ((request->rdma.reg.region = regcache_acquire(&request->rdma.reg.cached, &wanted)))
        attach(request);
}

static bool is_busy(const struct regcache_user *user)
{
    return container_of(user, struct request, rdma.reg.cached)->state != REQUEST_IDLE;
}

static void revoke_user(struct regcache_user *user)
{
    struct request *request = container_of(user, struct request, rdma.reg.cached);

    detach(request);
    request->rdma.cache_lookups = 2;
}

void rndv_reg_validate(void)
{
    is_cache_valid = regcache_validate();
}

void rndv_reg_refresh(struct request *request)
{
    assert(request->flags & REQUEST_CACHED && request->state == REQUEST_IDLE);
    if (request->rdma.reg.cached.entry)
        (is_cache_valid ? regcache_touch : revoke_user)(&request->rdma.reg.cached);
    else if (is_cache_valid && regcache_is_usable())
        look_up(request);
}

/* Thousands of ranks would say the same. */
static void warn_of_no_monitor(const char *cause)
{
    static const char text[] = "messages in private memory are copied, which is slower";

    if (job.rank == 0)
        log_warning("%s: %s. QMP_REGISTRATION_CACHE=0 accepts that quietly", text, cause);
    else
        log_detail(1, "%s: %s", text, cause);
}

void rndv_reg_open(void)
{
    static const struct regcache_hooks callbacks = {is_busy, revoke_user, lock_end_bypass,
                                                    route_warn_of_copies, warn_of_no_monitor};
    bool pins = false;

    for (size_t i = 0; i < job.iface_count; i++)
        pins |=
            job.ifaces[i]->capabilities.registers_private_memory && !job.ifaces[i]->transport->map;
    regcache_open(&callbacks, pins ? (size_t)job.settings.registration_cache : 0);
}
