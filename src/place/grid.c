/*
 * Along an axis, a rank's neighbour is `step` ranks further, where the step is the product of the
 * faster axes' extents. So the surface that an axis sends between hosts depends only on its step
 * and extent, and the best grid is built from the best ways to finish each set of faster axes.
 */
#include "place/grid.h"

#include "base/heap.h"

/* The best way to place the remaining axes. */
struct solution {
    bool is_possible;
    uint64_t between_hosts, between_ranks; /* sites */
    int axis;
    size_t next_step;
};

struct search {
    const struct grid_problem *problem;
    int *divisors; /* of the number of ranks, ascending; a step is an index here */
    size_t divisor_count;
    uint64_t *crossings;        /* by step and next step; the count plus one, or 0 if unknown */
    struct solution *solutions; /* by the set of axes that are placed, and step */
};

static size_t list_divisors(int number, int *divisors)
{
    size_t count = 0;

    for (int divisor = 1; divisor <= number / 2 || divisor == 1; divisor++) {
        if (number % divisor == 0 && divisors)
            divisors[count] = divisor;
        count += number % divisor == 0;
    }
    if (number > 1 && divisors)
        divisors[count] = number;
    return count + (number > 1);
}

/* How many ranks have their forward neighbour on another host. */
static uint64_t crossings(const struct search *search, size_t step, size_t next_step)
{
    const struct grid_problem *problem = search->problem;
    uint64_t *known = &search->crossings[step * search->divisor_count + next_step];
    int distance = search->divisors[step], ring = search->divisors[next_step];

    if (*known)
        return *known - 1;
    for (const uint64_t *host = problem->hosts; host < problem->hosts + problem->ranks;
         host += ring)
        for (int i = 0; i < ring; i++)
            *known += host[i] != host[i < ring - distance ? i + distance : i - (ring - distance)];
    return (*known)++;
}

static struct solution *solution_at(const struct search *search, unsigned placed, size_t step)
{
    return &search->solutions[placed * search->divisor_count + step];
}

static void try_axis(const struct search *search, unsigned placed, size_t step, int axis)
{
    const struct grid_problem *problem = search->problem;
    struct solution *best = solution_at(search, placed, step);

    for (size_t next = step; next < search->divisor_count; next++) {
        struct solution rest = *solution_at(search, placed | 1U << axis, next);
        int extent = search->divisors[next] / search->divisors[step];

        if (!rest.is_possible || search->divisors[next] % search->divisors[step] ||
            problem->lattice[axis] % extent)
            continue;
        uint64_t face =
            extent > 1 ? problem->local_sites / (uint64_t)(problem->lattice[axis] / extent) : 0;

        rest.between_hosts += face ? face * crossings(search, step, next) : 0;
        rest.between_ranks += face * (uint64_t)problem->ranks;
        if (!best->is_possible || rest.between_hosts < best->between_hosts ||
            (rest.between_hosts == best->between_hosts && rest.between_ranks < best->between_ranks))
            *best = (struct solution){true, rest.between_hosts, rest.between_ranks, axis, next};
    }
}

static bool solve(const struct search *search, int extents[], int order[])
{
    int axes = search->problem->axes;
    unsigned placed = (1U << axes) - 1;

    solution_at(search, placed, search->divisor_count - 1)->is_possible = true;
    while (placed--)
        for (size_t step = 0; step < search->divisor_count; step++)
            for (int axis = 0; axis < axes; axis++)
                if (!(placed >> axis & 1))
                    try_axis(search, placed, step, axis);
    if (!solution_at(search, 0, 0)->is_possible)
        return false;
    placed = 0;
    for (size_t step = 0, i = 0; i < (size_t)axes; i++) {
        const struct solution *best = solution_at(search, placed, step);

        order[i] = best->axis;
        extents[best->axis] = search->divisors[best->next_step] / search->divisors[step];
        placed |= 1U << best->axis;
        step = best->next_step;
    }
    return true;
}

enum grid_result grid_propose(const struct grid_problem *problem, int extents[], int order[])
{
    size_t count = list_divisors(problem->ranks, NULL);
    struct search search = {
        problem,
        heap_allocate(count, sizeof *search.divisors),
        count,
        heap_allocate(count * count, sizeof *search.crossings),
        heap_allocate(count << problem->axes, sizeof *search.solutions),
    };
    enum grid_result result = GRID_OUT_OF_MEMORY;

    if (search.divisors && search.crossings && search.solutions) {
        list_divisors(problem->ranks, search.divisors);
        result = solve(&search, extents, order) ? GRID_FOUND : GRID_DOES_NOT_FIT;
    }
    free(search.divisors);
    free(search.crossings);
    free(search.solutions);
    return result;
}
