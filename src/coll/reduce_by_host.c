/*
 * Reductions in which one rank speaks for each host.
 *
 * The ranks of a host form groups of up to 8, those form groups again, and the first rank of each
 * collects what its parts have. The hosts are grouped in the same way, but there each leader gets
 * what all other parts have, so all end with the result. They then hand it down within their hosts.
 *
 * What a set of ranks has is the value of each largest subtree that lies wholly within it, in rank
 * order. Whoever has two siblings combines them, and nothing else is ever combined.
 */
#include "base/heap.h"
#include "coll/reduction.h"
#include "coll/tree.h"

#include <string.h>

enum { RADIX_MAX = 1 << RADIX_BITS_MAX };

/* Some adjacent ranks of a host may cut two of its subtrees. */
enum { PART_WIDTH_MAX = WIDTH_MAX + 2 * TREE_LEVELS_MAX };

int radix_levels(int members, unsigned radix_bits)
{
    return members > 1 ? (int)(floor_log2((uint64_t)members - 1) / radix_bits) + 1 : 0;
}

/* Powers of two, so that the parts are subtrees where they can be, and as equal as they can be. */
int radix_at(int members, unsigned radix_bits, int level)
{
    int bits = radix_levels(members, 1), levels = radix_levels(members, radix_bits);

    return 1 << (bits / levels + (level < bits % levels));
}

/* Adjacent hosts, or adjacent ranks of this host, in parts whose sizes differ by at most one. */
struct group {
    int first, count;
    int parts, own_part;
};

static int part_first(const struct group *group, int part)
{
    return group->first + (int)((int64_t)part * group->count / group->parts);
}

static int part_size(const struct group *group, int part)
{
    return part_first(group, part + 1) - part_first(group, part);
}

static struct group group_of(int first, int count, int radix)
{
    return (struct group){first, count, count < radix ? count : radix};
}

/* From the smallest that has this member to that of all. Returns their number. */
static int find_groups(int members, int own, unsigned radix_bits,
                       struct group groups[TREE_LEVELS_MAX])
{
    int levels = radix_levels(members, radix_bits), first = 0, count = members;

    for (int level = levels - 1; level >= 0; level--) {
        struct group *group = &groups[level];

        *group = group_of(first, count, radix_at(members, radix_bits, level));
        while (part_first(group, group->own_part + 1) <= own)
            group->own_part++;
        first = part_first(group, group->own_part);
        count = part_size(group, group->own_part);
    }
    assert(count == 1);
    return levels;
}

/* ---- The subtrees of a set of ranks ---- */

/*
 * With one leaf for each rank of a pair and two for any other rank, the tree is perfect, so its
 * subtrees are the aligned runs of a power of two of leaves.
 */
struct subtree {
    uint32_t first, leaves;
    char *value;
};

struct subtrees {
    int pairs;      /* of the tree */
    int first, end; /* the adjacent ranks that have been added last, and are not listed yet */
    int count;      /* those beyond the room are only counted */
    struct subtree items[PART_WIDTH_MAX];
};

static void subtrees_begin(struct subtrees *set, const struct host_map *map)
{
    set->pairs = map->size - (1 << floor_log2((uint64_t)map->size));
    set->first = set->end = set->count = 0;
}

static uint32_t first_leaf(const struct subtrees *set, int rank)
{
    return rank < 2 * set->pairs ? (uint32_t)rank : 2 * (uint32_t)(rank - set->pairs);
}

static void subtrees_end(struct subtrees *set)
{
    uint32_t end = first_leaf(set, set->end);

    for (uint32_t leaf = first_leaf(set, set->first), leaves; leaf < end; leaf += leaves) {
        leaves = UINT32_C(1) << floor_log2(end - leaf);
        if (leaf % leaves)
            leaves = leaf & -leaf;
        if (set->count++ < PART_WIDTH_MAX)
            set->items[set->count - 1] = (struct subtree){leaf, leaves};
    }
}

/* In rank order. */
static void subtrees_add(struct subtrees *set, int first, int count)
{
    if (first != set->end) {
        subtrees_end(set);
        set->first = first;
    }
    set->end = first + count;
}

static void subtrees_of_places(struct subtrees *set, const struct host_map *map, int first,
                               int count)
{
    subtrees_begin(set, map);
    for (int place = first; place < first + count; place++)
        subtrees_add(set, map->local_ranks[place], 1);
    subtrees_end(set);
}

static int by_first_rank(const void *left, const void *right)
{
    return ((const struct rank_run *)left)->first - ((const struct rank_run *)right)->first;
}

static bool subtrees_of_hosts(struct subtrees *set, const struct host_map *map, int first,
                              int count)
{
    subtrees_begin(set, map);
    if (host_map_is_in_blocks(map)) {
        subtrees_add(set, map->ranks_before[first],
                     map->ranks_before[first + count] - map->ranks_before[first]);
    } else {
        size_t run_count = (size_t)(map->runs_before[first + count] - map->runs_before[first]);
        struct rank_run *runs = heap_allocate(run_count, sizeof *runs);

        if (!runs)
            return false;
        memcpy(runs, &map->runs_by_host[map->runs_before[first]], run_count * sizeof *runs);
        qsort(runs, run_count, sizeof *runs, by_first_rank);
        for (size_t i = 0; i < run_count; i++)
            subtrees_add(set, runs[i].first, runs[i].count);
        free(runs);
    }
    subtrees_end(set);
    return true;
}

/* Each host's groups are looked at once, by their first host. */
static int find_width(const struct host_map *map, unsigned radix_bits)
{
    struct group groups[TREE_LEVELS_MAX];
    struct subtrees set;
    int width = 1;

    for (int host = 0; host < map->host_count; host++) {
        int levels = find_groups(map->host_count, host, radix_bits, groups);

        for (const struct group *group = groups;
             group < groups + levels && part_first(group, group->own_part) == host; group++) {
            if (!subtrees_of_hosts(&set, map, host, part_size(group, group->own_part)))
                return 0;
            if (set.count > WIDTH_MAX)
                return WIDTH_MAX + 1;
            width = set.count > width ? set.count : width;
        }
    }
    return width;
}

int by_host_width(struct host_map *map, unsigned radix_bits)
{
    int *width = &map->widths[radix_bits - 1];

    return *width ? *width : (*width = find_width(map, radix_bits));
}

/* ---- The schedule ---- */

struct builder {
    struct host_map *map;
    unsigned radix_bits;       /* between hosts */
    struct schedule *schedule; /* NULL to measure it */
    struct span data;
    size_t stride; /* between the values of a message */
    char *scratch;
    size_t scratch_bytes, step_count;

    /* This rank's own values, which are adjacent; during a round, also those that it receives. */
    int count;
    struct subtree held[RADIX_MAX * PART_WIDTH_MAX];
};

static void add(struct builder *builder, struct step step)
{
    builder->step_count++;
    if (builder->schedule)
        schedule_add(builder->schedule, step);
}

static void add_message(struct builder *builder, enum step_type type, int rank, char *values,
                        int count)
{
    size_t bytes = (size_t)(count - 1) * builder->stride + builder->data.bytes;

    add(builder, (struct step){(uint8_t)type, .rank = rank, {values, bytes}});
}

static void add_wait(struct builder *builder)
{
    add(builder, (struct step){STEP_WAIT});
}

static void add_copy(struct builder *builder, char *to, char *from)
{
    add(builder, (struct step){STEP_COPY, .data = {from, builder->data.bytes}, .target = to});
}

static char *take_scratch(struct builder *builder, int values)
{
    char *start = address_at(builder->scratch, (ptrdiff_t)builder->scratch_bytes);

    builder->scratch_bytes += align_up((size_t)values * builder->stride, CACHE_LINE);
    return start;
}

static char *value_at(const struct builder *builder, char *values, int index)
{
    return address_at(values, (ptrdiff_t)((size_t)index * builder->stride));
}

static void receive(struct builder *builder, int from, const struct subtrees *set)
{
    char *values = take_scratch(builder, set->count);

    assert(set->count <= PART_WIDTH_MAX);
    add_message(builder, STEP_RECV, from, values, set->count);
    for (int i = 0; i < set->count; i++) {
        builder->held[builder->count] = set->items[i];
        builder->held[builder->count++].value = value_at(builder, values, i);
    }
}

static int by_first_leaf(const void *left, const void *right)
{
    const struct subtree *a = left, *b = right;

    return (a->first > b->first) - (a->first < b->first);
}

static bool are_siblings(const struct subtree *lower, const struct subtree *higher)
{
    return lower->leaves == higher->leaves && (lower->first ^ lower->leaves) == higher->first;
}

/* The result stays in the program's buffer where it can, which saves the last copy. */
static void combine_siblings(struct builder *builder, struct subtree *lower, char *higher)
{
    bool stays_lower = higher != builder->data.start;
    struct span other = {stays_lower ? higher : lower->value, builder->data.bytes};

    lower->value = stays_lower ? lower->value : higher;
    lower->leaves *= 2;
    add(builder, step_reduce(stays_lower, lower->value, other));
}

/* Ends a round. */
static void combine(struct builder *builder)
{
    struct subtree *held = builder->held;
    int kept = 0;

    add_wait(builder);
    qsort(held, (size_t)builder->count, sizeof *held, by_first_leaf);
    for (int i = 0; i < builder->count; i++)
        for (held[kept++] = held[i]; kept > 1 && are_siblings(&held[kept - 2], &held[kept - 1]);
             kept--)
            combine_siblings(builder, &held[kept - 2], held[kept - 1].value);
    builder->count = kept;
    if (kept == 1)
        return;
    char *values = take_scratch(builder, kept);

    for (int i = 0; i < kept; i++) {
        add_copy(builder, value_at(builder, values, i), held[i].value);
        held[i].value = value_at(builder, values, i);
    }
}

static void send_held(struct builder *builder, int to)
{
    add_message(builder, STEP_SEND, to, builder->held->value, builder->count);
}

static void collect_from_parts(struct builder *builder, const struct group *group)
{
    struct subtrees set;

    for (int part = 1; part < group->parts; part++) {
        subtrees_of_places(&set, builder->map, part_first(group, part), part_size(group, part));
        receive(builder, builder->map->local_ranks[part_first(group, part)], &set);
    }
    combine(builder);
}

/* Which member of `from` sends to this member of `to`. Several larger parts share out the rest. */
static int sender_for(const struct group *group, int from, int to, int offset)
{
    int size = part_size(group, from);

    return offset < size ? offset : to % size;
}

/*
 * Unless the ranks are in blocks, to find the subtrees of a part takes a sort, which would cost
 * more than the reduction. So the map keeps them. NULL when out of memory.
 */
static const struct subtrees *subtrees_of_part(struct builder *builder, const struct group *group,
                                               int level, int part, struct subtrees *set)
{
    struct host_map *map = builder->map;
    struct subtrees **kept = &map->sets_of_parts[builder->radix_bits - 1];

    if (!host_map_is_in_blocks(map)) {
        size_t levels = (size_t)radix_levels(map->host_count, builder->radix_bits);

        if (!*kept && !(*kept = heap_allocate(levels << builder->radix_bits, sizeof **kept)))
            return NULL;
        set = *kept + (level << builder->radix_bits) + part;
        if (set->count)
            return set;
    }
    return subtrees_of_hosts(set, map, part_first(group, part), part_size(group, part)) ? set
                                                                                        : NULL;
}

/* Each part begins with the next, so that none is everybody's target at once. */
static bool exchange_with_parts(struct builder *builder, const struct group *group, int level)
{
    const struct host_map *map = builder->map;
    int own = group->own_part, offset = map->own_host - part_first(group, own);
    struct subtrees room;

    for (int ahead = 1; ahead < group->parts; ahead++) {
        int part = (own + ahead) % group->parts, first = part_first(group, part);
        int last = part_size(group, part) - 1;

        if (offset <= last)
            send_held(builder, map->leaders[first + offset]);
        if (last > offset && sender_for(group, own, part, last) == offset)
            send_held(builder, map->leaders[first + last]);
    }
    for (int behind = group->parts - 1; behind; behind--) {
        int part = (own + behind) % group->parts, first = part_first(group, part);
        const struct subtrees *set = subtrees_of_part(builder, group, level, part, &room);

        if (!set)
            return false;
        receive(builder, map->leaders[first + sender_for(group, part, own, offset)], set);
    }
    combine(builder);
    return true;
}

static bool lead(struct builder *builder)
{
    struct group groups[TREE_LEVELS_MAX];
    int levels =
        find_groups(builder->map->host_count, builder->map->own_host, builder->radix_bits, groups);

    for (int level = 0; level < levels; level++)
        if (groups[level].parts > 1 && !exchange_with_parts(builder, &groups[level], level))
            return false;
    assert(builder->count == 1);
    if (builder->held->value != builder->data.start)
        add_copy(builder, builder->data.start, builder->held->value);
    return true;
}

static void follow(struct builder *builder, int parent)
{
    send_held(builder, parent);
    add_wait(builder);
    add_message(builder, STEP_RECV, parent, builder->data.start, 1);
    add_wait(builder);
}

/* The largest parts first, since they have the furthest to go. */
static void hand_down(struct builder *builder, const struct group groups[], int levels)
{
    size_t steps_before = builder->step_count;

    while (levels--)
        for (int part = 1; part < groups[levels].parts; part++)
            add_message(builder, STEP_SEND,
                        builder->map->local_ranks[part_first(&groups[levels], part)],
                        builder->data.start, 1);
    if (builder->step_count > steps_before)
        add_wait(builder);
}

static bool build(struct builder *builder)
{
    const struct host_map *map = builder->map;
    struct group groups[TREE_LEVELS_MAX];
    int levels = find_groups(map->local_count, map->own_place, RADIX_BITS_MAX, groups), level = 0;
    struct subtrees own;

    subtrees_of_places(&own, map, map->own_place, 1);
    builder->held[0] = (struct subtree){own.items->first, own.items->leaves, builder->data.start};
    builder->count = 1;
    for (; level < levels && !groups[level].own_part; level++)
        if (groups[level].parts > 1)
            collect_from_parts(builder, &groups[level]);
    if (level < levels)
        follow(builder, map->local_ranks[groups[level].first]);
    else if (!lead(builder))
        return false;
    hand_down(builder, groups, level);
    return true;
}

/* The program's own function may rely on the alignment that malloc gives. */
static void begin(struct builder *builder, const struct reduction_plan *plan,
                  const struct reduction *reduction, struct span data)
{
    builder->map = plan->hosts;
    builder->radix_bits = plan->algorithm - COLL_RADIX_2 + 1;
    builder->data = data;
    builder->stride = reduction && reduction->combine_whole
                          ? align_up(data.bytes, _Alignof(max_align_t))
                          : data.bytes;
    builder->scratch_bytes = builder->step_count = 0;
}

bool by_host_measure(struct reduction_plan *plan, const struct reduction *reduction, size_t bytes)
{
    struct builder builder;
    char unlike_scratch;

    begin(&builder, plan, reduction, (struct span){&unlike_scratch, bytes});
    builder.schedule = NULL;
    builder.scratch = NULL;
    if (!build(&builder))
        return false;
    plan->step_count = builder.step_count + 1;
    plan->scratch_bytes = builder.scratch_bytes;
    return true;
}

bool by_host_schedule(struct schedule *schedule, const struct reduction_plan *plan,
                      struct span data, char *scratch)
{
    struct builder builder;

    begin(&builder, plan, schedule->reduction, data);
    builder.schedule = schedule;
    builder.scratch = scratch;
    bool is_built = build(&builder);

    assert(builder.step_count < plan->step_count && builder.scratch_bytes <= plan->scratch_bytes);
    return is_built;
}
