/*
 * Persistent channels. A request that is started again and again has the same RTS or CTS each time,
 * but for the sequence number. So the peer keeps a copy, and a READY frame then stands for the
 * headers of a whole multiple. peer/wire.h has the format, which is plain data on both sides.
 *
 * A channel says nothing of the partner, so it holds whichever request that is. Its owner alone
 * ends it, by not using it again: no frame is needed when a buffer moves or a handle is freed.
 */
#pragma once

#include "proto/request.h"

/* From now on it uses a channel, if it can. */
void channel_make_persistent(struct request *request);

bool channel_open(struct request *request, enum frame_type type);

/* Whenever the request's header would come out differently. */
static inline void channel_close(struct request *request)
{
    request->channel.position = 0;
}

/* Requests that were opened in turn, and whose numbers have advanced alike, share a frame, up to
 * the end of the ring. */
static ALWAYS_INLINE bool channel_add_ready(struct request *request)
{
    struct peer *peer = request->peer;
    struct channel *channel = &request->channel;
    struct ready_run *run = &peer->channels.run;
    uint32_t advance = request->match.seq - channel->seq;
    uint32_t offset = (uint32_t)(channel->position % CHANNEL_TABLE_BYTES);

    if (packet_ends_with(peer, FRAME_READY) && run->end == channel->position && offset &&
        run->advance == advance) {
        peer->joinable->channels.count = ++run->count;
    } else {
        if (!packet_add_joinable(
                peer, (struct frame){FRAME_READY, .advance = advance, .channels = {offset, 1}}))
            return false;
        *run = (struct ready_run){.advance = advance, .count = 1};
    }
    run->end = channel->position + channel->bytes;
    channel->seq = request->match.seq;
    return true;
}

/* Adds the request's RTS or CTS, in the shortest form. False if the connection is full. */
static ALWAYS_INLINE bool channel_announce(struct request *request, enum frame_type type)
{
    if (!(request->flags & REQUEST_PERSISTENT))
        return request->proto->add_hdr(request, type);
    if (unlikely(request->peer->channels.sent - request->channel.position > CHANNEL_TABLE_BYTES))
        return channel_open(request, type);
    return channel_add_ready(request);
}

void channel_on_open(struct peer *peer, const struct frame *frame);
void channel_on_ready(struct peer *peer, const struct frame *frame);
