#include "base/crc32c.h"
#include "check.h"

#include <string.h>

/* The check value of the CRC catalogues, and a vector of RFC 3720. */
TEST(crc32c_gives_the_known_values)
{
    static const char zeros[32];

    CHECK_EQUAL(crc32c(0, "123456789", 9), 0xe3069283);
    CHECK_EQUAL(crc32c(0, zeros, sizeof zeros), 0x8a9136aa);
    CHECK_EQUAL(crc32c(7, NULL, 0), 7);
}

TEST(crc32c_is_the_same_in_pieces_and_by_table)
{
    unsigned char data[300];
    uint64_t state = 1;

    for (int turn = 0; turn < 1000; turn++) {
        size_t end = random_below(&state, sizeof data), cut = random_below(&state, end + 1);

        for (size_t i = 0; i < end; i++)
            data[i] = (unsigned char)random_next(&state);
        CHECK_EQUAL(crc32c(crc32c(0, data, cut), data + cut, end - cut),
                    crc32c_by_table(0, data, end));
    }
}
