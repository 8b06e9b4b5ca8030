/*
 * An adapter may read a request's payload at any time until its completion, or a later one, has
 * been polled: it reads it again if a packet is lost. Only an inline payload is copied by the post.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* Its two ends, which is enough to see that a buffer has been used again. */
struct payload {
    const unsigned char *first, *last;
    size_t bytes; /* at each end; 0 if there is nothing to watch */
    unsigned char first_copy[16], last_copy[16];
};

struct payload payload_of(const struct ibv_send_wr *request);
bool payload_is_unchanged(const struct payload *payload);
