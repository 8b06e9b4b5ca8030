#include "diag/checksum.h"

#include "base/counters.h"
#include "base/crc32c.h"
#include "diag/format.h"

#include <qmp.h>

uint32_t checksum_of_layout(uint32_t seed, const struct layout *layout, size_t bytes)
{
    if (layout_is_contiguous(layout))
        return crc32c(seed, layout_start(layout), bytes);
    struct iter cursor = iter_begin(layout);

    for (size_t block; bytes; bytes -= block) {
        const char *start = iter_next_block(&cursor, &block);

        block = min_size(block, bytes);
        seed = crc32c(seed, start, block);
    }
    return seed;
}

/* The lane and the number count too, so the right data in the wrong receive is an error. */
uint32_t checksum_of_message(const struct message *message, size_t bytes)
{
    uint64_t identity[] = {message->lane->id, message->ticket.number};

    /* A message to oneself crosses no connection, and may never leave its GPU. */
    if (message->peer->rank == job.rank)
        return 0;
    return checksum_of_layout(crc32c(0, identity, sizeof identity), &message->layout, bytes);
}

void checksum_expect(struct message *receive, const struct frame *frame)
{
    memcpy(&receive->checksum, (const char *)(frame + 1) + frame->length - sizeof receive->checksum,
           sizeof receive->checksum);
    receive->has_checksum = true;
}

void checksum_verify(struct message *receive)
{
    const struct peer *peer = receive->peer;
    const struct iface *iface = peer->conn->iface;
    struct errmsg text = {""};

    if (!receive->has_checksum)
        return;
    receive->has_checksum = false;
    counter_add(COUNTER_VERIFIED_BYTES, receive->accepted_bytes);
    if (checksum_of_message(receive, receive->accepted_bytes) == receive->checksum)
        return;
    describe_message(receive, &text);
    fatal(QMP_BAD_MESSAGE,
          "the link from rank %d on %s to rank %d on %s over %s (%s) has corrupted data: the "
          "checksum is wrong for the %s. Unless the program has changed either buffer in flight, "
          "suspect the memory of both hosts, their adapters, and what lies between",
          peer->rank, peer->host, job.rank, host_name(), iface->transport->name, iface->device,
          text.text);
}
