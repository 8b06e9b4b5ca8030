#include "core/announcement.h"

#include "base/counters.h"
#include "core/chore.h"
#include "core/stripe.h"

bool announcement_send(struct message *message, enum frame_type type)
{
    const struct layout *layout = &message->layout;
    const struct region *region = message->exposure.is_announced ? message->exposure.region : NULL;
    struct announcement_head head = {.bytes = layout->bytes, .token = slab_index(message)};

    if (region) {
        bool contiguous = layout_is_contiguous(layout);

        head.offset = (uintptr_t)(contiguous ? layout_start(layout) : layout->base) -
                      (uintptr_t)region->start;
        head.key_bytes = region->key_bytes;
        head.key_count =
            unlikely(message->exposure.stripes) ? (uint8_t)message->peer->rail_count : 1;
        head.run_count = contiguous ? 0 : (uint8_t)layout_run_count(layout);
    }
    size_t key_bytes = (size_t)head.key_count * head.key_bytes;
    size_t run_bytes = head.run_count * sizeof(struct run);
    char *body = peer_add_frame(message->peer,
                                (struct frame){(uint8_t)type, message->tag,
                                               (uint16_t)(sizeof head + key_bytes + run_bytes),
                                               message->ticket.number, message->lane->id});

    if (unlikely(!body))
        return false;
    memcpy(body, &head, sizeof head);
    if (!region)
        return true;
    copy_bytes(body + sizeof head, region->key, head.key_bytes);
    for (size_t rail = 1; rail < head.key_count; rail++)
        memcpy(body + sizeof head + rail * head.key_bytes,
               message->exposure.stripes->regions[rail]->key, head.key_bytes);
    copy_bytes(body + sizeof head + key_bytes, (const char *)layout_runs(layout), run_bytes);
    return true;
}

struct announcement announcement_read(struct peer *peer, const struct frame *frame)
{
    const struct announcement_head *head = (const void *)(frame + 1);
    const char *key = (const char *)(head + 1);

    if (unlikely(frame->length < sizeof *head || head->key_bytes % 8 ||
                 (head->key_bytes && !head->key_count) ||
                 frame->length != sizeof *head + (size_t)head->key_count * head->key_bytes +
                                      head->run_count * sizeof(struct run)))
        peer_misbehaved(peer, "a malformed announcement");
    return (struct announcement){
        .bytes = head->bytes,
        .token = head->token,
        .place = {key, head->key_bytes, head->offset},
        .key_count = head->key_count,
        .runs = (const void *)(key + (size_t)head->key_count * head->key_bytes),
        .run_count = head->run_count,
    };
}

static bool lies_within(const struct announcement *announcement, size_t region_bytes)
{
    struct extent extent = {0, (ptrdiff_t)announcement->bytes};
    size_t bytes = announcement->bytes;

    if (announcement->run_count &&
        !runs_measure(announcement->runs, announcement->run_count, &bytes, &extent))
        return false;
    uint64_t low = announcement->place.offset + (uint64_t)extent.low;

    return bytes == announcement->bytes && low <= region_bytes &&
           (size_t)(extent.high - extent.low) <= region_bytes - low;
}

static char *map_region(const struct announcement *announcement, struct peer *peer)
{
    const struct remote_place *place = &announcement->place;
    size_t region_bytes;
    char *region = peer->transport->map(peer->link, place->key, place->key_bytes, &region_bytes);

    if (unlikely(!region))
        peer_failed(peer);
    if (unlikely(!lies_within(announcement, region_bytes)))
        peer_misbehaved(peer, "the announcement of a buffer that lies outside its region");
    return region;
}

bool announcement_copy(const struct announcement *announcement, struct message *message,
                       size_t bytes)
{
    char *region = map_region(announcement, message->peer);
    char *base = address_at(region, (ptrdiff_t)announcement->place.offset);

    counter_add(COUNTER_MAPPED_BYTES, bytes);
    if (!message->is_send && !announcement->run_count && !chores_want(bytes)) {
        layout_unpack(&message->layout, base, bytes);
        return true;
    }
    struct run whole = {0, announcement->bytes, 1, 0};
    struct cursor theirs = {base, announcement->run_count ? announcement->runs : &whole, 0, 0};
    struct cursor ours = cursor_at_start(&message->layout);
    struct copy copy = {ours, theirs, bytes, .streams = false};

    if (message->is_send)
        copy = (struct copy){theirs, ours, bytes,
                             bytes >= peer_capabilities(message->peer)->push_bytes};
    if (chores_want(bytes) &&
        chore_submit(message, &copy, region, max_size(announcement->run_count, 1)))
        return false;
    copy_run(&copy);
    return true;
}

void announcement_transfer(const struct announcement *announcement, struct message *message,
                           size_t bytes)
{
    struct transfer *transfer = message->exposure.transfer;
    struct peer *peer = message->peer;

    message->state = MESSAGE_TRANSFERRING;
    message->transfers_left = 1;
    counter_add(message->is_send ? COUNTER_WRITTEN_BYTES : COUNTER_READ_BYTES, bytes);
    if (stripes_apply(message, announcement))
        stripes_launch(message, announcement, bytes);
    else if (!(message->is_send
                   ? peer->transport->put(transfer, &announcement->place, announcement->token)
                   : peer->transport->get(transfer, &announcement->place, bytes)))
        peer_failed(peer);
    peer_mark_dirty(peer);
}
