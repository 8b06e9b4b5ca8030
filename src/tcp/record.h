/*
 * After the handshake, a connection carries records: a word with a packet's length, and the packet,
 * padded to whole words. An empty one says that the sender has finalized, and nothing follows it.
 */
#pragma once

#include "transport.h"

/* With its headers, a packet stays within the 64 KiB that the kernel handles as one segment. */
#define TCP_PACKET_PAYLOAD (63 * KIB)
#define TCP_PACKET_BYTES (TCP_PACKET_PAYLOAD + PACKET_OVERHEAD)

#define RECORD_HEADER sizeof(uint64_t)
#define RECORD_BYTES_MAX (RECORD_HEADER + TCP_PACKET_BYTES)

/* Records are read only so far that none starts past this. So each fits, and none is ever moved. */
#define RECORD_START_MAX (4 * RECORD_BYTES_MAX)
#define RECORD_BUFFER_BYTES (RECORD_START_MAX + RECORD_BYTES_MAX)

/* Bytes from `start` to `end` are waiting: to be taken as records, or to be written. */
struct record_buffer {
    struct record_buffer *next_spare;
    size_t start, end;
    _Alignas(8) char bytes[RECORD_BUFFER_BYTES];
};

static inline size_t record_footprint(size_t packet_bytes)
{
    return RECORD_HEADER + align_up(packet_bytes, RECORD_HEADER);
}

/* Space for a packet of at least `bytes`, or NULL. `*room` is how long it may become. */
void *record_reserve(struct record_buffer *buffer, size_t bytes, size_t *room);
void record_commit(struct record_buffer *buffer, size_t bytes);

enum record_status { RECORD_PARTIAL, RECORD_WHOLE, RECORD_MALFORMED };

/* The status of the next record. */
enum record_status record_peek(const struct record_buffer *buffer);

/* Takes the next record, which must be whole. It stays in place until record_make_room. */
const void *record_take(struct record_buffer *buffer, size_t *bytes);

/* While the next one is partial: how much may be read to `end`, which is at least a byte. */
size_t record_make_room(struct record_buffer *buffer);
