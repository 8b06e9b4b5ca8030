/*
 * QMP_CHECKSUM. The sender sums its buffer at the start, the EAGER or OFFER frame ends with that
 * sum, and the receiver sums its own buffer when all is there. Receives then wait for the offer.
 */
#pragma once

#include "job/job.h"
#include "proto/request.h"

/* Of the first `bytes` of a layout in host memory. */
uint32_t checksum_of_layout(uint32_t seed, const struct layout *layout, size_t bytes);

/* Of the message as it is in this rank's buffer. */
uint32_t checksum_of_message(const struct message *message, size_t bytes);

/* For a receive that has accepted the frame's message. */
void checksum_expect(struct message *receive, const struct frame *frame);

/* Ends the job if the data is not what was sent. */
void checksum_verify(struct message *receive);
