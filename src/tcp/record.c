#include "tcp/record.h"

#include <string.h>

void *record_reserve(struct record_buffer *buffer, size_t bytes, size_t *room)
{
    size_t left = sizeof buffer->bytes - buffer->end;

    if (record_footprint(bytes) > left)
        return NULL;
    *room = min_size(left - RECORD_HEADER, TCP_PACKET_BYTES);
    return &buffer->bytes[buffer->end + RECORD_HEADER];
}

void record_commit(struct record_buffer *buffer, size_t bytes)
{
    assert(record_footprint(bytes) <= sizeof buffer->bytes - buffer->end);
    memcpy(&buffer->bytes[buffer->end], &(uint64_t){bytes}, RECORD_HEADER);
    buffer->end += record_footprint(bytes);
}

static bool has_header(const struct record_buffer *buffer)
{
    return buffer->end - buffer->start >= RECORD_HEADER;
}

static uint64_t next_length(const struct record_buffer *buffer)
{
    uint64_t length;

    memcpy(&length, &buffer->bytes[buffer->start], sizeof length);
    return length;
}

enum record_status record_peek(const struct record_buffer *buffer)
{
    if (!has_header(buffer))
        return RECORD_PARTIAL;
    if (unlikely(next_length(buffer) > TCP_PACKET_BYTES))
        return RECORD_MALFORMED;
    return record_footprint(next_length(buffer)) <= buffer->end - buffer->start ? RECORD_WHOLE
                                                                                : RECORD_PARTIAL;
}

const void *record_take(struct record_buffer *buffer, size_t *bytes)
{
    assert(record_peek(buffer) == RECORD_WHOLE);
    const char *packet = &buffer->bytes[buffer->start + RECORD_HEADER];

    *bytes = next_length(buffer);
    buffer->start += record_footprint(*bytes);
    return packet;
}

size_t record_make_room(struct record_buffer *buffer)
{
    assert(record_peek(buffer) == RECORD_PARTIAL);
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
    size_t end_of_next =
        has_header(buffer) ? buffer->start + record_footprint(next_length(buffer)) : 0;

    return max_size(end_of_next, RECORD_START_MAX) - buffer->end;
}
