#include "wireup/port_survey.h"

#include "job/job.h"
#include "wireup/boot_reduce.h"
#include "wireup/port_tree.h"

#include <string.h>

/* With more links than this, the tree has two that share no host. */
enum { STAR_LINKS_MAX = 4 };

struct ballot {
    uint32_t root;              /* the highest wins */
    int32_t ranks[ADOPTED_MAX]; /* the lowest that ask for adoption, and then zeros */
};

_Static_assert(sizeof(struct ballot) <= BOOT_REDUCE_BYTES_MAX,
               "a bootstrap reduction can carry it");

struct survey survey_of(const struct link *link, size_t port_count)
{
    size_t heard = 0;

    if (link->kind != LINK_PROBED)
        return (struct survey){0};
    for (size_t i = 0; i < port_count; i++)
        heard += link_follow(link, port_bit(i)) != 0;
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

/* If one host is on every link, a port that is silent on all of them may be that host's fault. */
static bool may_have_faulty_hub(const struct survey *all)
{
    return all->links > 1 && all->links <= STAR_LINKS_MAX && all->best % 2 == 0;
}

/* Whether any of the links in `some` needs it. */
static bool needs_adoption(const struct survey *all, const struct survey *some)
{
    return some->shortfall && (some->deaf_links || may_have_faulty_hub(all) ||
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
    bool avoids_hub = may_have_faulty_hub(all);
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
