#include "report.h"

#include "api/api.h"
#include "thread/policy.h"
#include "wireup/host.h"
#include "wireup/route.h"

#include <qmp_ext.h>
#include <stdlib.h>
#include <string.h>

enum { SECONDS_FOR_AN_ANSWER = 10 };

void describe_cpus(const cpu_set_t *cpus, char text[CPU_LIST_BYTES])
{
    struct errmsg list = {""};

    for (size_t first = 0, last; first < CPU_SETSIZE; first = last + 1) {
        last = first;
        if (!CPU_ISSET(first, cpus))
            continue;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, cpus))
            last++;
        errmsg_append(&list, "%s%zu", list.text[0] ? "," : "", first);
        if (last > first)
            errmsg_append(&list, "-%zu", last);
    }
    snprintf(text, CPU_LIST_BYTES, "%.*s%s", CPU_LIST_BYTES - 4, list.text,
             strlen(list.text) > CPU_LIST_BYTES - 4 ? "..." : "");
}

static void add_neighbour(struct rank_row *row, int rank)
{
    struct route route;
    struct errmsg err;

    for (int i = 0; i < row->neighbour_count; i++)
        if (row->neighbours[i].rank == rank)
            return;
    if (rank == job.rank || row->neighbour_count == NEIGHBOURS_MAX)
        return;
    struct neighbour *neighbour = &row->neighbours[row->neighbour_count++];
    bool is_reached = route_find(rank, &route, &err);

    if (!is_reached)
        log_error("%s", err.text);
    neighbour->rank = rank;
    neighbour->rails = is_reached ? (int)route.path_count : 0;
    snprintf(neighbour->transport, sizeof neighbour->transport, "%s",
             is_reached ? route.paths[0].iface->transport->name : "none");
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
    const struct transport_state *ports = &transport_states[transport_with(TRANSPORT_HAS_PORTS)];
    const struct hw_topo *topo = host_topo(CORES_AND_MEMORY);
    struct errmsg adapters = {""};

    snprintf(row->host, sizeof row->host, "%s", host_name());
    describe_cpus(host_binding(), row->cpus);
    for (size_t i = 0; i < ports->count; i++)
        errmsg_append(&adapters, "%s%s", i ? "," : "", ports->ifaces[i]->device);
    snprintf(row->adapters, sizeof row->adapters, "%.*s", CPU_LIST_BYTES - 1, adapters.text);
    row->numa_node = topo ? choose_numa_node(topo) : -1;
    row->workers = (int)thread_policy.count;
    row->worker_cpu = thread_policy.count ? progress_thread_cpu(0) : -1;
    add_neighbours(row, proposal);
}

/* Long enough to go over every rail. What does not finish is left running. */
static void try_neighbours(struct rank_row *row)
{
    size_t bytes = min_size(max_size((size_t)job.settings.stripe_min, 64 * KIB), MIB);
    char *memory =
        QMP_get_memory_pointer(QMP_allocate_memory((1 + (size_t)row->neighbour_count) * bytes));
    QMP_comm_t all = QMP_comm_get_allocated();
    QMP_msghandle_t exchanges[NEIGHBOURS_MAX] = {NULL};

    for (int i = 0; memory && i < row->neighbour_count; i++) {
        if (!row->neighbours[i].rails)
            continue;
        QMP_msgmem_t out = QMP_declare_msgmem(memory, bytes),
                     in = QMP_declare_msgmem(memory + (1 + (size_t)i) * bytes, bytes);
        QMP_msghandle_t parts[] = {
            QMP_comm_declare_receive_from(all, in, row->neighbours[i].rank, 0),
            QMP_comm_declare_send_to(all, out, row->neighbours[i].rank, 0)};

        QMP_start(exchanges[i] = QMP_declare_multiple(parts, 2));
    }
    double deadline = QMP_time() + SECONDS_FOR_AN_ANSWER;

    for (int i = 0; i < row->neighbour_count; i++)
        while (exchanges[i] && !(row->neighbours[i].answers = QMP_is_complete(exchanges[i])) &&
               QMP_time() < deadline)
            continue;
}

static bool collect_rows(struct report *report, unsigned round, struct errmsg *err)
{
    if (!(report->rows = calloc((size_t)job.size, sizeof *report->rows)))
        return errmsg_set(err, "out of memory");
    for (int rank = 0; rank < job.size; rank++) {
        struct rank_row *row = &report->rows[rank];

        if (!rte_lookup(round, rank, row, sizeof *row, err))
            return false;
        for (int i = 0; i < row->neighbour_count; i++)
            if (!row->neighbours[i].answers)
                errmsg_set(&report->problem,
                           "some neighbours do not answer; check that their ports "
                           "or interfaces reach each other");
    }
    return true;
}

/* Through the launcher, since it may be the network that does not work. */
bool report_on_job(struct report *report)
{
    struct rank_row own = {.local_rank = QMP_get_local_rank()};
    struct errmsg err;
    unsigned round;

    lock_acquire();
    describe_rank(&own, &report->proposal);
    lock_release();
    try_neighbours(&own);
    /* Without the lock, so that a progress thread can still send what a neighbour waits for. */
    if (!rte_publish(&own, sizeof own, &round, &err))
        QMP_error_exit("%s", err.text);
    lock_acquire();
    if (job.rank == 0 && !collect_rows(report, round, &err))
        QMP_error_exit("%s", err.text);
    bool is_sound = !report->problem.text[0];

    if (!rte_publish(&is_sound, job.rank ? 0 : sizeof is_sound, &round, &err) ||
        !rte_lookup(round, 0, &is_sound, sizeof is_sound, &err))
        QMP_error_exit("%s", err.text);
    lock_release();
    return is_sound;
}
