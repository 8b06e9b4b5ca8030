#include "wireup/port_tally.h"

#include "wireup/boot_reduce.h"

port_set tally_widen(const struct tally *tally, port_set ports)
{
    for (port_set left = ports; left; left &= left - 1)
        ports |= tally->network[__builtin_ctz(left)];
    return ports;
}

void tally_join(struct tally *tally, port_set ports)
{
    port_set network = tally_widen(tally, ports);

    for (port_set left = network; __builtin_popcount(network) > 1 && left; left &= left - 1)
        tally->network[__builtin_ctz(left)] = network;
}

/* Of two sets that are disjoint one is kept, so ranks that have nothing spoil nothing. */
static port_set intersect(port_set own, port_set other)
{
    if (own & other)
        return own & other;
    return own ? own : other;
}

static void merge_tally(const struct boot_reduction *reduction, const void *value, UNUSED int rank)
{
    struct tally *own = reduction->value;
    const struct tally *other = value;

    own->is_inconclusive |= other->is_inconclusive;
    own->is_doubtful |= other->is_doubtful || !(own->common & other->common);
    own->spans_hosts |= other->spans_hosts;
    own->reached |= other->reached;
    own->common = intersect(own->common, other->common);
    own->kept = intersect(own->kept, other->kept);
    for (size_t i = 0; i < PROBED_PORTS_MAX; i++)
        tally_join(own, other->network[i]);
}

bool tally_reduce(struct tally *tally, struct errmsg *err)
{
    return boot_reduce(&(struct boot_reduction){tally, sizeof *tally, merge_tally}, err);
}

int tally_network_of(const struct tally *tally, port_set ports)
{
    return ports & tally->reached ? __builtin_ctz(tally_widen(tally, ports)) : NO_NETWORK;
}

int tally_best_common_network(const struct tally *tally, const struct port_offer *root)
{
    const struct offered_port *ports = root->ports;
    int best = NO_NETWORK;

    for (port_set left = tally->kept & tally->reached; left; left &= left - 1) {
        int each = tally_network_of(tally, left & -left);

        if (best == NO_NETWORK ||
            (ports[each].tier == ports[best].tier &&
             __builtin_popcount(tally->network[each]) > __builtin_popcount(tally->network[best])))
            best = each;
    }
    return best;
}

port_set tally_as_good_as(const struct tally *tally, const struct port_offer *root, port_set ports)
{
    port_set reached = ports & tally->reached, found = 0;

    for (size_t i = 0; reached && i < root->count; i++)
        if (root->ports[i].tier <= root->ports[__builtin_ctz(reached)].tier)
            found |= port_bit(i);
    return found & tally->reached;
}
