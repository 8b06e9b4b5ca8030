/* Collectives in which every rank ends with something from every other. */
#include "coll/check.h"
#include "coll/tree.h"

/* How many sends, and as many receives, an all-to-all has in one round. */
enum { ALLTOALL_ROUND = 16 };

/* The data of `count` nodes from `first` on. */
static struct span data_of_nodes(const struct tree *tree, char *all, size_t bytes, int first,
                                 int count)
{
    size_t low = (size_t)tree_place(tree, first), high = (size_t)tree_place(tree, first + count);

    return (struct span){address_at(all, (ptrdiff_t)(low * bytes)), (high - low) * bytes};
}

static struct span data_of_rank(const char *all, size_t bytes, int rank)
{
    return (struct span){address_at(all, (ptrdiff_t)((size_t)rank * bytes)), bytes};
}

void coll_allgather(struct comm *comm, void *all, size_t bytes, enum coll_op coll_op)
{
    struct tree tree = tree_of(comm, 0);
    struct span whole = {all, (size_t)comm->size * bytes};
    struct step steps[TREE_STEPS_MAX];
    struct schedule schedule = schedule_in(steps, comm, coll_op);

    coll_note_call(comm, coll_op, bytes, 0);
    tree_plan_pair(&tree, true, data_of_rank(all, bytes, comm->rank),
                   data_of_rank(all, bytes, comm->rank + 1), &schedule);
    for (int distance = 1; tree.node != NOBODY && distance < tree.nodes; distance *= 2) {
        int first = tree.node & -distance;

        schedule_exchange(&schedule, tree_partner(&tree, distance),
                          data_of_nodes(&tree, all, bytes, first, distance),
                          data_of_nodes(&tree, all, bytes, first ^ distance, distance));
    }
    tree_plan_pair(&tree, false, whole, whole, &schedule);
    schedule_run(&schedule);
}

/*
 * Every rank's k-th send goes k places ahead, so no rank is everybody's target at once. Each round
 * is a schedule of its own, so that memory does not grow with the job.
 */
void coll_alltoall(struct comm *comm, char *receive, const char *send, size_t bytes)
{
    struct step steps[2 * ALLTOALL_ROUND + 2];
    int64_t size = comm->size;

    coll_note_call(comm, COLL_ALLTOALL, bytes, 0);
    for (int64_t first = 0; first < size; first += ALLTOALL_ROUND) {
        struct schedule schedule = schedule_in(steps, comm, COLL_ALLTOALL);

        for (int64_t ahead = first; ahead < size && ahead < first + ALLTOALL_ROUND; ahead++) {
            int to = (int)((comm->rank + ahead) % size);
            int from = (int)((comm->rank + size - ahead) % size);

            schedule_send(&schedule, to, data_of_rank(send, bytes, to));
            schedule_recv(&schedule, from, data_of_rank(receive, bytes, from));
        }
        schedule_wait(&schedule);
        schedule_run(&schedule);
    }
}
