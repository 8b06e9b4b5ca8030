#include "proto/channel.h"

#include "base/counters.h"
#include "base/heap.h"
#include "progress/progress.h"

#include <qmp.h>

/* A few long headers would push all others out of the table. */
enum { VECTORS_MAX = 16 };

static COLD bool make_table(struct peer *peer)
{
    return (peer->channels.table = heap_allocate(1, CHANNEL_TABLE_BYTES)) != NULL;
}

void channel_make_persistent(struct request *request)
{
    /* The peer is about to do the same, and a later wait should not have to allocate. */
    if (!request->peer->channels.table)
        make_table(request->peer);
    if (layout_vector_count(&request->layout) <= VECTORS_MAX)
        request->flags |= REQUEST_PERSISTENT;
}

/* Both sides work out a header's position in this way, so it need not be sent. */
static uint64_t take_position(uint64_t *end, size_t bytes)
{
    assert(bytes <= CHANNEL_TABLE_BYTES);
    if (*end % CHANNEL_TABLE_BYTES + bytes > CHANNEL_TABLE_BYTES)
        *end = align_up(*end, CHANNEL_TABLE_BYTES);
    return (*end += bytes) - bytes;
}

NOINLINE bool channel_open(struct request *request, enum frame_type type)
{
    struct channel *channel = &request->channel;

    if (!request->proto->add_hdr(request, type == FRAME_RTS ? FRAME_OPEN_RTS : FRAME_OPEN_CTS))
        return false;
    channel->position = take_position(&request->peer->channels.sent, channel->bytes);
    channel->seq = request->match.seq;
    counter_add(COUNTER_CHANNELS, 1);
    return true;
}

static struct frame *header_at(const struct peer *peer, size_t offset)
{
    return (void *)(peer->channels.table + offset);
}

void channel_on_open(struct peer *peer, const struct frame *frame)
{
    uint8_t type = frame->type == FRAME_OPEN_RTS ? FRAME_RTS : FRAME_CTS;

    if (!peer->channels.table && !make_table(peer))
        fatal(QMP_NOMEM_ERR, "out of memory for the channels of rank %d", peer->rank);
    peer_promote(peer);
    if (frame_footprint(frame->length) > CHANNEL_TABLE_BYTES)
        protocol_error(peer, "a header that is too long for a channel");
    uint64_t position = take_position(&peer->channels.received, frame_footprint(frame->length));
    struct frame *kept = memcpy(header_at(peer, position % CHANNEL_TABLE_BYTES), frame,
                                sizeof *frame + frame->length);

    kept->type = type;
    progress_handlers.frames[type](peer, kept);
}

void channel_on_ready(struct peer *peer, const struct frame *frame)
{
    size_t offset = frame->channels.offset;

    for (uint32_t left = frame->channels.count; left; left--) {
        bool is_inside = peer->channels.table && offset % 8 == 0 &&
                         offset + sizeof *frame <= CHANNEL_TABLE_BYTES;
        struct frame *kept = is_inside ? header_at(peer, offset) : NULL;

        if (unlikely(!kept || (kept->type != FRAME_RTS && kept->type != FRAME_CTS) ||
                     (offset += frame_footprint(kept->length)) > CHANNEL_TABLE_BYTES))
            protocol_error(peer, "word from a channel that it has not opened");
        kept->seq += frame->advance;
        progress_handlers.frames[kept->type](peer, kept);
    }
}
