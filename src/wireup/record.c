#include "wireup/record.h"

#include "rte/rte.h"

#include <string.h>

/*
 * A token without literals counts its predicted bytes in long runs, so a token of 0 is the end. If
 * its field for literals is full, the next byte is their number.
 */
enum { LITERAL_BITS = 3, MANY_LITERALS = 7, PREDICTED_MAX = 31, LONG_RUN = 32, STRIDE_MAX = 128 };

static uint8_t prediction(const uint8_t *record, size_t at, size_t stride)
{
    return stride && at >= stride ? record[at - stride] : 0;
}

/* The last byte is always stored, since nothing else says where the predictions end. */
static bool is_predicted(const uint8_t *record, size_t bytes, size_t at, size_t stride)
{
    return at + 1 < bytes && record[at] == prediction(record, at, stride);
}

static size_t pack_with(uint8_t *packed, const uint8_t *record, size_t bytes, size_t stride)
{
    uint8_t *end = packed;

    *end++ = (uint8_t)stride;
    for (size_t at = 0; at < bytes;) {
        size_t predicted = 0, literals = 0;

        for (; is_predicted(record, bytes, at, stride); at++)
            predicted++;
        for (size_t runs; (runs = min_size(predicted / LONG_RUN, PREDICTED_MAX));
             predicted -= runs * LONG_RUN)
            *end++ = (uint8_t)(runs << LITERAL_BITS);
        while (literals < UINT8_MAX && at + literals < bytes &&
               !is_predicted(record, bytes, at + literals, stride))
            literals++;
        *end++ = (uint8_t)(predicted << LITERAL_BITS | min_size(literals, MANY_LITERALS));
        if (literals >= MANY_LITERALS)
            *end++ = (uint8_t)literals;
        end = mempcpy(end, record + at, literals);
        at += literals;
    }
    return (size_t)(end - packed);
}

size_t record_pack(uint8_t *packed, const void *record, size_t bytes)
{
    size_t best = 0, shortest = SIZE_MAX;

    while (bytes && !((const uint8_t *)record)[bytes - 1])
        bytes--;
    for (size_t stride = 0; stride <= min_size(bytes, STRIDE_MAX); stride++) {
        size_t length = pack_with(packed, record, bytes, stride);

        if (length < shortest) {
            shortest = length;
            best = stride;
        }
    }
    return pack_with(packed, record, bytes, best);
}

void record_unpack(void *record, size_t room, const uint8_t *packed, size_t packed_bytes)
{
    uint8_t *all = memset(record, 0, room);

    for (size_t in = 1, at = 0; in < packed_bytes && packed[in] && at < room;) {
        size_t literals = packed[in] & MANY_LITERALS;
        size_t predicted = (size_t)(packed[in++] >> LITERAL_BITS) * (literals ? 1 : LONG_RUN);

        if (literals == MANY_LITERALS && in < packed_bytes)
            literals = packed[in++];
        for (; predicted && at < room; predicted--, at++)
            all[at] = prediction(all, at, packed[0]);
        for (; literals && at < room && in < packed_bytes; literals--)
            all[at++] = packed[in++];
    }
}

bool record_publish(const void *record, size_t bytes, unsigned *round, struct errmsg *err)
{
    uint8_t packed[RECORD_PACKED_BYTES_MAX(RTE_VALUE_BYTES)];

    assert(bytes <= RTE_VALUE_BYTES);
    return rte_publish(packed, bytes ? record_pack(packed, record, bytes) : 0, round, err);
}

bool record_lookup(unsigned round, int rank, void *record, size_t room, struct errmsg *err)
{
    uint8_t packed[RTE_VALUE_BYTES];
    size_t bytes = min_size(RECORD_PACKED_BYTES_MAX(room), sizeof packed);

    if (!rte_lookup(round, rank, packed, bytes, err))
        return false;
    record_unpack(record, room, packed, bytes);
    return true;
}
