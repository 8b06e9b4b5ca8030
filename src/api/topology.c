#include "api/api.h"

#include <stdlib.h>

static QMP_status_t check_fit(const char *call, const struct comm *comm, const int dims[], int ndim)
{
    double nodes = 1; /* exact wherever it could equal the size, and free of overflow */

    for (int axis = 0; axis < ndim; axis++) {
        if (dims[axis] < 1)
            return setback(call, QMP_INVALID_ARG, "axis %d has the extent %d", axis, dims[axis]);
        nodes *= dims[axis];
    }
    if (nodes != comm->size)
        return setback(call, QMP_INVALID_ARG,
                       "the extents multiply to %.15g, but there are %d nodes", nodes, comm->size);
    if (comm->topology.axes)
        return setback(call, QMP_TOPOLOGY_EXISTS, "a logical topology has been declared already");
    return QMP_SUCCESS;
}

static QMP_status_t declare_topology(const char *call, struct comm *comm, const int dims[],
                                     int ndim)
{
    QMP_status_t status = check_comm(call, comm);

    if (!status)
        status = check_array(call, dims, "dims", ndim);
    if (status || ndim == 0 || (status = check_fit(call, comm, dims, ndim)))
        return status;
    api_enter();
    bool declared = topology_declare(&comm->topology, dims, ndim, NULL, comm->rank);

    api_leave();
    return declared ? QMP_SUCCESS : setback(call, QMP_NOMEM_ERR, "out of memory");
}

static const struct topology *topology_of(const char *call, const struct comm *comm)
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
        setback(call, QMP_NOMEM_ERR, "out of memory");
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

QMP_status_t PQMP_declare_logical_topology(const int dims[], int ndim)
{
    return declare_topology(CALL, api.default_comm, dims, ndim);
}
EXPORT(declare_logical_topology);

QMP_bool_t PQMP_logical_topology_is_declared(void)
{
    return topology_of(CALL, api.default_comm)->axes > 0;
}
EXPORT(logical_topology_is_declared);

int PQMP_get_logical_number_of_dimensions(void)
{
    return topology_of(CALL, api.default_comm)->axes;
}
EXPORT(get_logical_number_of_dimensions);

const int *PQMP_get_logical_dimensions(void)
{
    return topology_of(CALL, api.default_comm)->extents;
}
EXPORT(get_logical_dimensions);

const int *PQMP_get_logical_coordinates(void)
{
    return topology_of(CALL, api.default_comm)->coordinates;
}
EXPORT(get_logical_coordinates);

int *PQMP_get_logical_coordinates_from(int node)
{
    return new_coordinates_of(CALL, api.default_comm, node);
}
EXPORT(get_logical_coordinates_from);

void PQMP_get_logical_coordinates_from2(int coords[], int node)
{
    coordinates_of(CALL, api.default_comm, coords, node);
}
EXPORT(get_logical_coordinates_from2);

int PQMP_get_node_number_from(const int coords[])
{
    return node_at(CALL, api.default_comm, coords);
}
EXPORT(get_node_number_from);
