#include "proto/rndv_hdr.h"

#include "accel/gpu_request.h"
#include "base/counters.h"
#include "job/job.h"
#include "proto/copy_queue.h"
#include "proto/multirail.h"

/* Returns the place for the keys, or NULL. */
static ALWAYS_INLINE char *begin(struct message *message, enum frame_type type,
                                 struct announcement_head head, size_t trailer_bytes)
{
    size_t length = sizeof head + (size_t)head.key_count * head.key_words * 8 +
                    head.run_count * sizeof(struct vector);
    char *body =
        peer_add_frame(message->peer, (struct frame){(uint8_t)type, message->tag,
                                                     (uint16_t)(length + trailer_bytes),
                                                     message->ticket.number, message->lane->id});

    if (unlikely(!body))
        return NULL;
    struct announcement_head *place = (void *)body;

    *place = head;
    place->bytes = message->layout.bytes;
    place->token = slab_index(message);
    if (trailer_bytes)
        memcpy(body + length, type == FRAME_OFFER ? &message->checksum : &(uint32_t){0},
               sizeof message->checksum);
    return body + sizeof head;
}

static bool show(struct message *message, enum frame_type type, const struct shown_place *place)
{
    char *key = begin(message, type,
                      (struct announcement_head){.offset = place->offset,
                                                 .key_words = (uint8_t)(place->key_bytes / 8),
                                                 .is_device_key = place->is_device_key,
                                                 .key_count = place->key_bytes > 0},
                      job.trailer_bytes);

    if (key)
        copy_bytes(key, place->key, place->key_bytes);
    return key != NULL;
}

static uint64_t readable_address(const struct message *message)
{
    bool is_readable = message->is_send && peer_capabilities(message->peer)->reads_private_memory &&
                       !message->resident && layout_is_contiguous(&message->layout);

    return is_readable ? (uintptr_t)layout_start(&message->layout) : 0;
}

static NOINLINE bool send_any(struct message *message, enum frame_type type)
{
    const struct layout *layout = &message->layout;
    const struct region *region = message->exposure.region;
    const struct stripes *stripes = message->exposure.stripes;
    struct shown_place place;

    if (unlikely(message->resident) && resident_shows(message, &place))
        return show(message, type, &place);
    if (!message->exposure.is_announced)
        return begin(message, type, (struct announcement_head){.offset = readable_address(message)},
                     job.trailer_bytes) != NULL;
    bool contiguous = layout_is_contiguous(layout);
    struct announcement_head head = {
        .offset = (uintptr_t)(contiguous ? layout_start(layout) : layout->base) -
                  (uintptr_t)region->start,
        .key_words = (uint8_t)(region->key_bytes / 8),
        .key_count = unlikely(stripes) ? (uint8_t)message->peer->rail_count : 1,
        .run_count = contiguous ? 0 : (uint8_t)layout_vector_count(layout),
    };
    char *keys = begin(message, type, head, job.trailer_bytes);

    if (unlikely(!keys))
        return false;
    copy_bytes(keys, region->key, region->key_bytes);
    for (size_t rail = 1; stripes && rail < head.key_count; rail++)
        memcpy(keys + rail * region->key_bytes, stripes->regions[rail]->key, region->key_bytes);
    copy_bytes(keys + (size_t)head.key_count * region->key_bytes,
               (const char *)layout_vectors(layout), head.run_count * sizeof(struct vector));
    return true;
}

/* The usual one is contiguous, and has one key of two words. */
bool announcement_send(struct message *message, enum frame_type type)
{
    const struct exposure *exposure = &message->exposure;
    const struct region *region = exposure->region;

    if (!exposure->is_announced || region->key_bytes != 16 || exposure->stripes || job.is_watched ||
        message->resident || !layout_is_contiguous(&message->layout))
        return send_any(message, type);
    uint64_t offset = (uintptr_t)layout_start(&message->layout) - (uintptr_t)region->start;
    char *key =
        begin(message, type,
              (struct announcement_head){.offset = offset, .key_words = 2, .key_count = 1}, 0);

    if (likely(key))
        memcpy(key, region->key, 16);
    return key != NULL;
}

struct announcement announcement_read(struct peer *peer, const struct frame *frame)
{
    const struct announcement_head *head = (const void *)(frame + 1);
    const char *key = (const char *)(head + 1);

    if (unlikely(frame->length < sizeof *head))
        protocol_error(peer, "a malformed announcement");
    size_t key_bytes = (size_t)head->key_words * 8, all_keys = head->key_count * key_bytes;

    if (unlikely(all_keys < key_bytes ||
                 (head->is_device_key && (key_bytes != sizeof(struct device_key) || !peer->maps)) ||
                 frame->length != sizeof *head + all_keys +
                                      head->run_count * sizeof(struct vector) + job.trailer_bytes))
        protocol_error(peer, "a malformed announcement");
    return (struct announcement){
        .bytes = head->bytes,
        .token = head->token,
        .place = {key, head->is_device_key ? 0 : key_bytes, head->offset},
        .key_count = head->key_count,
        .address = key_bytes ? 0 : head->offset,
        .runs = (const void *)(key + all_keys),
        .run_count = head->run_count,
        .device_key = head->is_device_key ? (const void *)key : NULL,
        .frame = frame,
    };
}

static bool lies_within(const struct announcement *announcement, size_t region_bytes)
{
    struct extent extent = {0, (ptrdiff_t)announcement->bytes};
    size_t bytes = announcement->bytes;

    if (announcement->run_count &&
        !vectors_measure(announcement->runs, announcement->run_count, &bytes, &extent))
        return false;
    uint64_t low = announcement->place.offset + (uint64_t)extent.low;

    return bytes == announcement->bytes && low <= region_bytes &&
           (size_t)(extent.high - extent.low) <= region_bytes - low;
}

char *announcement_map(const struct announcement *announcement, struct peer *peer)
{
    const struct remote_buffer *place = &announcement->place;
    size_t region_bytes;

    if (!place->key_bytes || !peer->maps)
        return NULL;
    char *region = peer->transport->map(peer->conn, place->key, place->key_bytes, &region_bytes);

    if (unlikely(!region)) {
        peer->window.bytes = 0;
        peer_tell_of_copies(peer);
        return NULL;
    }
    peer->window.start = region;
    peer->window.bytes = place->key_bytes == sizeof peer->window.key ? region_bytes : 0;
    if (peer->window.bytes)
        memcpy(peer->window.key, place->key, sizeof peer->window.key);
    if (unlikely(!lies_within(announcement, region_bytes)))
        protocol_error(peer, "the announcement of a buffer that lies outside its region");
    return region;
}

bool announcement_copy(const struct announcement *announcement, char *region,
                       struct message *message, size_t bytes)
{
    char *base = address_at(region, (ptrdiff_t)announcement->place.offset);

    counter_add(COUNTER_MAPPED_BYTES, bytes);
    if (!message->is_send && !announcement->run_count && !chores_want(bytes)) {
        layout_unpack(&message->layout, base, bytes);
        return true;
    }
    struct vector whole = {0, announcement->bytes, 1, 0};
    struct iter theirs = {base, announcement->run_count ? announcement->runs : &whole, 0, 0};
    struct iter ours = iter_begin(&message->layout);
    struct copy copy = {ours, theirs, bytes, .streams = false};

    if (message->is_send)
        copy = (struct copy){theirs, ours, bytes,
                             bytes >= peer_capabilities(message->peer)->put_bytes};
    if (chores_want(bytes) &&
        chore_submit(message, &copy, region, max_size(announcement->run_count, 1)))
        return false;
    if (copy.streams)
        tuned_copy(&message->peer->buffer_gauge, &copy.to, &copy.from, bytes, true);
    else
        copy_run(&copy);
    return true;
}

void announcement_copy_part(const struct announcement *invite, struct message *message,
                            size_t start, size_t bytes)
{
    char *region = announcement_map(invite, message->peer);

    if (!region)
        peer_failed(message->peer);
    char *base = address_at(region, (ptrdiff_t)invite->place.offset);
    struct vector whole = {0, invite->bytes, 1, 0};
    struct iter theirs = {base, invite->run_count ? invite->runs : &whole, 0, 0};

    counter_add(COUNTER_MAPPED_BYTES, bytes);
    iter_skip(&theirs, start);
    iter_unpack(&theirs, layout_start(&message->layout) + start, bytes);
}

static inline void begin_transfer(struct message *message, size_t bytes)
{
    message->state = MESSAGE_TRANSFERRING;
    message->transfers_left = 1;
    counter_add(message->is_send ? COUNTER_WRITTEN_BYTES : COUNTER_READ_BYTES, bytes);
    peer_mark_dirty(message->peer);
}

void announcement_transfer_by(const struct announcement *announcement, struct message *message,
                              struct transfer *transfer, size_t bytes)
{
    const struct transport *transport = message->peer->transport;

    begin_transfer(message, bytes);
    if (!(message->is_send ? transport->put(transfer, &announcement->place, announcement->token)
                           : transport->get(transfer, &announcement->place, bytes)))
        peer_failed(message->peer);
}

void announcement_transfer(const struct announcement *announcement, struct message *message,
                           size_t bytes)
{
    if (!stripes_apply(message, announcement)) {
        announcement_transfer_by(announcement, message, message->exposure.transfer, bytes);
        return;
    }
    begin_transfer(message, bytes);
    stripes_launch(message, announcement, bytes);
}
