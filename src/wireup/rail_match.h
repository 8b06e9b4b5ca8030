/* Which ports of two ranks talk to each other. Both ranks come to the same answer. */
#pragma once

#include "transport.h"

/* What a rank publishes of each interface, before its address. */
struct rail {
    uint64_t subnet;
    uint16_t address_bytes;
    uint8_t ordinal;     /* of the port among those of its host */
    uint8_t is_fallback; /* opened only for peers that the others cannot reach */
    uint8_t has_warning; /* rank 0 tells the user of its interfaces' limits, for the whole job */
    uint8_t unused[3];
};

struct rail_match {
    /* Side 0 is the lower rank. */
    const struct rail *rails[2];
    size_t rail_count[2];
    bool is_possible[PORTS_OPEN_MAX][PORTS_OPEN_MAX];

    size_t pairs[RAILS_MAX][2]; /* the first carries the packets */
    size_t pair_count;
};

void rail_match_solve(struct rail_match *match);
