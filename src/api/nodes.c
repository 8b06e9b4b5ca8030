/* Who is who. With an error function installed, a query with a usage error returns -1. */
#include "api/api.h"

#include "wireup/route.h"

/* An error function may want to say where it is, although the job has failed, even within init. */
static int number_of_nodes(const char *call, const struct comm *comm)
{
    if (api_phase() == PHASE_FAILED)
        return comm ? comm->size : job.size;
    return check_comm(call, comm) ? -1 : comm->size;
}

static int node_number(const char *call, const struct comm *comm)
{
    if (api_phase() == PHASE_FAILED)
        return comm ? comm->rank : job.rank;
    return check_comm(call, comm) ? -1 : comm->rank;
}

ON_COMM_ALONE(int, get_number_of_nodes, number_of_nodes(CALL, on));
ON_COMM_ALONE(int, get_node_number, node_number(CALL, on));
ON_COMM_ALONE(QMP_bool_t, is_primary_node, node_number(CALL, on) == 0);

ENTRY_POINT(int, io_node, (int node),
            check_running(CALL) || check_node(CALL, api.everyone, node) ? -1 : node);
ENTRY_POINT(int, master_io_node, (void), check_running(CALL) ? -1 : 0);

const char *PQMP_get_transport(int node)
{
    struct route route;
    struct errmsg err;

    if (check_running(CALL) || check_node(CALL, api.default_comm, node))
        return NULL;
    api_enter();
    bool found = route_find(comm_member(api.default_comm, node), &route, &err);

    api_leave();
    if (found)
        return route.paths[0].iface->transport->name;
    soft_error(CALL, QMP_NO_PORTS, "%s", err.text);
    return NULL;
}
EXPORT(get_transport);
