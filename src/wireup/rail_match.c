#include "wireup/rail_match.h"

struct rule {
    bool same_subnet, same_ordinal, takes_reserve;
};

static bool is_taken(const struct rail_match *match, size_t side, size_t rail)
{
    for (size_t i = 0; i < match->pair_count; i++)
        if (match->pairs[i][side] == rail)
            return true;
    return false;
}

static void apply(struct rail_match *match, struct rule rule)
{
    size_t most = rule.takes_reserve ? 1 : RAILS_MAX;

    for (size_t i = 0; i < match->rail_count[0]; i++) {
        for (size_t j = 0; j < match->rail_count[1] && match->pair_count < most; j++) {
            const struct rail *a = &match->rails[0][i], *b = &match->rails[1][j];

            if (!match->is_possible[i][j] || is_taken(match, 0, i) || is_taken(match, 1, j) ||
                (rule.same_subnet && a->subnet != b->subnet) ||
                (rule.same_ordinal && a->ordinal != b->ordinal) ||
                (!rule.takes_reserve && (a->is_fallback || b->is_fallback)))
                continue;
            match->pairs[match->pair_count][0] = i;
            match->pairs[match->pair_count++][1] = j;
        }
    }
}

void rail_match_solve(struct rail_match *match)
{
    match->pair_count = 0;
    /* Like with like first: separate fabrics may pose as one subnet. */
    apply(match, (struct rule){.same_subnet = true, .same_ordinal = true});
    apply(match, (struct rule){.same_subnet = true});
    apply(match, (struct rule){.same_subnet = true, .takes_reserve = true});
    /* On a routed network, each host has subnets of its own, and like ports are cabled alike. */
    if (!match->pair_count)
        apply(match, (struct rule){.same_ordinal = true});
    apply(match, (struct rule){.same_ordinal = true, .takes_reserve = true});
    apply(match, (struct rule){.takes_reserve = true});
}
