/* The proposed grid, against a search through all grids with the library's own rank numbering. */
#include "place/grid.h"
#include "check.h"
#include "match/topology.h"

enum { AXES = 3, RANKS_MAX = 48 };

static uint64_t surface_between_hosts(const struct grid_problem *problem, const int extents[],
                                      const int order[])
{
    uint64_t sites = 0;

    for (int rank = 0; rank < problem->ranks; rank++) {
        struct topology grid;

        CHECK(topology_declare(&grid, extents, problem->axes, order, rank));
        for (int axis = 0; axis < AXES; axis++)
            if (problem->hosts[topology_neighbour(&grid, rank, axis, true)] != problem->hosts[rank])
                sites += problem->local_sites / (uint64_t)(problem->lattice[axis] / extents[axis]);
        topology_release(&grid);
    }
    return sites;
}

static uint64_t least_surface(const struct grid_problem *problem)
{
    static const int orders[][AXES] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                       {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    const int *lattice = problem->lattice;
    uint64_t least = UINT64_MAX;

    for (int x = 1; x <= problem->ranks; x++) {
        for (int y = 1; x * y <= problem->ranks; y++) {
            int z = problem->ranks / (x * y);

            if (x * y * z != problem->ranks || lattice[0] % x || lattice[1] % y || lattice[2] % z)
                continue;
            for (size_t i = 0; i < COUNT_OF(orders); i++)
                least =
                    min_size(least, surface_between_hosts(problem, (int[]){x, y, z}, orders[i]));
        }
    }
    return least;
}

TEST(no_grid_has_less_surface_between_hosts_than_the_proposed_one)
{
    static const int lengths[] = {2, 3, 4, 6, 8, 12, 24, 48},
                     counts[] = {1, 2, 5, 6, 8, 12, 16, 24, 36, 48};
    uint64_t random = 4, hosts[RANKS_MAX];
    int found = 0;

    for (int round = 0; round < 300; round++) {
        int lattice[AXES], extents[AXES], order[AXES],
            ranks = counts[random_below(&random, COUNT_OF(counts))];
        size_t spread = 1 + random_below(&random, 8), sites = 1;

        for (int axis = 0; axis < AXES; axis++)
            sites *= (size_t)(lattice[axis] = lengths[random_below(&random, COUNT_OF(lengths))]);
        /* In blocks, in turn, or at random. */
        for (size_t rank = 0; rank < (size_t)ranks; rank++)
            hosts[rank] = round % 3 == 0   ? rank / spread
                          : round % 3 == 1 ? rank % spread
                                           : random_below(&random, spread);
        struct grid_problem problem = {lattice, AXES, hosts, ranks, sites / (size_t)ranks};
        uint64_t least = least_surface(&problem);

        test_context("round %d", round);
        CHECK_EQUAL(grid_propose(&problem, extents, order),
                    least == UINT64_MAX ? GRID_DOES_NOT_FIT : GRID_FOUND);
        if (least == UINT64_MAX)
            continue;
        found++;
        CHECK_EQUAL(extents[0] * extents[1] * extents[2], ranks);
        CHECK_EQUAL(surface_between_hosts(&problem, extents, order), least);
    }
    CHECK(found > 150);
}

TEST(the_axis_that_is_cut_between_hosts_counts_slowest)
{
    static const uint64_t hosts[] = {7, 7, 7, 7, 9, 9, 9, 9};
    int extents[2], order[2];

    CHECK_EQUAL(
        grid_propose(&(struct grid_problem){(int[]){30, 4}, 2, hosts, 8, 15}, extents, order),
        GRID_FOUND);
    CHECK(extents[0] == 2 && extents[1] == 4 && order[0] == 1 && order[1] == 0);
}
