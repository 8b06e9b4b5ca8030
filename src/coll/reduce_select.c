/* Chooses the algorithm of a reduction. It must not depend on anything that one rank measures. */
#include "coll/reduction.h"
#include "coll/tree.h"
#include "wireup/iface.h"

#define HALVING_MIN (32 * KIB)
#define PIPELINE_MIN (256 * KIB)

/* The ranks of a host would all send the same bytes through one adapter. */
#define SHARED_HALVING_MIN (4 * KIB)

/* Of a message by host, which bounds the scratch. */
#define BY_HOST_BYTES_MAX (64 * KIB)

/*
 * Costs are those of the LogGP model, in the bytes that a link of 100 Gb/s carries in that time.
 * Sending and receiving a short message takes a rank about 0.15 us, and the message arrives after
 * about 1 us. With TCP the two are more like 6 and 20 us, so fewer go at once.
 */
enum { OVERHEAD = 2048, LATENCY = 7 * OVERHEAD, LATENCY_OF_TCP = 3 * OVERHEAD };

static uint64_t step_cost(int messages, size_t bytes)
{
    bool has_tcp = transport_states[transport_with(TRANSPORT_IS_LAST_RESORT)].is_published;

    return (has_tcp ? LATENCY_OF_TCP : LATENCY) + (uint64_t)messages * (OVERHEAD + bytes);
}

/* Only steps between hosts count. Unless the ranks are in blocks, there may be more of those. */
static uint64_t flat_cost(const struct host_map *map, size_t bytes)
{
    bool has_pairs = map->size & (map->size - 1);
    int steps = radix_levels(map->host_count, 1) + (map->most_ranks == 1 && has_pairs);

    return (uint64_t)steps * step_cost(map->most_ranks, bytes);
}

static uint64_t by_host_cost(const struct host_map *map, unsigned radix_bits, size_t bytes)
{
    uint64_t cost = 0;

    for (int level = 0; level < radix_levels(map->host_count, radix_bits); level++) {
        int radix = radix_at(map->host_count, radix_bits, level);

        cost += step_cost((radix < map->host_count ? radix : map->host_count) - 1, bytes);
    }
    return cost;
}

static bool choose_radix(struct host_map *map, size_t bytes, enum coll_algorithm *algorithm)
{
    uint64_t least = flat_cost(map, bytes);

    for (unsigned bits = 1; bits <= RADIX_BITS_MAX; bits++) {
        size_t width = (size_t)by_host_width(map, bits);
        uint64_t cost = by_host_cost(map, bits, width * bytes);

        if (!width)
            return false;
        if (width > WIDTH_MAX || width * bytes > BY_HOST_BYTES_MAX || cost >= least)
            continue;
        least = cost;
        *algorithm = COLL_RADIX_2 + bits - 1;
    }
    return true;
}

static enum coll_algorithm choose_flat(const struct host_map *map,
                                       const struct reduction *reduction, size_t bytes)
{
    if (!reduction || !reduction->combine)
        return COLL_WHOLE;
    if (map && bytes >= PIPELINE_MIN)
        return COLL_PIPELINED;
    return bytes >= (map && map->most_ranks > 1 ? SHARED_HALVING_MIN : HALVING_MIN) ? COLL_SEGMENTED
                                                                                    : COLL_WHOLE;
}

bool reduction_plan(struct comm *comm, const struct reduction *reduction, size_t bytes,
                    struct reduction_plan *plan)
{
    struct host_map *map;

    if (!comm_find_hosts(comm, &map))
        return false;
    /* On each level and in the pair: two messages and a wait each way, and a reduction. */
    size_t steps = 7 * (size_t)(floor_log2((uint64_t)comm->size) + 1);

    *plan = (struct reduction_plan){choose_flat(map, reduction, bytes), map, steps + 1, bytes};
    if (plan->algorithm == COLL_PIPELINED)
        plan->step_count = PIPELINE_DEPTH * steps + 2;
    if (map && bytes < HALVING_MIN && !choose_radix(map, bytes, &plan->algorithm))
        return false;
    return plan->algorithm < COLL_RADIX_2 || by_host_measure(plan, reduction, bytes);
}

bool schedule_reduction(struct schedule *schedule, const struct reduction_plan *plan,
                        struct span data, char *scratch)
{
    schedule_set_algorithm(schedule, plan->algorithm);
    if (plan->algorithm >= COLL_RADIX_2)
        return by_host_schedule(schedule, plan, data, scratch);
    if (plan->algorithm == COLL_PIPELINED)
        flat_schedule_pipelined(schedule, data, scratch);
    else
        flat_schedule(schedule, plan->algorithm == COLL_SEGMENTED, data, scratch);
    return true;
}
