/* The body of OFFER and INVITE: how long a buffer is and, if it can be reached, where and how. */
#pragma once

#include "proto/request.h"

/* Points into the frame that it was read from. */
struct announcement {
    size_t bytes;
    uint32_t token;
    struct remote_buffer place; /* without key_bytes, the data has to be asked for */
    size_t key_count;           /* those of further rails follow the place's */
    uint64_t address;           /* without a key: where a single copy can read it, or 0 */
    const struct vector *runs;
    size_t run_count;
    const struct device_key *device_key; /* in place of the transport's, or NULL */
    const struct frame *frame;
};

/* What an announcement shows in place of the message's own exposure: contiguous, on one rail. */
struct shown_place {
    const void *key;
    size_t key_bytes;
    uint64_t offset;
    bool is_device_key;
};

/* False if the connection is full. */
bool announcement_send(struct message *message, enum frame_type type);

/* A malformed one ends the job. */
struct announcement announcement_read(struct peer *peer, const struct frame *frame);

/* Where the buffer is, if it is contiguous and in the region that was mapped last; else NULL. */
static inline const char *announcement_in_window(const struct peer *peer, const struct frame *frame)
{
    const struct announcement_head *head = (const void *)(frame + 1);
    const uint64_t *key = (const void *)(head + 1);

    if (frame->length != sizeof *head + sizeof peer->window.key || head->key_words != 2 ||
        head->is_device_key || key[0] != peer->window.key[0] || key[1] != peer->window.key[1] ||
        head->offset >= peer->window.bytes || head->bytes > peer->window.bytes - head->offset)
        return NULL;
    return peer->window.start + head->offset;
}

/* The announced buffer's region, until the next call for this peer; NULL if it is not mapped. */
char *announcement_map(const struct announcement *announcement, struct peer *peer);

/*
 * Copies between the message's buffer and the announced one, in the message's direction. False if
 * it has left that to a worker.
 */
bool announcement_copy(const struct announcement *announcement, char *region,
                       struct message *message, size_t bytes);

/* Copies a part of a contiguous send, at once. */
void announcement_copy_part(const struct announcement *invite, struct message *message,
                            size_t start, size_t bytes);

/* The whole by a put or a get: the message's own, or this one. */
void announcement_transfer_by(const struct announcement *announcement, struct message *message,
                              struct transfer *transfer, size_t bytes);
void announcement_transfer(const struct announcement *announcement, struct message *message,
                           size_t bytes);
