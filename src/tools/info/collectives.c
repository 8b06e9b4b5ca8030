/* Each collective once, among all ranks, on values whose results every rank can work out. */
#include "links.h"

#include "job/job.h"

#include <qmp_ext.h>

/* Long enough to be cut up. The others grow with the job, and run only in a small one. */
enum { LONG_COUNT = 32768, RANKS_FOR_ALL_TO_ALL = 256 };

const char *collective_under_way;

static double values[LONG_COUNT];

static void fill(int rank, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = rank + (double)i;
}

/* Whole numbers below 2^53 add up exactly, in any order. */
static bool are_summed(size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] != job.size * ((job.size - 1) / 2.0 + (double)i))
            return false;
    return true;
}

static bool barrier(QMP_comm_t all)
{
    return QMP_comm_barrier(all) == QMP_SUCCESS;
}

static bool short_sum(QMP_comm_t all)
{
    fill(job.rank, 1);
    return QMP_comm_sum_double(all, values) == QMP_SUCCESS && are_summed(1);
}

static bool long_sum(QMP_comm_t all)
{
    fill(job.rank, LONG_COUNT);
    return QMP_comm_sum_double_array(all, values, LONG_COUNT) == QMP_SUCCESS &&
           are_summed(LONG_COUNT);
}

static bool declared_sum(QMP_comm_t all)
{
    enum { COUNT = 4 };
    QMP_msghandle_t sum = QMP_comm_declare_sum_double_array(all, values, COUNT);

    fill(job.rank, COUNT);
    bool has_run = QMP_start(sum) == QMP_SUCCESS && QMP_wait(sum) == QMP_SUCCESS;

    QMP_free_msghandle(sum);
    return has_run && are_summed(COUNT);
}

static bool broadcast(QMP_comm_t all)
{
    int root = job.size - 1;

    fill(job.rank, LONG_COUNT);
    bool is_right = QMP_comm_broadcast_from(all, values, sizeof values, root) == QMP_SUCCESS;

    for (size_t i = 0; i < LONG_COUNT; i++)
        is_right &= values[i] == root + (double)i;
    return is_right;
}

static bool allgather(QMP_comm_t all)
{
    int ranks[RANKS_FOR_ALL_TO_ALL];
    bool is_right = QMP_comm_allgather(all, ranks, &job.rank, sizeof *ranks) == QMP_SUCCESS;

    for (int rank = 0; rank < job.size; rank++)
        is_right = is_right && ranks[rank] == rank;
    return is_right;
}

static bool alltoall(QMP_comm_t all)
{
    int out[RANKS_FOR_ALL_TO_ALL], in[RANKS_FOR_ALL_TO_ALL] = {0};

    for (int rank = 0; rank < job.size; rank++)
        out[rank] = job.rank * job.size + rank;
    bool is_right = QMP_comm_alltoall(all, (char *)in, (char *)out, sizeof *in) == QMP_SUCCESS;

    for (int rank = 0; rank < job.size; rank++)
        is_right &= in[rank] == rank * job.size + job.rank;
    return is_right;
}

void collectives_try(UNUSED void *nothing)
{
    static const struct {
        const char *name;
        bool (*run)(QMP_comm_t all);
        bool grows;
    } collectives[] = {
        {"a barrier", barrier},
        {"a short sum", short_sum},
        {"a long sum", long_sum},
        {"a declared sum", declared_sum},
        {"a broadcast", broadcast},
        {"an all-gather", allgather, .grows = true},
        {"an all-to-all", alltoall, .grows = true},
    };
    bool are_right = true;
    struct errmsg wrong;

    for (size_t i = 0; i < COUNT_OF(collectives); i++) {
        collective_under_way = collectives[i].name;
        if ((collectives[i].grows && job.size > RANKS_FOR_ALL_TO_ALL) ||
            collectives[i].run(QMP_comm_get_allocated()))
            continue;
        are_right = errmsg_set(&wrong, "%s has given a wrong result", collectives[i].name);
        findings_note(NOTE_ERROR, wrong.text);
    }
    findings.ranks_with_collectives = are_right;
}
