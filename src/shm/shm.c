#include "base/bytes.h"
#include "base/counters.h"
#include "base/heap.h"
#include "base/slab.h"
#include "shm/map_cache.h"
#include "shm/namespace.h"
#include "shm/rx_fifos.h"
#include "shm/wakeup.h"
#include "sys/seccomp.h"
#include "transport.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define PACKET_PAYLOAD (32 * KIB)
#define EAGER_BYTES ((size_t)512)

_Static_assert((int)MAPPINGS_KEPT_MAX < MAPPINGS_PER_PEER, "one mapping can always be evicted");

/* A poll checks the rings that have been used last, and a few of the others in turn. */
enum { RECENT_SOURCES_MAX = 24, RARE_SOURCES_PER_POLL = 8 };

struct shm_address {
    struct shm_namespace namespace;
    struct rx_fifos_address fifos;
    int32_t pid;
    int32_t wakeup; /* a descriptor of that process plus 1, or 0, which takes no room */
};

struct shm_conn {
    struct conn base;
    struct ring_writer writer;
    struct remote_wakeup wakeup;
    int pid;
    struct shm_conn *next;
    struct map_cache mappings;
};

struct source {
    struct ring_reader reader;
    int rank;
};

struct shm_iface {
    struct iface base;
    struct source *sources; /* one for each ring that is in use; recent ones first */
    size_t source_count;
    size_t first_source; /* where the next poll starts, among the recent ones */
    size_t next_rare, next_victim;
    bool is_armed;  /* the next poll must check every ring, as it may be the last */
    bool must_poll; /* some writer cannot wake us */
    struct rx_fifos fifos;
    struct shm_address address;
    struct shm_conn *conns;
    struct slab regions;
    int rank;
};

struct shm_region {
    struct region base;
    struct map_key key;
};

static struct shm_iface *shm_of(struct iface *iface)
{
    return container_of(iface, struct shm_iface, base);
}

static struct shm_conn *conn_of(struct conn *conn)
{
    return container_of(conn, struct shm_conn, base);
}

static struct iface *shm_open_iface(const struct iface_params *params, struct errmsg *err)
{
    struct shm_iface *shm = heap_allocate(1, sizeof *shm);

    if (!shm) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    if (!shm_namespace_get(&shm->address.namespace, err) ||
        !rx_fifos_create(&shm->fifos, params->nearby_ranks - 1, err)) {
        free(shm);
        return NULL;
    }
    shm->address.fifos = shm->fifos.address;
    shm->address.pid = getpid();
    shm->base.descriptor = params->may_sleep ? wakeup_create() : -1;
    shm->address.wakeup = shm->base.descriptor + 1;
    shm->base.transport = &shm_transport;
    shm->base.capabilities = (struct capabilities){
        .packet_payload = PACKET_PAYLOAD,
        .short_packet = EAGER_BYTES + PACKET_OVERHEAD,
        .eager_bytes = EAGER_BYTES,
        .put_bytes = 256 * KIB,
        .reads_private_memory =
            params->settings->single_copy != 0 && seccomp_spares(SYS_process_vm_readv),
    };
    strcpy(shm->base.device, "shared memory");
    shm->base.address = &shm->address;
    shm->base.address_bytes = sizeof shm->address;
    shm->regions = (struct slab)SLAB_OF(struct shm_region);
    shm->rank = params->rank;
    return &shm->base;
}

static void shm_disconnect(struct iface *iface)
{
    struct shm_iface *shm = shm_of(iface);

    while (shm->conns) {
        struct shm_conn *conn = shm->conns;

        shm->conns = conn->next;
        map_cache_clear(&conn->mappings);
        wakeup_close(conn->wakeup.opened);
        rx_fifos_unmap_ring(conn->writer.ring);
        free(conn);
    }
    while (shm->source_count)
        rx_fifos_unmap_ring(shm->sources[--shm->source_count].reader.ring);
}

static void shm_close(struct iface *iface)
{
    struct shm_iface *shm = shm_of(iface);

    wakeup_close(shm->base.descriptor);
    rx_fifos_destroy(&shm->fifos);
    slab_destroy(&shm->regions);
    free(shm->sources);
    free(shm);
}

static bool shm_reaches(struct iface *iface, const void *address)
{
    struct shm_address peer;

    memcpy(&peer, address, sizeof peer);
    return shm_namespaces_match(&shm_of(iface)->address.namespace, &peer.namespace, &iface->err) &&
           (!shared_pages_are_another_users(peer.fifos.id) ||
            errmsg_set(&iface->err, "the ranks belong to different users"));
}

static struct conn *shm_connect(struct iface *iface, int rank, const void *address)
{
    struct shm_iface *shm = shm_of(iface);
    struct shm_conn *conn = heap_allocate(1, sizeof *conn);
    struct shm_address peer;

    if (!conn) {
        errmsg_set(&iface->err, "out of memory");
        return NULL;
    }
    memcpy(&peer, address, sizeof peer);
    conn->writer.ring = rx_fifos_claim_ring(&peer.fifos, shm->rank, &iface->err);
    if (!conn->writer.ring) {
        free(conn);
        return NULL;
    }
    conn->base = (struct conn){iface, rank};
    conn->pid = peer.pid;
    conn->wakeup = (struct remote_wakeup){conn->pid, peer.wakeup - 1, -1};
    conn->next = shm->conns;
    shm->conns = conn;
    counter_add(COUNTER_CONNECTIONS, 1);
    return &conn->base;
}

static void *shm_reserve(struct conn *conn, size_t bytes, size_t *room)
{
    void *packet = ring_reserve(&conn_of(conn)->writer, bytes, room);

    if (likely(packet))
        *room = min_size(*room, PACKET_PAYLOAD + PACKET_OVERHEAD);
    return packet;
}

static inline void wake_reader(struct shm_conn *conn)
{
    if (conn->wakeup.descriptor >= 0)
        wakeup_if_asleep(&conn->wakeup, conn->writer.ring);
}

static void shm_commit(struct conn *base, size_t bytes)
{
    ring_commit(&conn_of(base)->writer, bytes);
    wake_reader(conn_of(base));
}

static enum send_status shm_send_short(struct conn *base, struct packet_head head, const void *body,
                                       size_t bytes)
{
    struct shm_conn *conn = conn_of(base);
    char *packet = ring_reserve_exactly(&conn->writer, sizeof head + bytes);

    if (unlikely(!packet))
        return SEND_AGAIN;
    ((uint64_t *)(void *)packet)[0] = head.words[0];
    ((uint64_t *)(void *)packet)[1] = head.words[1];
    copy_bytes(packet + sizeof head, body, bytes);
    ring_commit_exactly(&conn->writer, sizeof head + bytes);
    wake_reader(conn);
    return SEND_DONE;
}

static COLD bool add_source(struct shm_iface *shm, int rank)
{
    struct source *sources = heap_make_room(shm->sources, shm->source_count, sizeof *sources);

    shm->base.err_rank = rank;
    if (!sources)
        return errmsg_set(&shm->base.err, "out of memory");
    shm->sources = sources;
    struct ring *ring = rx_fifos_map_ring(&shm->fifos, shm->source_count, &shm->base.err);

    if (ring)
        sources[shm->source_count++] = (struct source){{.ring = ring}, rank};
    return ring != NULL;
}

/* A packet is read frame by frame, which would otherwise meet its cache misses one at a time. */
static void prefetch_packet(const char *packet, size_t bytes)
{
    size_t end = bytes <= RING_SHORT_MAX ? 0 : min_size(bytes, RING_PREFETCH_MAX);

    for (size_t offset = 0; offset < end; offset += CACHE_LINE)
        __builtin_prefetch(packet + offset);
}

/* Takes one packet: looking for a second would put another cache miss before the first is read. */
static bool poll_source(struct source *source, struct event *event)
{
    size_t bytes;

    ring_release(&source->reader);
    const char *packet = ring_take(&source->reader, &bytes);

    if (!packet)
        return false;
    prefetch_packet(packet, bytes);
    *event = (struct event){EVENT_PACKET, source->rank, .packet = {packet, bytes}};
    return true;
}

/* Comes after the recent ones, since polling a source twice would release its packet. */
static NOINLINE int poll_rare_sources(struct shm_iface *shm, struct event events[], int count)
{
    size_t total = shm->source_count - RECENT_SOURCES_MAX;
    size_t left = shm->is_armed ? total : min_size(total, RARE_SOURCES_PER_POLL);

    for (; left && count < EVENTS_PER_POLL; left--) {
        struct source *rare = &shm->sources[RECENT_SOURCES_MAX + shm->next_rare++ % total];

        if (!poll_source(rare, &events[count]))
            continue;
        struct source *victim = &shm->sources[shm->next_victim++ % RECENT_SOURCES_MAX];
        struct source promoted = *rare;

        *rare = *victim;
        *victim = promoted;
        count++;
    }
    shm->is_armed = false;
    return count;
}

static int shm_poll(struct iface *iface, struct event events[EVENTS_PER_POLL])
{
    struct shm_iface *shm = shm_of(iface);
    int new_writer = rx_fifos_writer(&shm->fifos, shm->source_count);
    size_t next = shm->first_source;
    int count = 0;

    if (unlikely(new_writer >= 0) && !add_source(shm, new_writer))
        return -1;
    size_t recent = min_size(shm->source_count, RECENT_SOURCES_MAX);

    /* The last event is kept for the rare ones, so that they cannot starve. */
    for (size_t left = recent; left && count < EVENTS_PER_POLL - 1; left--) {
        count += poll_source(&shm->sources[next], &events[count]);
        if (++next == recent)
            next = 0;
    }
    shm->first_source = next;
    return likely(recent == shm->source_count) ? count : poll_rare_sources(shm, events, count);
}

static void shm_arm(struct iface *iface)
{
    struct shm_iface *shm = shm_of(iface);

    atomic_store_explicit(&shm->fifos.control->reader_sleeps, 1, memory_order_relaxed);
    wakeup_drain(iface->descriptor);
    shm->is_armed = true;
    for (size_t i = 0; i < shm->source_count; i++)
        shm->must_poll |= !wakeup_arm(shm->sources[i].reader.ring);
}

/* A poll adds only one new writer, so another may be waiting. */
static bool shm_is_quiet(struct iface *iface)
{
    const struct shm_iface *shm = shm_of(iface);

    return !shm->must_poll && rx_fifos_writer(&shm->fifos, shm->source_count) < 0;
}

static struct region *shm_register(struct iface *iface, const struct memory_range *range,
                                   UNUSED unsigned access)
{
    struct shm_region *region = range->file < 0 ? NULL : slab_take(&shm_of(iface)->regions);

    if (!region) {
        errmsg_set(&iface->err, "the memory is private, so no peer could map it");
        return NULL;
    }
    region->base = (struct region){iface, range->start, &region->key, sizeof region->key};
    region->key = (struct map_key){
        .id = range->file,
        .first = (uint32_t)(range->file_offset / MAPPING_UNIT),
        .length = (uint32_t)(range->bytes / MAPPING_UNIT),
    };
    return &region->base;
}

static void shm_deregister(struct region *region)
{
    slab_give(&shm_of(region->iface)->regions, container_of(region, struct shm_region, base));
}

static char *shm_map(struct conn *conn, const void *key, size_t key_bytes, size_t *region_bytes)
{
    struct map_key range;

    if (unlikely(key_bytes != sizeof range)) {
        errmsg_set(&conn->iface->err, "the peer sent a key of %zu bytes", key_bytes);
        return NULL;
    }
    memcpy(&range, key, sizeof range);
    char *start = map_cache_get(&conn_of(conn)->mappings, &range);

    if (unlikely(!start))
        errmsg_set(&conn->iface->err, "cannot map the peer's memory: %s", strerror(errno));
    *region_bytes = range.length * MAPPING_UNIT;
    return start;
}

static void shm_keep_mapped(struct conn *conn, const char *region, bool keep)
{
    map_cache_keep(&conn_of(conn)->mappings, region, keep);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes there
static bool shm_read(struct conn *conn, char *to, uint64_t from, size_t bytes)
{
    struct iovec ours = {to, bytes}, theirs = {(void *)(uintptr_t)from, bytes};
    ssize_t copied = process_vm_readv(conn_of(conn)->pid, &ours, 1, &theirs, 1, 0);

    return (size_t)copied == bytes ||
           errmsg_set(&conn->iface->err, "process_vm_readv has failed: %s",
                      strerror(copied < 0 ? errno : EFAULT));
}

const struct transport shm_transport = {
    .name = "shm",
    .open = shm_open_iface,
    .disconnect = shm_disconnect,
    .close = shm_close,
    .reaches = shm_reaches,
    .connect = shm_connect,
    .reserve = shm_reserve,
    .commit = shm_commit,
    .send_short = shm_send_short,
    .poll = shm_poll,
    .arm = shm_arm,
    .is_quiet = shm_is_quiet,
    .register_memory = shm_register,
    .deregister_memory = shm_deregister,
    .map = shm_map,
    .keep_mapped = shm_keep_mapped,
    .read = shm_read,
};
