#include "proto/rndv_rdma.h"

#include "job/job.h"
#include "job/lock.h"
#include "mem/segment.h"
#include "proto/multirail.h"
#include "wireup/route.h"

#include <stdlib.h>
#include <unistd.h>

/* Pinning a sparse layout's gaps costs more than packing it. */
enum { PINNED_PER_USED_BYTE_MAX = 8 };

static bool is_worth_gathering(const struct message *message)
{
    const struct layout *layout = &message->layout;

    return layout_is_contiguous(layout) || layout->bytes / layout_block_count(layout) >=
                                               peer_capabilities(message->peer)->gather_bytes;
}

/* An adapter gathers and scatters only on its own side, so a remote target is contiguous. */
static bool can_be_announced(const struct message *message)
{
    if (message->peer->maps)
        return layout_vector_count(&message->layout) <= ANNOUNCED_RUNS_MAX;
    return layout_is_contiguous(&message->layout);
}

static unsigned needed_access(const struct message *message)
{
    bool is_target = can_be_announced(message);

    if (message->is_send)
        return is_target ? ACCESS_REMOTE_READ : 0;
    return ACCESS_LOCAL_WRITE | (is_target ? ACCESS_REMOTE_WRITE : 0);
}

static bool is_dense(const struct message *message, struct memory_range span)
{
    return span.bytes / PINNED_PER_USED_BYTE_MAX <= message->layout.bytes;
}

/* If its whole segment cannot be pinned, a part may yet fit under the lock limit. */
static NOINLINE struct region *register_part(struct message *message, struct memory_range range)
{
    struct iface *iface = message->peer->conn->iface;

    /* A collective's buffer is used once, and copying it is cheaper than pinning it. */
    if (message->tag != TAG_PROGRAM || !is_dense(message, range))
        return NULL;
    struct region *region =
        iface->transport->register_memory(iface, &range, needed_access(message));

    if (!region)
        route_warn_of_copies(iface);
    return region;
}

static struct memory_range span_of(const struct layout *layout)
{
    struct extent extent = layout_extent(layout);

    return (struct memory_range){address_at(layout->base, extent.low),
                                 (size_t)(extent.high - extent.low), .kind = MEMORY_HOST,
                                 .file = -1};
}

static struct interval pages_under(struct memory_range span)
{
    size_t page = (size_t)getpagesize();

    return (struct interval){(uintptr_t)span.start & ~(page - 1),
                             align_up((uintptr_t)span.start + span.bytes, page)};
}

static bool uses_every_page(const struct layout *layout)
{
    return layout_is_contiguous(layout) ||
           (!layout->table &&
            (size_t)labs(layout->vector.stride) < layout->vector.block + (size_t)getpagesize());
}

/* Where a read-only registration pins the zero page, a later write would leave it behind. */
static unsigned access_for_cache(const struct message *message)
{
    return needed_access(message) | ACCESS_LOCAL_WRITE;
}

/* A transport that maps pins nothing, so its regions cannot go stale. */
static NOINLINE struct region *expose_private(struct message *message, struct memory_range span)
{
    struct iface *iface = message->peer->conn->iface;

    if (message->peer->maps)
        return iface->transport->register_memory(iface, &span, needed_access(message));
    if (regcache_is_usable() && is_dense(message, span)) {
        message->exposure.cache_use = CACHE_BEFORE_FIRST_START;
        regcache_expect(pages_under(span), access_for_cache(message));
    }
    return NULL;
}

static bool find_region(struct message *message)
{
    struct iface *iface = message->peer->conn->iface;
    struct exposure *exposure = &message->exposure;
    struct memory_range span = span_of(&message->layout);
    struct segment *segment = segment_containing(span.start, span.bytes);

    if (segment && likely(exposure->region = segment_region(segment, iface))) {
        segment_hold(segment);
        exposure->segment = segment;
    } else if (segment && !message->peer->maps) {
        exposure->region = register_part(message, span);
    } else if (iface->capabilities.registers_private_memory) {
        exposure->region = expose_private(message, span);
    }
    return exposure->region != NULL;
}

static char *next_sge(void *cursor, size_t *bytes)
{
    return iter_next_block(cursor, bytes);
}

struct transfer *expose_transfer(struct message *message, const struct region *region,
                                 const struct layout *layout)
{
    struct iter cursor = iter_begin(layout);
    struct transfer_plan plan = {
        .region = region,
        .direction = message->is_send ? DIRECTION_PUT : DIRECTION_GET,
        .owner = message,
        .bytes = layout->bytes,
        .sge_count = layout_block_count(layout),
        .next_sge = next_sge,
        .sges = &cursor,
    };

    return message->peer->transport->prepare(message->peer->conn, &plan);
}

/* For a message that has got its region. */
static inline void prepare(struct message *message)
{
    message->exposure.is_announced = can_be_announced(message);
    if (message->peer->maps)
        return;
    message->exposure.transfer =
        expose_transfer(message, message->exposure.region, &message->layout);
    if (unlikely(message->peer->rail_count > 1))
        stripes_prepare(message);
}

void expose(struct message *message)
{
    if (message->peer->transport->register_memory &&
        (message->peer->maps ? can_be_announced(message) : is_worth_gathering(message)) &&
        find_region(message))
        prepare(message);
}

struct region *expose_also_on(struct message *message, struct iface *iface)
{
    struct memory_range range = span_of(&message->layout);

    if (message->exposure.segment)
        return segment_region(message->exposure.segment, iface);
    if (message->exposure.cached.entry)
        return regcache_region(message->exposure.cached.entry, iface);
    return iface->transport->register_memory(iface, &range, needed_access(message));
}

void exposure_release(struct exposure *exposure, const struct transport *transport)
{
    if (exposure->transfer)
        transport->release(exposure->transfer);
    if (exposure->segment)
        segment_drop(exposure->segment);
    else if (exposure->cached.entry)
        regcache_release(&exposure->cached);
    else
        transport->deregister_memory(exposure->region);
}

void unexpose(struct message *message)
{
    if (!message->exposure.region) {
        regcache_expect_no_more(pages_under(span_of(&message->layout)));
        return;
    }
    if (unlikely(message->exposure.stripes))
        stripes_release(message);
    exposure_release(&message->exposure, message->peer->transport);
}

/* ---- Private memory ---- */

static struct message *message_of_user(const struct regcache_user *user)
{
    return container_of(user, struct message, exposure.cached);
}

static bool is_busy(const struct regcache_user *user)
{
    return message_of_user(user)->state != MESSAGE_IDLE;
}

static void withdraw(struct regcache_user *user)
{
    struct message *message = message_of_user(user);

    unexpose(message);
    message->exposure = (struct exposure){.cache_use = CACHE_LATER};
    message_plan_invitation(message);
}

static void consult_cache(struct message *message)
{
    struct exposure *exposure = &message->exposure;
    struct regcache_params request = {
        message->peer->conn->iface,
        pages_under(span_of(&message->layout)),
        access_for_cache(message),
        message->layout.bytes,
        .is_persistent = exposure->cache_use == CACHE_BEFORE_SECOND_START,
        .uses_every_page = uses_every_page(&message->layout),
    };

    if (exposure->cache_use != CACHE_LATER)
        exposure->cache_use++;
    if (!(exposure->region = regcache_acquire(&exposure->cached, &request)))
        return;
    prepare(message);
    message_plan_invitation(message);
}

void expose_anew(struct message *message, bool is_valid)
{
    struct exposure *exposure = &message->exposure;

    if (exposure->cached.entry)
        (is_valid ? regcache_touch : withdraw)(&exposure->cached);
    else if (exposure->cache_use && is_valid && regcache_is_usable())
        consult_cache(message);
}

void expose_at_start(struct message *first)
{
    bool is_valid = regcache_validate();

    for (struct message *message = first; message; message = message->next_part)
        expose_anew(message, is_valid);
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

void exposures_open(void)
{
    static const struct regcache_hooks hooks = {is_busy, withdraw, lock_end_bypass,
                                                route_warn_of_copies, warn_of_no_monitor};
    bool pins = false;

    for (size_t i = 0; i < job.iface_count; i++)
        pins |=
            job.ifaces[i]->capabilities.registers_private_memory && !job.ifaces[i]->transport->map;
    regcache_open(&hooks, pins ? (size_t)job.settings.registration_cache : 0);
}
