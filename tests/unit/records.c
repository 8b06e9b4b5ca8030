/* The compression of what ranks publish. */
#include "check.h"
#include "wireup/record.h"

#include <string.h>

enum { BYTES_MAX = 3000 };

/* From noise to zeros, with items of some length that differ here and there. */
static size_t draw_record(uint8_t record[BYTES_MAX], uint64_t *seed)
{
    size_t bytes = random_below(seed, random_below(seed, 8) ? 300 : BYTES_MAX);
    size_t stride = 1 + random_below(seed, 150), rarity = (size_t)1 << random_below(seed, 12);

    memset(record, 0, BYTES_MAX);
    for (size_t i = 0; i < bytes; i++) {
        if (!random_below(seed, rarity))
            record[i] = (uint8_t)random_next(seed);
        else if (i >= stride)
            record[i] = record[i - stride];
    }
    return bytes;
}

TEST(a_record_comes_back_whole_or_as_far_as_there_is_room)
{
    static uint8_t record[BYTES_MAX], packed[RECORD_PACKED_BYTES_MAX(BYTES_MAX)],
        copy[BYTES_MAX + 1];

    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        size_t bytes = draw_record(record, &seed), length = record_pack(packed, record, bytes);
        size_t room = round % 2 ? BYTES_MAX : random_below(&seed, bytes + 1);

        test_context("round %d", (int)round);
        CHECK(length <= RECORD_PACKED_BYTES_MAX(bytes));
        memset(packed + length, 0, sizeof packed - length);
        memset(copy, 0xaa, sizeof copy);
        record_unpack(copy, room, packed, RECORD_PACKED_BYTES_MAX(room));
        CHECK(memcmp(copy, record, room) == 0 && copy[room] == 0xaa);
    }
}

TEST(a_garbled_record_stays_within_its_room)
{
    uint8_t packed[40], copy[201];

    for (uint64_t round = 0, seed = 2; round < 2000; round++) {
        size_t room = random_below(&seed, sizeof copy);

        for (size_t i = 0; i < sizeof packed; i++)
            packed[i] = (uint8_t)random_next(&seed);
        copy[room] = 0xaa;
        record_unpack(copy, room, packed, sizeof packed);
        CHECK(copy[room] == 0xaa);
    }
}
