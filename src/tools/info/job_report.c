#include "report.h"

#include "api/api.h"
#include "gather.h"
#include "guard.h"
#include "links.h"
#include "thread/policy.h"
#include "wireup/host.h"
#include "wireup/route.h"

#include <qmp_ext.h>
#include <stdlib.h>
#include <string.h>

enum { TROUBLED_MAX = 64 };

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

static void describe_rank(struct rank_row *row)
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
}

/* Long enough to go over every rail. What does not finish is left running. */
static void try_neighbours(void *own_row)
{
    struct rank_row *row = own_row;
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

    for (bool is_waiting = true; is_waiting && QMP_time() < deadline;) {
        is_waiting = false;
        for (int i = 0; i < row->neighbour_count; i++)
            is_waiting |=
                exchanges[i] && !(row->neighbours[i].answers = QMP_is_complete(exchanges[i]));
    }
}

/* The first ranks that have a silent neighbour. */
struct troubled {
    uint32_t count; /* of all */
    int32_t ranks[TROUBLED_MAX];
};

static void merge_troubled(void *value, const void *other_value)
{
    struct troubled *all = value;
    const struct troubled *other = other_value;

    for (size_t i = 0; i < other->count && all->count + i < TROUBLED_MAX; i++)
        all->ranks[all->count + i] = other->ranks[i];
    all->count += other->count;
}

static void collect_rows(struct report *report, const struct troubled *troubled, unsigned round)
{
    int first_rows = (int)(report->rows_wanted < job.size ? report->rows_wanted : job.size);

    report->rows = allocate_zeros((size_t)first_rows + TROUBLED_MAX, sizeof *report->rows);
    for (int rank = 0; rank < first_rows; rank++)
        gather_look_up(round, rank, &report->rows[report->row_count++], sizeof *report->rows);
    for (size_t i = 0; i < min_size(troubled->count, TROUBLED_MAX); i++)
        if (troubled->ranks[i] >= first_rows)
            gather_look_up(round, troubled->ranks[i], &report->rows[report->row_count++],
                           sizeof *report->rows);
    if (troubled->count)
        errmsg_set(&report->problem,
                   "some neighbours do not answer, on %u of the ranks; check that their ports or "
                   "interfaces reach each other, or run qmp-info --check",
                   troubled->count);
}

/* Only those that can be listed publish their rows, since some launchers send all to all hosts. */
bool report_on_job(struct report *report, const struct check_limits *check)
{
    static struct rank_row own;
    struct troubled troubled = {0};

    guard_install();
    own = (struct rank_row){job.rank, .local_rank = QMP_get_local_rank()};
    lock_acquire();
    describe_rank(&own);
    if (!check)
        add_neighbours(&own, &report->proposal);
    lock_release();
    if (check) {
        check_job(report->check = allocate_zeros(1, sizeof *report->check), check,
                  &report->problem);
    } else {
        gather_fence();
        guard_run(try_neighbours, &own, UINT64_MAX);
        gather_fence();
        for (int i = 0; i < own.neighbour_count; i++)
            troubled.count |= !own.neighbours[i].answers;
        troubled.count |= guard_has_lost_library();
    }
    bool is_listed = troubled.count || job.rank < report->rows_wanted;
    size_t bytes = offsetof(struct rank_row, neighbours) +
                   (size_t)own.neighbour_count * sizeof *own.neighbours;
    unsigned round = gather_publish(&own, is_listed ? bytes : 0);

    troubled.ranks[0] = troubled.count ? job.rank : 0;
    if (!check)
        gather_merged(&troubled, sizeof troubled, merge_troubled);
    if (job.rank == 0)
        collect_rows(report, &troubled, round);
    return gather_share_verdict(!report->problem.text[0]);
}
