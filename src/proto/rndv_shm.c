/*
 * Rendezvous by mapping: a rank maps the buffer of its peer on the same host, and copies once, from
 * layout to layout. If neither buffer is in shared memory, the kernel may copy; see rndv_cma.c.
 *
 * Send:     MATCHED -> [TRANSFERRING, by a progress thread] -> PUT_FIN -> IDLE
 * Receive:  MATCHED -> [TRANSFERRING, by a progress thread or the kernel] -> FIN -> IDLE
 */
#include "proto/rndv_shm.h"

#include "base/clock.h"
#include "base/counters.h"
#include "proto/copy_queue.h"
#include "proto/rndv.h"

/* ---- Which side copies ---- */

/*
 * Cores that share a cache move a message fastest by a get. If they do not, every line that the get
 * has read must later be taken back from the reader, and a put with non-temporal stores takes a
 * third of the time. So a rank times its own gets from a peer and its own puts to it, and asks for
 * what was faster. Where messages go only one way it has no puts to time, and so keeps the get,
 * which needs no call by the sender.
 */
#define PUT_CLASS_BYTES_MIN (4 * KIB)

/* For the CTS, which a get does without. */
#define PUT_OVERHEAD_NS 100

enum { GETS_PER_TIMING = 8, SENDS_OF_A_HALO = 16 };

/* One for each power of two, if the peer takes an early CTS. For a request in shared memory. */
static struct put_class *put_class_of(const struct request *request)
{
    size_t bytes = request->layout.bytes, put_bytes = peer_capabilities(request->peer)->put_bytes;

    if (bytes < PUT_CLASS_BYTES_MIN || bytes >= PUT_CLASS_BYTES_MIN << PUT_SIZE_CLASSES ||
        bytes >= put_bytes || put_bytes == SIZE_MAX || request->coll_op != COLL_OP_NONE ||
        !layout_is_contiguous(&request->layout))
        return NULL;
    return &request->peer->put_classes[floor_log2(bytes / PUT_CLASS_BYTES_MIN)];
}

/* The put needs a margin, since it also sends the reader to memory. */
static bool is_put_faster(const struct put_class *class)
{
    return class->put_cost && 5 * class->put_cost < 4 * class->get_cost;
}

static void start_send(struct request *send)
{
    struct put_class *class = send->shm.class;

    if (class) {
        class->has_sends = true;
        class->sends_since_put++;
    }
    rndv_start_send(send);
}

static void start_recv(struct request *recv)
{
    struct put_class *class = recv->shm.class;

    if (class && class->has_sends) {
        recv->flags &= (uint16_t)~REQUEST_EARLY_CTS;
        if (is_put_faster(class) != copy_is_trial(&class->receives))
            recv->flags |= REQUEST_EARLY_CTS;
    }
    rndv_start_recv(recv);
}

static void get_and_time(struct request *recv, const char *from, size_t bytes)
{
    struct put_class *class = recv->shm.class;
    char *to = layout_start(&recv->layout);

    if (is_put_faster(class)) {
        /* A trial must not pay for the puts, which have taken the buffer out of the cache. */
        memset(to, 0, bytes);
    } else if (class->gets++ % GETS_PER_TIMING) {
        memcpy(to, from, bytes);
        return;
    }
    uint64_t start = clock_now();

    memcpy(to, from, bytes);
    copy_cost_update(&class->get_cost, clock_now() - start, bytes);
}

static void put_and_time(struct request *send, char *to)
{
    struct put_class *class = send->shm.class;
    struct strided_copy copy = {to, 0, layout_start(&send->layout), 0, send->layout.bytes, 1};

    /* Nor must this trial pay for the gets, whose lines the first put has to write back. */
    if (class->sends_since_put > SENDS_OF_A_HALO)
        copy_blocks(&copy, COPY_NT);
    class->sends_since_put = 0;
    uint64_t start = clock_now();

    copy_blocks(&copy, COPY_NT);
    copy_cost_update(&class->put_cost, clock_now() - start + PUT_OVERHEAD_NS, copy.bytes);
}

/* ---- The protocol ---- */

static void register_buffer(struct request *request)
{
    struct iface *iface = request->peer->iface;
    struct memory_range span = request_span(request);
    struct segment *segment = segment_containing(span.start, span.bytes);
    struct memreg *reg = &request->shm.reg;

    if (segment && memreg_use_segment(reg, segment, segment_region(segment, iface)))
        return;
    /* A transport that maps pins nothing, so its regions cannot go stale. */
    if (iface->capabilities.registers_private_memory)
        reg->region = iface->transport->register_memory(
            iface, &span,
            request->is_send ? ACCESS_REMOTE_READ : ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITE);
}

static bool init(struct request *request)
{
    if (!request->peer->maps)
        return false;
    request->shm.reg = (struct memreg){0};
    request->shm.class = NULL;
    if (layout_vector_count(&request->layout) <= RNDV_VECTORS_MAX)
        register_buffer(request);
    if (request->shm.reg.region) {
        if (rndv_suits_early_cts(request))
            request->flags |= REQUEST_EARLY_CTS;
        request->shm.class = put_class_of(request);
    } else if (request->is_send &&
               request->layout.bytes <= peer_capabilities(request->peer)->packet_payload) {
        return false;
    }
    request->flags |= REQUEST_COPIES;
    return true;
}

static void release(struct request *request)
{
    memreg_release(&request->shm.reg);
}

static NOINLINE bool add_any_hdr(struct request *request, enum frame_type type)
{
    const struct layout *layout = &request->layout;
    const struct region *region = request->shm.reg.region;

    if (region) {
        struct rndv_hdr hdr = rndv_hdr_for(region, layout->base);

        hdr.vector_count = (uint8_t)layout_vector_count(layout);
        char *vectors = rndv_hdr_add(request, type, hdr, region->key);

        return vectors &&
               memcpy(vectors, layout_vectors(layout), hdr.vector_count * sizeof(struct vector));
    }
    if (!request->is_send || !peer_capabilities(request->peer)->reads_private_memory ||
        !layout_is_contiguous(layout))
        return rndv_frag_add_hdr(request, type);
    struct rndv_hdr hdr = {.offset = (uintptr_t)layout_start(layout), .key_type = KEY_ADDRESS};

    return rndv_hdr_add(request, type, hdr, NULL) != NULL;
}

static bool add_hdr(struct request *request, enum frame_type type)
{
    const struct region *region = request->shm.reg.region;

    if (!region || !layout_is_contiguous(&request->layout))
        return add_any_hdr(request, type);
    return rndv_hdr_add(request, type, rndv_hdr_for(region, layout_start(&request->layout)),
                        region->key) != NULL;
}

static inline bool lies_within(const struct rndv_hdr *hdr, size_t region_bytes)
{
    struct extent extent = {0, (ptrdiff_t)hdr->bytes};
    size_t bytes = hdr->bytes;

    if (hdr->vector_count &&
        !vectors_measure(rndv_hdr_vectors(hdr), hdr->vector_count, &bytes, &extent))
        return false;
    uint64_t low = hdr->offset + (uint64_t)extent.low;

    return bytes == hdr->bytes && low <= region_bytes &&
           (size_t)(extent.high - extent.low) <= region_bytes - low;
}

static NOINLINE bool map_anew(struct peer *peer, const struct rndv_hdr *hdr)
{
    size_t key_bytes = rndv_hdr_key_bytes(hdr);

    peer->last_mapped.start =
        peer->transport->map(peer->conn, hdr + 1, key_bytes, &peer->last_mapped.bytes);
    peer->last_mapped.has_key =
        peer->last_mapped.start && key_bytes == sizeof peer->last_mapped.key;
    if (peer->last_mapped.has_key)
        memcpy(peer->last_mapped.key, hdr + 1, sizeof peer->last_mapped.key);
    if (!peer->last_mapped.start)
        peer_note_copies(peer);
    return peer->last_mapped.start != NULL;
}

/* The header's region, until the next call for this peer; NULL if it cannot be mapped. */
static ALWAYS_INLINE char *rndv_shm_map(struct peer *peer, const struct rndv_hdr *hdr)
{
    if (hdr->key_type != KEY_REGION)
        return NULL;
    bool is_last = peer->last_mapped.has_key &&
                   rndv_hdr_key_bytes(hdr) == sizeof peer->last_mapped.key &&
                   memcmp(hdr + 1, peer->last_mapped.key, sizeof peer->last_mapped.key) == 0;

    if (unlikely(!is_last) && !map_anew(peer, hdr))
        return NULL;
    if (unlikely(!lies_within(hdr, peer->last_mapped.bytes)))
        protocol_error(peer, "the description of a buffer that lies outside its region");
    return peer->last_mapped.start;
}

static struct iter iter_of(const struct rndv_hdr *hdr, char *region, struct vector *whole)
{
    *whole = (struct vector){0, hdr->bytes, 1, 0};
    return (struct iter){address_at(region, (ptrdiff_t)hdr->offset),
                         hdr->vector_count ? rndv_hdr_vectors(hdr) : whole};
}

static NOINLINE void copy_layouts(struct request *request, const struct rndv_hdr *hdr, char *region,
                                  size_t bytes)
{
    struct vector whole;
    struct iter theirs = iter_of(hdr, region, &whole), ours = iter_begin(&request->layout);
    struct copy copy = {ours, theirs, bytes, COPY_PLAIN};

    assert(request->state == REQUEST_MATCHED &&
           bytes <= min_size(hdr->bytes, request->layout.bytes));
    if (request->is_send)
        copy = (struct copy){theirs, ours, bytes,
                             bytes >= peer_capabilities(request->peer)->put_bytes ? COPY_NT
                                                                                  : COPY_PLAIN};
    if (copy_queue_wants(bytes) &&
        copy_queue_submit(request, &copy, region, max_size(hdr->vector_count, 1)))
        return;
    if (copy.style == COPY_NT)
        tuned_copy(&request->peer->put_tuner, &copy.to, &copy.from, bytes, true);
    else
        iter_copy(&copy.to, &copy.from, bytes, COPY_PLAIN);
    (request->is_send ? rndv_send_put_fin : rndv_send_fin)(request);
}

/*
 * A long message is left to its sender. If the later rank of a pair copied its own receives and
 * also answered the other's early CTS, the other's core would have nothing to do.
 */
static void on_rts(struct request *recv, const struct rndv_hdr *rts)
{
    size_t bytes = rts->bytes;
    struct put_class *class = recv->shm.class;
    bool prefers_put = recv->flags & REQUEST_EARLY_CTS &&
                       (class || bytes >= peer_capabilities(recv->peer)->put_bytes);
    char *region = prefers_put ? NULL : rndv_shm_map(recv->peer, rts);

    assert(recv->state == REQUEST_MATCHED && bytes <= recv->layout.bytes);
    if (!region) {
        if (recv->shm.reg.region || !rndv_cma_get(recv, rts))
            rndv_send_cts(recv);
        return;
    }
    counter_add(COUNTER_MAPPED_BYTES, bytes);
    if (rts->vector_count || copy_queue_wants(bytes)) {
        copy_layouts(recv, rts, region, bytes);
        return;
    }
    const char *from = address_at(region, (ptrdiff_t)rts->offset);

    if (class && class->has_sends && bytes >= PUT_CLASS_BYTES_MIN)
        get_and_time(recv, from, bytes);
    else
        layout_unpack(&recv->layout, from, bytes);
    rndv_send_fin(recv);
}

static void on_cts(struct request *send, const struct rndv_hdr *cts)
{
    char *region = rndv_shm_map(send->peer, cts);

    if (!region) {
        rndv_frag_on_cts(send, cts);
        return;
    }
    counter_add(COUNTER_MAPPED_BYTES, send->layout.bytes);
    /* An eager send without credits comes here too, and has none of this protocol's state. */
    if (send->proto != &rndv_shm_proto || !send->shm.class || cts->vector_count ||
        copy_queue_wants(send->layout.bytes)) {
        copy_layouts(send, cts, region, send->layout.bytes);
        return;
    }
    put_and_time(send, address_at(region, (ptrdiff_t)cts->offset));
    rndv_send_put_fin(send);
}

const struct proto rndv_shm_proto = {
    init, release, .start_send = start_send, start_recv, add_hdr, on_rts, on_cts,
};
