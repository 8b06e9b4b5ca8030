/*
 * A buffer in a segment shares that segment's registration from its declaration on. One in private
 * memory goes through the registration cache, which has to be asked again at every start, since the
 * pages may have been replaced. While it has no registration, its data goes in fragments.
 */
#include "job/lock.h"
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
    bool has_key = layout_is_contiguous(&request->layout);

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

/* The blocks of a layout that lie within one part of its bytes. */
struct sge_source {
    struct iter iter;
    size_t left;
};

static char *next_sge(void *sges, size_t *bytes)
{
    struct sge_source *source = sges;
    char *start = iter_next_block(&source->iter, bytes);

    *bytes = min_size(*bytes, source->left);
    source->left -= *bytes;
    return start;
}

struct transfer *rndv_reg_plan(struct request *request, struct conn *conn,
                               const struct region *region, const struct layout *layout,
                               size_t offset, size_t bytes)
{
    struct sge_source source = {iter_begin(layout), bytes};
    struct transfer_plan plan = {
        .region = region,
        .direction = request->is_send ? DIRECTION_PUT : DIRECTION_GET,
        .owner = request,
        .bytes = bytes,
        .next_sge = next_sge,
        .sges = &source,
    };

    if (bytes == layout->bytes) {
        plan.sge_count = layout_block_count(layout);
    } else {
        iter_skip(&source.iter, offset);
        for (struct sge_source counted = source; counted.left; plan.sge_count++)
            next_sge(&counted, &bytes);
    }
    return request->peer->transport->prepare(conn, &plan);
}

/* For a request that has got its region. */
static inline void attach(struct request *request)
{
    const struct layout *layout = &request->layout;

    request->rdma.transfer = rndv_reg_plan(request, request->peer->conn, request->rdma.reg.region,
                                           layout, 0, layout->bytes);
    if (unlikely(request->peer->rail_count > 1))
        multirail_prepare(request);
    if (layout_is_contiguous(layout) && rndv_suits_early_cts(request))
        request->flags |= REQUEST_EARLY_CTS;
}

static void detach(struct request *request)
{
    if (unlikely(request->rdma.rails))
        multirail_release(request);
    if (request->rdma.transfer)
        request->peer->transport->release(request->rdma.transfer);
    request->rdma.transfer = NULL;
    request->flags &= (uint8_t)~REQUEST_EARLY_CTS;
    memreg_release(&request->rdma.reg);
}

/* If its whole segment cannot be pinned, a part may yet fit under the lock limit. */
static NOINLINE bool register_part(struct request *request, struct iface *iface)
{
    /* A collective's buffer is used once, and copying it is cheaper than pinning it. */
    if (request->coll_op != COLL_OP_NONE)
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
