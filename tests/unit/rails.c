/* Which ports of two ranks are paired. */
#include "base/errmsg.h"
#include "check.h"
#include "wireup/rail_match.h"

#include <string.h>

/* A port is written as its subnet's letter and its ordinal; a capital marks a fallback. */
static const char *pairs(const char *lower, const char *higher)
{
    const char *sides[] = {lower, higher};
    struct rail rails[2][PORTS_OPEN_MAX];
    struct rail_match match = {{rails[0], rails[1]}};
    static struct errmsg text;

    memset(match.is_possible, true, sizeof match.is_possible);
    for (size_t side = 0; side < 2; side++)
        for (const char *port = sides[side]; *port; port += 2)
            rails[side][match.rail_count[side]++] =
                (struct rail){(uint64_t)(port[0] | ' '), .ordinal = (uint8_t)port[1],
                              .is_fallback = port[0] < 'a'};
    rail_match_solve(&match);
    text.text[0] = '\0';
    for (size_t i = 0; i < match.pair_count; i++)
        errmsg_append(&text, "%s%.2s-%.2s", i ? " " : "", lower + 2 * match.pairs[i][0],
                      higher + 2 * match.pairs[i][1]);
    return text.text;
}

TEST(ports_are_paired_by_subnet)
{
    CHECK_TEXT(pairs("a0b1", "b0a1"), "a0-a1 b1-b0");
    CHECK_TEXT(pairs("a0b1", "b1c2"), "b1-b1");
    CHECK_TEXT(pairs("a0a1", "a1a0"), "a0-a0 a1-a1");
    CHECK_TEXT(pairs("a0a1", "a2a3"), "a0-a2 a1-a3");
}

TEST(a_fallback_serves_only_ranks_that_have_nothing_else_in_common)
{
    CHECK_TEXT(pairs("b1A0", "b1A0"), "b1-b1");
    CHECK_TEXT(pairs("a0", "b1A0"), "a0-A0");
    CHECK_TEXT(pairs("b1A0", "c2A0"), "A0-A0");
}

TEST(on_a_routed_network_like_ports_are_paired)
{
    CHECK_TEXT(pairs("a0b1", "d1c0"), "a0-c0 b1-d1");
    CHECK_TEXT(pairs("b1A0", "c0"), "A0-c0");
    CHECK_TEXT(pairs("b1", "c0"), "b1-c0");
}
