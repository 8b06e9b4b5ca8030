#include "wireup/rail_match.h"

struct rule {
    bool same_subnet, same_ordinal, takes_reserve;
};

static bool is_taken(const struct pairing *pairing, size_t side, size_t rail)
{
    for (size_t i = 0; i < pairing->pair_count; i++)
        if (pairing->pairs[i][side] == rail)
            return true;
    return false;
}

static void apply(struct pairing *pairing, struct rule rule)
{
    size_t most = rule.takes_reserve ? 1 : RAILS_MAX;

    for (size_t i = 0; i < pairing->rail_count[0]; i++) {
        for (size_t j = 0; j < pairing->rail_count[1] && pairing->pair_count < most; j++) {
            const struct rail *a = &pairing->rails[0][i], *b = &pairing->rails[1][j];

            if (!pairing->is_possible[i][j] || is_taken(pairing, 0, i) || is_taken(pairing, 1, j) ||
                (rule.same_subnet && a->subnet != b->subnet) ||
                (rule.same_ordinal && a->ordinal != b->ordinal) ||
                (!rule.takes_reserve && (a->is_reserve || b->is_reserve)))
                continue;
            pairing->pairs[pairing->pair_count][0] = i;
            pairing->pairs[pairing->pair_count++][1] = j;
        }
    }
}

void pairing_solve(struct pairing *pairing)
{
    pairing->pair_count = 0;
    /* Like with like first: separate fabrics may pose as one subnet. */
    apply(pairing, (struct rule){.same_subnet = true, .same_ordinal = true});
    apply(pairing, (struct rule){.same_subnet = true});
    apply(pairing, (struct rule){.same_subnet = true, .takes_reserve = true});
    /* On a routed network, each host has subnets of its own, and like ports are cabled alike. */
    if (!pairing->pair_count)
        apply(pairing, (struct rule){.same_ordinal = true});
    apply(pairing, (struct rule){.same_ordinal = true, .takes_reserve = true});
    apply(pairing, (struct rule){.takes_reserve = true});
}
