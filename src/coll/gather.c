/* Collectives in which every rank ends with something from every other. */
#include "coll/step.h"
#include "coll/tree.h"

/* How many sends, and as many receives, an all-to-all keeps in flight. */
enum { ALLTOALL_WINDOW = 8 };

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

void coll_allgather(struct comm *comm, void *all, size_t bytes, enum collective collective)
{
    struct tree tree = tree_of(comm, 0);
    struct schedule schedule;

    call_begin(&comm->calls, collective, bytes, 0);
    schedule_begin(&schedule, comm, collective);
    if (tree.node == NOBODY)
        schedule_send(&schedule, tree.mate, data_of_rank(all, bytes, comm->rank));
    else if (tree.mate != NOBODY)
        schedule_receive(&schedule, tree.mate, data_of_rank(all, bytes, tree.mate));
    for (int distance = 1; tree.node != NOBODY && distance < tree.nodes; distance *= 2) {
        int partner = tree_partner(&tree, distance), first = tree.node & -distance;

        schedule_add(&schedule,
                     (struct step){partner, partner,
                                   data_of_nodes(&tree, all, bytes, first, distance),
                                   data_of_nodes(&tree, all, bytes, first ^ distance, distance)});
    }
    tree_unfold(&tree, (struct span){all, (size_t)comm->size * bytes}, &schedule);
    schedule_run(&schedule);
}

/* In step k every rank sends k places ahead, so no rank is everybody's target at once. */
void coll_alltoall(struct comm *comm, char *receive, const char *send, size_t bytes)
{
    struct step_messages window[ALLTOALL_WINDOW];
    int64_t size = comm->size;

    call_begin(&comm->calls, COLLECTIVE_ALLTOALL, bytes, 0);
    for (int64_t ahead = 0; ahead < size + ALLTOALL_WINDOW; ahead++) {
        struct step_messages *place = &window[ahead % ALLTOALL_WINDOW];
        int to = (int)((comm->rank + ahead) % size);
        int from = (int)((comm->rank + size - ahead % size) % size);

        if (ahead >= ALLTOALL_WINDOW)
            step_finish(place);
        if (ahead < size)
            step_start(place, comm, COLLECTIVE_ALLTOALL,
                       &(struct step){to, from, data_of_rank(send, bytes, to),
                                      data_of_rank(receive, bytes, from)});
    }
}
