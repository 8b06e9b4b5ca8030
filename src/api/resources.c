/* The resource view, and the ranks of a host. */
#include "api/api.h"

#include "base/heap.h"
#include "coll/coll.h"
#include "thread/policy.h"
#include "wireup/host.h"
#include "wireup/proc_info.h"

#include <string.h>

_Static_assert((int)QMP_RESOURCE_CORE == RESOURCE_CORE &&
                   (int)QMP_RESOURCE_NUMA_NODE == RESOURCE_NUMA_NODE &&
                   (int)QMP_RESOURCE_GPU == RESOURCE_GPU &&
                   (int)QMP_RESOURCE_ADAPTER == RESOURCE_ADAPTER &&
                   sizeof(((QMP_resource_t *)NULL)->name) == RESOURCE_NAME_BYTES,
               "the public types follow those of place/");

/* A program narrows its adapters before init, so the view works then too. */
static QMP_status_t check_kind(const char *call, QMP_resource_kind_t kind)
{
    QMP_status_t status = api_phase() == PHASE_BEFORE_INIT ? QMP_SUCCESS : check_running(call);

    if (status || (unsigned)kind < RESOURCE_KINDS)
        return status;
    usage_error(call, QMP_INVALID_ARG, "there is no kind of resource %d", (int)kind);
    return QMP_INVALID_ARG;
}

/* Returns how many there are, or -1 when out of memory. */
static int copy_resources(QMP_resource_kind_t kind, QMP_resource_t resources[], int n)
{
    const struct hw_topo *hw_topo = host_topo(WITH_DEVICES);

    if (!hw_topo)
        return -1;
    const struct resource_list *list = &hw_topo->kinds[kind];

    for (size_t i = 0; i < list->count && i < (size_t)n; i++) {
        const struct resource *item = &list->items[i];
        cpu_set_t threads = item->threads;

        if (item->is_nearest)
            CPU_AND(&threads, &threads, &hw_topo->binding);
        resources[i] = (QMP_resource_t){.numa_node = item->numa_node,
                                        .threads = CPU_COUNT(&threads),
                                        .bytes = item->bytes,
                                        .is_nearest = item->is_nearest,
                                        .is_usable = item->is_usable};
        memcpy(resources[i].name, item->name, sizeof item->name);
    }
    return (int)list->count;
}

int PQMP_get_resources(QMP_resource_kind_t kind, QMP_resource_t resources[], int n)
{
    if (check_kind(CALL, kind) || check_array(CALL, resources, "the array of resources", n))
        return -1;
    api_enter();
    int count = copy_resources(kind, resources, n);

    api_leave();
    if (count < 0)
        soft_error(CALL, QMP_NOMEM_ERR, "out of memory");
    return count;
}
EXPORT(get_resources);

int PQMP_comm_broadcast_resources(QMP_comm_t comm, int node, QMP_resource_kind_t kind,
                                  QMP_resource_t resources[], int n)
{
    struct comm *on = comm_of(comm);

    if (check_comm(CALL, on) || check_node(CALL, on, node) || check_kind(CALL, kind) ||
        check_array(CALL, resources, "the array of resources", n))
        return -1;
    api_enter();
    int count = on->rank == node ? copy_resources(kind, NULL, 0) : 0;

    coll_broadcast(on, &count, sizeof count, node);
    QMP_resource_t *all = count < 0 ? NULL : heap_allocate((size_t)count + 1, sizeof *all);

    if (!all)
        fatal(QMP_NOMEM_ERR, "out of memory in %s", CALL);
    if (on->rank == node)
        copy_resources(kind, all, count);
    coll_broadcast(on, all, (size_t)count * sizeof *all, node);
    api_leave();
    for (int i = 0; i < n && i < count; i++)
        resources[i] = all[i];
    free(all);
    return count;
}
EXPORT(comm_broadcast_resources);

static bool keeps_a_bound_core(const int indices[], int n)
{
    const struct resource *cores = host_topo(WITH_DEVICES)->kinds[RESOURCE_CORE].items;

    while (n--)
        if (cores[indices[n]].is_nearest)
            return true;
    return false;
}

static QMP_status_t narrow(QMP_resource_kind_t kind, const int indices[], int n, struct errmsg *err)
{
    int count = copy_resources(kind, NULL, 0);

    errmsg_set(err, "out of memory");
    if (count < 0)
        return QMP_NOMEM_ERR;
    for (int i = 0; i < n; i++) {
        if (indices[i] >= 0 && indices[i] < count)
            continue;
        errmsg_set(err, "there is no index %d among the %d resources of that kind", indices[i],
                   count);
        return QMP_INVALID_ARG;
    }
    if (kind == QMP_RESOURCE_CORE && !keeps_a_bound_core(indices, n)) {
        errmsg_set(err, "the node has to keep at least one core that it is bound to");
        return QMP_INVALID_ARG;
    }
    host_narrow((enum resource_kind)kind, indices, (size_t)n);
    if (api_phase() == PHASE_RUNNING) {
        host_place_pool();
        threads_bind(err);
    }
    return QMP_SUCCESS;
}

QMP_status_t PQMP_narrow_resources(QMP_resource_kind_t kind, const int indices[], int n)
{
    QMP_status_t status = check_kind(CALL, kind);
    struct errmsg err;

    if (status || (status = check_array(CALL, indices, "the array of indices", n)))
        return status;
    if (kind == QMP_RESOURCE_ADAPTER && api_phase() == PHASE_RUNNING)
        return usage_error(CALL, QMP_INVALID_OP,
                           "ports are chosen at init, so adapters are narrowed before it");
    if (!n && kind == QMP_RESOURCE_NUMA_NODE)
        return usage_error(CALL, QMP_INVALID_ARG, "the node has to keep at least one NUMA node");
    api_enter();
    status = narrow(kind, indices, n, &err);
    api_leave();
    if (status)
        api_error(status == QMP_NOMEM_ERR ? ERROR_SOFT : ERROR_OF_USAGE, CALL, status, "%s",
                  err.text);
    return status;
}
EXPORT(narrow_resources);

/* They do not change once they are known, so they can be read without the lock. */
static const struct host_ranks *ranks_here(const char *call)
{
    struct errmsg err;

    if (check_running(call))
        return NULL;
    api_enter();
    const struct host_ranks *here = host_ranks(&err);

    api_leave();
    if (!here)
        soft_error(call, QMP_NODEINFO_ERR, "%s", err.text);
    return here;
}

int PQMP_get_local_rank(void)
{
    const struct host_ranks *here = ranks_here(CALL);

    return here ? (int)here->local_ranks.own : -1;
}
EXPORT(get_local_rank);

int PQMP_get_number_of_local_ranks(void)
{
    const struct host_ranks *here = ranks_here(CALL);

    return here ? (int)here->local_ranks.count : -1;
}
EXPORT(get_number_of_local_ranks);

static int by_rank(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static int local_nodes(const char *call, const struct comm *comm, int nodes[], int n)
{
    const struct host_ranks *here =
        check_comm(call, comm) || check_array(call, nodes, "the array of nodes", n)
            ? NULL
            : ranks_here(call);
    int count = 0;

    for (int node = 0; here && node < comm->size; node++) {
        int rank = comm_member(comm, node);

        if (bsearch(&rank, here->ranks, here->local_ranks.count, sizeof rank, by_rank) &&
            count++ < n)
            nodes[count - 1] = node;
    }
    return here ? count : -1;
}

ON_COMM(int, get_local_nodes, (int nodes[], int n), local_nodes(CALL, on, nodes, n));

static QMP_status_t copy_host_name(const char *call, const struct comm *comm, int node, char *name)
{
    QMP_status_t status = check_comm(call, comm);
    struct errmsg err;
    struct proc_info info;

    _Static_assert(sizeof info.host == QMP_HOST_NAME_BYTES,
                   "the public limit is the published one");
    if (status || (status = check_node(call, comm, node)) ||
        (status = check_pointer(call, name, "the place for the name")))
        return status;
    api_enter();
    bool is_found = proc_info_look_up(comm_member(comm, node), &info, &err);

    api_leave();
    if (!is_found)
        return soft_error(call, QMP_HOSTNAME_ERR, "%s", err.text);
    memcpy(name, info.host, sizeof info.host);
    return QMP_SUCCESS;
}

ON_COMM(QMP_status_t, get_host_name, (int node, char name[QMP_HOST_NAME_BYTES]),
        copy_host_name(CALL, on, node, name));
