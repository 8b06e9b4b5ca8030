#include "api/api.h"

#include <stdlib.h>

static QMP_status_t check_fit(const char *call, const struct comm *comm, const int dims[], int ndim)
{
    double nodes = 1; /* exact wherever it could equal the size, and free of overflow */

    for (int axis = 0; axis < ndim; axis++) {
        if (dims[axis] < 1)
            return soft_error(call, QMP_INVALID_ARG, "axis %d has the extent %d", axis, dims[axis]);
        nodes *= dims[axis];
    }
    if (nodes != comm->size)
        return soft_error(call, QMP_INVALID_ARG,
                          "the extents multiply to %.15g, but there are %d nodes", nodes,
                          comm->size);
    if (comm->topology.axes)
        return soft_error(call, QMP_TOPOLOGY_EXISTS,
                          "a logical topology has been declared already");
    return QMP_SUCCESS;
}

static QMP_status_t check_map(const char *call, const int map[], int nmap, int ndim)
{
    QMP_status_t status = check_array(call, map, "map", nmap);

    if (status || nmap == 0 || (nmap == ndim && is_axis_order(map, nmap)))
        return status;
    return usage_error(call, QMP_INVALID_ARG, "the map must list each of the %d axes once, from 0",
                       ndim);
}

static QMP_status_t declare_topology(const char *call, struct comm *comm, const int dims[],
                                     int ndim, const int map[], int nmap)
{
    QMP_status_t status = check_comm(call, comm);

    if (status || (status = check_axes(call, dims, "dims", ndim)) || ndim == 0 ||
        (status = check_map(call, map, nmap, ndim)) || (status = check_fit(call, comm, dims, ndim)))
        return status;
    api_enter();
    bool declared = topology_declare(&comm->topology, dims, ndim, nmap ? map : NULL, comm->rank);

    api_leave();
    return declared ? QMP_SUCCESS : soft_error(call, QMP_NOMEM_ERR, "out of memory");
}

QMP_status_t declare_default_topology(const char *call, const int dims[], int ndim)
{
    const struct numbers *map = &api.flags.logical_map;

    if (map->count && ndim > 0 && map->count != ndim)
        return usage_error(call, QMP_INVALID_ARG,
                           "-qmp-logic-map has %d axes, but the topology has %d", map->count, ndim);
    return declare_topology(call, api.default_comm, dims, ndim, map->values, map->count);
}

const struct topology *topology_of(const char *call, const struct comm *comm)
{
    static const struct topology none;

    return check_comm(call, comm) ? &none : &comm->topology;
}

static int *new_coordinates_of(const char *call, const struct comm *comm, int node)
{
    if (check_topology(call, comm) || check_node(call, comm, node))
        return NULL;
    int *coords = malloc((size_t)comm->topology.axes * sizeof *coords);

    if (coords)
        topology_coordinates(&comm->topology, node, coords);
    else
        soft_error(call, QMP_NOMEM_ERR, "out of memory");
    return coords;
}

static void coordinates_of(const char *call, const struct comm *comm, int coords[], int node)
{
    if (!check_topology(call, comm) && !check_node(call, comm, node) &&
        !check_pointer(call, coords, "coords"))
        topology_coordinates(&comm->topology, node, coords);
}

static int node_at(const char *call, const struct comm *comm, const int coords[])
{
    if (check_topology(call, comm) || check_pointer(call, coords, "coords"))
        return -1;
    return topology_rank(&comm->topology, coords);
}

/* Only the form without a communicator follows -qmp-logic-map. */
ENTRY_POINT(QMP_status_t, declare_logical_topology, (const int dims[], int ndim),
            declare_default_topology(CALL, dims, ndim));
ENTRY_POINT(QMP_status_t, comm_declare_logical_topology,
            (QMP_comm_t comm, const int dims[], int ndim),
            declare_topology(CALL, comm_of(comm), dims, ndim, NULL, 0));

void PQMP_get_logical_coordinates_from2(int coords[], int node)
{
    coordinates_of(CALL, api.default_comm, coords, node);
}
EXPORT(get_logical_coordinates_from2);

void PQMP_comm_get_logical_coordinates_from2(QMP_comm_t comm, int coords[], int node)
{
    coordinates_of(CALL, comm_of(comm), coords, node);
}
EXPORT(comm_get_logical_coordinates_from2);

ON_COMM(QMP_status_t, declare_logical_topology_map,
        (const int dims[], int ndim, const int map[], int nmap),
        declare_topology(CALL, on, dims, ndim, map, nmap));
ON_COMM_ALONE(QMP_bool_t, logical_topology_is_declared, topology_of(CALL, on)->axes > 0);
ON_COMM_ALONE(int, get_logical_number_of_dimensions, topology_of(CALL, on)->axes);
ON_COMM_ALONE(const int *, get_logical_dimensions, topology_of(CALL, on)->extents);
ON_COMM_ALONE(const int *, get_logical_coordinates, topology_of(CALL, on)->coordinates);
ON_COMM(int *, get_logical_coordinates_from, (int node), new_coordinates_of(CALL, on, node));
ON_COMM(int, get_node_number_from, (const int coords[]), node_at(CALL, on, coords));
