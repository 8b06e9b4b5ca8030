/*
 * QMP_CHECKSUM. The sender sums its buffer at the start and sends that ahead of the message, and
 * the receiver sums its own buffer when all is there. A put could overtake the sum, so no CTS is
 * early.
 */
#pragma once

#include "proto/request.h"

/* Of the first `bytes` of a layout in host memory. */
uint32_t checksum_of_layout(uint32_t seed, const struct layout *layout, size_t bytes);

void checksum_send(const struct request *send);
void checksum_on_frame(struct peer *peer, const struct frame *frame);

/* Ends the job if the data is not what was sent. */
void checksum_verify(const struct request *recv);
