#include "report.h"

#include "api/api.h"
#include "core/host.h"
#include "core/route.h"
#include "core/staff.h"

#include <qmp_ext.h>
#include <stdlib.h>
#include <string.h>

void describe_cpus(const cpu_set_t *cpus, char text[CPU_LIST_BYTES])
{
    struct fault list = {""};

    for (size_t first = 0, last; first < CPU_SETSIZE; first = last + 1) {
        last = first;
        if (!CPU_ISSET(first, cpus))
            continue;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, cpus))
            last++;
        fault_append(&list, "%s%zu", list.text[0] ? "," : "", first);
        if (last > first)
            fault_append(&list, "-%zu", last);
    }
    snprintf(text, CPU_LIST_BYTES, "%.*s%s", CPU_LIST_BYTES - 4, list.text,
             strlen(list.text) > CPU_LIST_BYTES - 4 ? "..." : "");
}

static void add_neighbour(struct rank_row *row, int rank)
{
    struct route route;
    struct fault fault;

    for (int i = 0; i < row->neighbour_count; i++)
        if (row->neighbours[i].rank == rank)
            return;
    if (rank == job.rank || row->neighbour_count == NEIGHBOURS_MAX)
        return;
    struct neighbour *neighbour = &row->neighbours[row->neighbour_count++];
    bool is_reached = route_find(rank, &route, &fault);

    if (!is_reached)
        log_error("%s", fault.text);
    neighbour->rank = rank;
    neighbour->rails = is_reached ? (int)route.path_count : 0;
    snprintf(neighbour->transport, sizeof neighbour->transport, "%s",
             is_reached ? route.paths[0].endpoint->transport->name : "none");
}

/* In the grid of -qmp-geom, else in the proposed one, else in a ring. */
static void add_neighbours(struct rank_row *row, const struct proposal *proposal)
{
    const struct topology *grid = &api.allocated->topology;
    struct topology own = {0};

    if (!grid->axes) {
        if (proposal->axes)
            topology_declare(&own, proposal->extents, proposal->axes, proposal->order, job.rank);
        else
            topology_declare(&own, &job.size, 1, NULL, job.rank);
        grid = &own;
    }
    for (int axis = 0; axis < grid->axes; axis++) {
        add_neighbour(row, topology_neighbour(grid, job.rank, axis, false));
        add_neighbour(row, topology_neighbour(grid, job.rank, axis, true));
    }
    topology_release(&own);
}

static void describe_rank(struct rank_row *row, const struct proposal *proposal)
{
    const struct attachment *verbs = &attachments[TRANSPORT_VERBS];
    const struct view *view = host_view(CORES_AND_MEMORY);
    struct fault adapters = {""};

    snprintf(row->host, sizeof row->host, "%s", host_name());
    describe_cpus(host_binding(), row->cpus);
    for (size_t i = 0; i < verbs->count; i++)
        fault_append(&adapters, "%s%s", i ? "," : "", verbs->endpoints[i]->device);
    snprintf(row->adapters, sizeof row->adapters, "%.*s", CPU_LIST_BYTES - 1, adapters.text);
    row->numa_node = view ? choose_numa_node(view) : -1;
    row->workers = (int)staff.workers;
    row->worker_cpu = staff.workers ? worker_cpu(0) : -1;
    add_neighbours(row, proposal);
}

void report_on_job(struct report *report)
{
    struct rank_row own = {.local_rank = QMP_get_local_rank()};

    lock_acquire();
    describe_rank(&own, &report->proposal);
    lock_release();
    report->rows = calloc((size_t)job.size, sizeof own);
    if (!report->rows)
        QMP_error_exit("out of memory");
    QMP_comm_allgather(QMP_comm_get_allocated(), report->rows, &own, sizeof own);
}
