#include "wireup/port_tally.h"

#include "job/job.h"
#include "wireup/boot_reduce.h"

#include <string.h>

/* More links than this can all have one host at an end only if that is the host of rank 0. */
enum { STAR_LINKS_MAX = 4 };

struct ballot {
    uint32_t root;              /* the highest wins */
    int32_t ranks[ADOPTED_MAX]; /* the lowest that ask for adoption, and then zeros */
};

_Static_assert(sizeof(struct ballot) <= BOOT_REDUCE_BYTES_MAX,
               "a bootstrap reduction can carry it");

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

struct survey survey_of(const struct link *link, size_t port_count)
{
    size_t heard = link_joined_ports(link);

    if (link->kind != LINK_PROBED)
        return (struct survey){0};
    return (struct survey){
        .links = 1,
        .deaf_links = !heard,
        .best = (uint8_t)(2 * heard + (heard == port_count)),
        .shortfall = (uint8_t)(heard < port_count ? PROBED_PORTS_MAX - heard : 0),
    };
}

static void merge_survey(const struct boot_reduction *reduction, const void *value, UNUSED int rank)
{
    struct survey *own = reduction->value;
    const struct survey *other = value;

    own->links = (uint8_t)min_size((size_t)own->links + other->links, UINT8_MAX);
    own->deaf_links = (uint8_t)min_size((size_t)own->deaf_links + other->deaf_links, UINT8_MAX);
    own->best = (uint8_t)max_size(own->best, other->best);
    own->shortfall = (uint8_t)max_size(own->shortfall, other->shortfall);
    own->has_other_sender |= other->has_other_sender;
    own->is_futile |= other->is_futile;
}

bool survey_reduce(struct survey *survey, struct errmsg *err)
{
    return boot_reduce(&(struct boot_reduction){survey, sizeof *survey, merge_survey}, err);
}

bool survey_has_many_deaf(const struct survey *all)
{
    return !all->is_futile && all->deaf_links > ADOPTED_MAX;
}

bool survey_doubts_hub(const struct survey *all)
{
    return all->links > 1 && (all->links <= STAR_LINKS_MAX || !all->has_other_sender) &&
           all->best % 2 == 0;
}

/* Whether any of the links in `some` needs it. */
static bool needs_adoption(const struct survey *all, const struct survey *some)
{
    return some->shortfall && (some->deaf_links || survey_doubts_hub(all) ||
                               PROBED_PORTS_MAX - some->shortfall < all->best / 2);
}

bool survey_calls_for_adoption(const struct survey *all)
{
    return !all->is_futile && needs_adoption(all, all) && (all->best || !survey_has_many_deaf(all));
}

static void merge_ballot(const struct boot_reduction *reduction, const void *value, UNUSED int rank)
{
    struct ballot *own = reduction->value;
    const struct ballot *other = value;
    size_t count = 0;

    own->root = own->root > other->root ? own->root : other->root;
    while (count < ADOPTED_MAX && own->ranks[count])
        count++;
    memcpy(own->ranks + count, other->ranks, (ADOPTED_MAX - count) * sizeof *own->ranks);
}

/*
 * The root is the first host that has sent on a best link, since that shows that it can send. If a
 * hub is in doubt, it is the last host that has received on one, which is no other host's parent.
 */
bool survey_plan_adoption(const struct survey *all, const struct survey *own, struct link_map *map,
                          struct errmsg *err)
{
    struct ballot ballot = {.ranks = {needs_adoption(all, own) ? job.rank : 0}};
    bool avoids_hub = survey_doubts_hub(all);
    struct adoption *adoption = &map->adoption;

    if (own->links && own->best == all->best) {
        int sender = tree_parent(job.rank);

        if (!links_find_leader(map, &sender, err))
            return false;
        ballot.root = (uint32_t)(avoids_hub ? job.rank : job.size - sender);
    }
    if (!boot_reduce(&(struct boot_reduction){&ballot, sizeof ballot, merge_ballot}, err))
        return false;
    adoption->root = avoids_hub ? (int)ballot.root : job.size - (int)ballot.root;
    if (adoption->root)
        adoption->ranks[adoption->count++] = 0;
    for (size_t i = 0; i < ADOPTED_MAX && ballot.ranks[i]; i++)
        if (ballot.ranks[i] != adoption->root)
            adoption->ranks[adoption->count++] = ballot.ranks[i];
    return true;
}
