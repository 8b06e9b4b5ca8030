/* Who shares a host, what the hosts have, and the grid that suits them. */
#include "job.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TEST(hosts_and_local_ranks_agree_with_the_host_names)
{
    char(*names)[QMP_HOST_NAME_BYTES] = test_allocate((size_t)ranks * sizeof *names),
    name[QMP_HOST_NAME_BYTES];
    int *nodes = test_allocate((size_t)ranks * sizeof *nodes),
        *reversed = test_allocate((size_t)ranks * sizeof *nodes);
    int count = QMP_get_local_nodes(nodes, ranks), seen = 0;
    QMP_comm_t backwards;

    CHECK(gethostname(names[rank], sizeof *names) == 0);
    CHECK_OK(QMP_comm_allgather(QMP_comm_get_default(), names, names[rank], sizeof *names));
    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, -rank, &backwards));
    CHECK_EQUAL(QMP_comm_get_local_nodes(backwards, reversed, ranks), count);
    for (int node = 0; node < ranks; node++) {
        CHECK_OK(QMP_get_host_name(node, name));
        CHECK_TEXT(name, names[node]);
        CHECK_OK(QMP_comm_get_host_name(backwards, ranks - 1 - node, name));
        CHECK_TEXT(name, names[node]);
        if (strcmp(names[node], names[rank]) != 0)
            continue;
        CHECK_EQUAL(reversed[count - 1 - seen], ranks - 1 - node);
        CHECK_EQUAL(nodes[seen++], node);
    }
    CHECK_EQUAL(seen, count);
    CHECK_EQUAL(QMP_get_number_of_local_ranks(), count);
    CHECK_EQUAL(QMP_get_local_nodes(NULL, 0), count);
    CHECK_EQUAL(nodes[QMP_get_local_rank()], rank);
    CHECK_OK(QMP_comm_free(backwards));
    free(names);
    free(nodes);
    free(reversed);
}

static int nearest_threads(const QMP_resource_t cores[], int count)
{
    int threads = 0;

    for (int i = 0; i < count; i++)
        threads += cores[i].is_nearest ? cores[i].threads : 0;
    return threads;
}

TEST(the_nearest_cores_of_any_node_are_those_that_it_is_bound_to)
{
    static QMP_resource_t cores[CPU_SETSIZE];
    cpu_set_t binding;

    CHECK(sched_getaffinity(0, sizeof binding, &binding) == 0);
    int count = QMP_get_resources(QMP_RESOURCE_CORE, cores, CPU_SETSIZE);

    CHECK_EQUAL(QMP_get_resources(QMP_RESOURCE_CORE, NULL, 0), count);
    CHECK_EQUAL(nearest_threads(cores, count), CPU_COUNT(&binding));
    CHECK_OK(QMP_comm_broadcast_from(QMP_comm_get_default(), &binding, sizeof binding, ranks - 1));
    count = QMP_comm_broadcast_resources(QMP_comm_get_default(), ranks - 1, QMP_RESOURCE_CORE,
                                         cores, CPU_SETSIZE);
    CHECK_EQUAL(nearest_threads(cores, count), CPU_COUNT(&binding));
    for (int i = 0; i < count; i++)
        CHECK(cores[i].is_nearest || !CPU_ISSET(strtoul(cores[i].name, NULL, 10), &binding));
}

TEST(a_proposed_topology_can_be_declared)
{
    int lattice[] = {ranks, 1, 8 * ranks}, dims[3], map[3];
    QMP_comm_t comm;

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comm));
    CHECK_OK(QMP_comm_propose_topology(comm, lattice, 3, dims, map));
    CHECK(!QMP_comm_logical_topology_is_declared(comm));
    CHECK(dims[0] == 1 && dims[1] == 1 && dims[2] == ranks);
    CHECK_OK(QMP_comm_declare_logical_topology_map(comm, dims, 3, map, 3));
    CHECK_OK(QMP_comm_free(comm));
}

TEST(bad_arguments_on_hosts_and_resources)
{
    char name[QMP_HOST_NAME_BYTES];
    int dims[9] = {0}, map[9];

    errors_begin();
    CHECK_REFUSED(QMP_get_host_name(ranks, name), QMP_NODE_OUTRANGE, "there is no node");
    CHECK_GIVES(QMP_get_resources((QMP_resource_kind_t)4, NULL, 0), -1, QMP_INVALID_ARG,
                "no kind of resource 4");
    CHECK_GIVES(QMP_get_resources(QMP_RESOURCE_GPU, NULL, 1), -1, QMP_INVALID_ARG, "is NULL");
    CHECK_REFUSED(QMP_narrow_resources(QMP_RESOURCE_CORE, (int[]){0, 5000}, 2), QMP_INVALID_ARG,
                  "no index 5000");
    CHECK_REFUSED(QMP_narrow_resources(QMP_RESOURCE_CORE, NULL, 0), QMP_INVALID_ARG,
                  "at least one core");
    CHECK_REFUSED(QMP_narrow_resources(QMP_RESOURCE_ADAPTER, NULL, 0), QMP_INVALID_OP,
                  "chosen at init");
    CHECK_REFUSED(QMP_propose_topology(dims, 9, dims, map), QMP_INVALID_ARG, "limit of 8");
    CHECK_REFUSED(QMP_propose_topology((int[]){4, 0}, 2, dims, map), QMP_ERROR, "extent 0");
    CHECK_REFUSED(QMP_propose_topology((int[]){1 << 30, 1 << 30, 1 << 30}, 3, dims, map), QMP_ERROR,
                  "sites");
    if (ranks > 1)
        CHECK_REFUSED(QMP_propose_topology((int[]){ranks + 1}, 1, dims, map), QMP_ERROR,
                      "divided evenly");
    errors_end();
}
