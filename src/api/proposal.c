/* QMP_propose_topology: the grid and axis order that suit the hosts. */
#include "api/api.h"

#include "base/heap.h"
#include "base/log.h"
#include "coll/coll.h"
#include "place/grid.h"
#include "sys/host_identity.h"

#include <limits.h>

static QMP_status_t check_problem(const char *call, const struct comm *comm, const int lattice[],
                                  int axes, const int dims[], const int map[])
{
    QMP_status_t status = check_comm(call, comm);

    if (status || (status = check_array(call, lattice, "the lattice", axes)) ||
        (status = check_array(call, dims, "the place for the extents", axes)) ||
        (status = check_array(call, map, "the place for the axis order", axes)))
        return status;
    if (axes > GRID_AXES_MAX)
        return usage_error(call, QMP_INVALID_ARG, "%d dimensions are more than its limit of %d",
                           axes, GRID_AXES_MAX);
    for (int axis = 0; axis < axes; axis++)
        if (lattice[axis] < 1)
            return soft_error(call, QMP_ERROR, "axis %d has the extent %d", axis, lattice[axis]);
    return QMP_SUCCESS;
}

static QMP_status_t propose(const char *call, struct comm *comm, const int lattice[], int axes,
                            int dims[], int map[])
{
    QMP_status_t status = check_problem(call, comm, lattice, axes, dims, map);
    uint64_t sites = 1;

    if (status)
        return status;
    for (int axis = 0; axis < axes; axis++)
        if (__builtin_mul_overflow(sites, lattice[axis], &sites) ||
            sites / (uint64_t)comm->size > INT_MAX)
            return soft_error(call, QMP_ERROR, "a node would have more than %d sites", INT_MAX);
    api_enter();
    uint64_t *hosts = heap_allocate((size_t)comm->size, sizeof *hosts);

    if (!hosts)
        fatal(QMP_NOMEM_ERR, "out of memory in %s", call);
    hosts[comm->rank] = host_identity();
    coll_allgather(comm, hosts, sizeof *hosts, COLL_PROPOSAL);
    struct grid_problem problem = {lattice, axes, hosts, comm->size, sites / (uint64_t)comm->size};
    enum grid_result result = grid_propose(&problem, dims, map);

    api_leave();
    free(hosts);
    if (result == GRID_OUT_OF_MEMORY)
        return soft_error(call, QMP_NOMEM_ERR, "out of memory");
    if (result == GRID_DOES_NOT_FIT)
        return soft_error(call, QMP_ERROR, "the lattice cannot be divided evenly among %d nodes",
                          comm->size);
    return QMP_SUCCESS;
}

ON_COMM(QMP_status_t, propose_topology, (const int lattice[], int ndim, int dims[], int map[]),
        propose(CALL, on, lattice, ndim, dims, map));
