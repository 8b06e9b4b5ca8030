/*
 * QMP_CHECKSUM. The sender sums its buffer at the start and sends that ahead of the message, and
 * the receiver sums its own buffer when all is there. A put could overtake the sum, so no CTS is
 * early. A buffer on a GPU is summed part by part while it is staged, and the sum comes ahead of
 * its last part.
 */
#pragma once

#include "proto/request.h"

/* Of the first `bytes` of a layout in host memory. */
uint32_t checksum_of_layout(uint32_t seed, const struct layout *layout, size_t bytes);

/* Of a request's identity, and the first `bytes` of its buffer. */
uint32_t checksum_of(const struct request *request, size_t bytes);

static inline bool checksum_is_staged(const struct request *request)
{
    return request->upper && request->peer->rank != job.rank;
}

void checksum_send(const struct request *send, uint32_t sum);
void checksum_on_frame(struct peer *peer, const struct frame *frame);

/* Ends the job if the data is not what was sent. */
void checksum_verify(const struct request *recv, uint32_t sum);
