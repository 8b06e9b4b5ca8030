#include "match/topology.h"

#include "base/heap.h"

bool topology_declare(struct topology *topology, const int extents[], int axes, const int order[],
                      int rank)
{
    size_t count = (size_t)axes;
    int *table = heap_allocate(3 * count, sizeof *table);

    if (!table)
        return false;
    *topology = (struct topology){axes, table, table + count, table + 2 * count};
    for (int axis = 0; axis < axes; axis++) {
        topology->extents[axis] = extents[axis];
        topology->order[axis] = order ? order[axis] : axis;
    }
    topology_coordinates(topology, rank, topology->coordinates);
    return true;
}

void topology_release(struct topology *topology)
{
    free(topology->extents);
    *topology = (struct topology){0};
}

void topology_coordinates(const struct topology *topology, int rank, int coordinates[])
{
    for (int i = 0; i < topology->axes; i++) {
        int axis = topology->order[i];

        coordinates[axis] = rank % topology->extents[axis];
        rank /= topology->extents[axis];
    }
}

int topology_rank(const struct topology *topology, const int coordinates[])
{
    int rank = 0;

    for (int i = topology->axes; i-- > 0;) {
        int axis = topology->order[i];
        int extent = topology->extents[axis];
        int place = coordinates[axis] % extent;

        rank = rank * extent + (place < 0 ? place + extent : place);
    }
    return rank;
}

int topology_neighbour(const struct topology *topology, int rank, int axis, bool forward)
{
    int last = topology->extents[axis] - 1;
    int place = topology->coordinates[axis];
    int step = 1;

    for (int i = 0; topology->order[i] != axis; i++)
        step *= topology->extents[topology->order[i]];
    if (forward)
        return place == last ? rank - last * step : rank + step;
    return place == 0 ? rank + last * step : rank - step;
}
