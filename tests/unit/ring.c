#include "shm/ring.h"
#include "check.h"

#include <string.h>

static struct ring ring;

/* Every word of the payload is the header that the reader will expect there on the next lap. */
static void fill_with_false_headers(char *packet, size_t bytes, uint64_t position)
{
    position += bytes <= RING_SHORT_MAX ? RING_HEADER : CACHE_LINE;
    for (size_t i = 0; i < bytes; i += sizeof(uint64_t)) {
        uint64_t header = ring_stamp(position + i + RING_BYTES) | 8;

        memcpy(packet + i, &header, sizeof header);
    }
}

TEST(a_ring_delivers_what_was_written_and_nothing_else)
{
    static size_t lengths[RING_BYTES / CACHE_LINE];
    static char expected[20000];
    struct ring_writer writer = {.ring = &ring};
    struct ring_reader reader = {.ring = &ring};
    size_t written = 0, read = 0, full = 0, bytes, room;
    uint64_t state = 1;

    for (int turn = 0; turn < 3000; turn++) {
        for (size_t burst = random_below(&state, 60); burst; burst--) {
            size_t length = 8 * (1 + random_below(&state, turn % 2 ? 10 : sizeof expected / 8));
            bool is_exact = random_below(&state, 2);
            char *packet = is_exact ? ring_reserve_exactly(&writer, room = length)
                                    : ring_reserve(&writer, length, &room);

            full += !packet;
            if (!packet)
                break;
            CHECK(room >= length && packet + room <= ring.bytes + RING_BYTES);
            fill_with_false_headers(packet, length, writer.position);
            (is_exact ? ring_commit_exactly : ring_commit)(&writer, length);
            lengths[written++ % COUNT_OF(lengths)] = length;
        }
        for (const char *packet; (packet = ring_take(&reader, &bytes)); ring_release(&reader)) {
            CHECK(read < written);
            CHECK_EQUAL(bytes, lengths[read++ % COUNT_OF(lengths)]);
            fill_with_false_headers(expected, bytes, reader.position - ring_footprint(bytes));
            CHECK(memcmp(packet, expected, bytes) == 0);
        }
        CHECK_EQUAL(read, written);
    }
    CHECK(full > 100 && writer.position > 100 * RING_BYTES);
}
