#include "diag/checksum.h"

#include "base/counters.h"
#include "base/crc32c.h"
#include "diag/format.h"

#include <qmp.h>

uint32_t checksum_of_layout(uint32_t seed, const struct layout *layout, size_t bytes)
{
    if (layout_is_contiguous(layout))
        return crc32c(seed, layout_start(layout), bytes);
    struct iter iter = iter_begin(layout);

    for (size_t block; bytes; bytes -= block) {
        const char *start = iter_next_block(&iter, &block);

        block = min_size(block, bytes);
        seed = crc32c(seed, start, block);
    }
    return seed;
}

/* The queue and the number count too, so the right data in the wrong receive is an error. */
uint32_t checksum_of(const struct request *request, size_t bytes)
{
    uint64_t identity[] = {request->queue->id, request->match.seq};

    /* A message to oneself crosses no link, and may never leave its GPU. */
    if (request->peer->rank == job.rank)
        return 0;
    return checksum_of_layout(crc32c(0, identity, sizeof identity), &request->layout, bytes);
}

struct checksum_frame {
    struct pending pending;
    struct peer *peer;
    struct frame head;
    uint32_t sum;
};

static struct slab frames = SLAB_OF(struct checksum_frame);

static bool add_frame(struct pending *pending)
{
    struct checksum_frame *frame = container_of(pending, struct checksum_frame, pending);
    uint32_t *body = packet_add(frame->peer, frame->head);

    if (body) {
        *body = frame->sum;
        slab_give(&frames, frame);
    }
    return body != NULL;
}

void checksum_send(const struct request *send, uint32_t sum)
{
    struct checksum_frame *frame = slab_take(&frames);

    if (!frame)
        fatal(QMP_NOMEM_ERR, "out of memory for the checksum of a message");
    frame->peer = send->peer;
    frame->head = (struct frame){FRAME_CHECKSUM, .length = sizeof frame->sum,
                                 .seq = send->match.seq, .match_id = send->queue->id};
    frame->sum = sum;
    pending_send(send->peer, &frame->pending, add_frame);
}

void checksum_on_frame(struct peer *peer, const struct frame *frame)
{
    struct match_queue *queue = match_queue_for(peer, frame);

    if (!job.settings.checksum || frame->length != sizeof(uint32_t))
        protocol_error(peer, "a malformed checksum");
    if (queue)
        unexpected_add_checksum(queue, frame->seq, *(const uint32_t *)(frame + 1));
}

void checksum_verify(const struct request *recv, uint32_t sum)
{
    uint32_t sent;
    bool is_truncated = recv->completion->truncated && !recv->length;
    bool is_right = unexpected_take_checksum(recv->queue, recv->match.seq, &sent) && sent == sum;
    const struct peer *peer = recv->peer;
    const struct iface *iface = peer->iface;
    struct errmsg text = {""};

    counter_add(COUNTER_VERIFIED_BYTES, recv->length);
    if (is_right || is_truncated)
        return;
    format_request(recv, &text);
    fatal(QMP_BAD_MESSAGE,
          "the link from rank %d on %s to rank %d on %s over %s (%s) has corrupted data: the "
          "checksum is wrong for the %s. Unless the program has changed either buffer in flight, "
          "suspect the memory of both hosts, their adapters, and what lies between",
          peer->rank, peer->host, job.rank, host_name(), iface->transport->name, iface->device,
          text.text);
}
