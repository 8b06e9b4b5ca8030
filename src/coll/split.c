#include "base/heap.h"
#include "coll/check.h"
#include "job/job.h"

#include <qmp.h>

struct split_entry {
    int color, key;
    int parent_rank;
    uint32_t serial; /* names the new communicator if this rank comes first in it */
};

static int compare(int a, int b)
{
    return (a > b) - (a < b);
}

static int by_color_and_key(const void *left, const void *right)
{
    const struct split_entry *a = left, *b = right;

    if (a->color != b->color)
        return compare(a->color, b->color);
    return a->key != b->key ? compare(a->key, b->key) : compare(a->parent_rank, b->parent_rank);
}

/* `sorted` has all ranks of the parent. NULL when out of memory. */
static struct comm *form_group(const struct comm *parent, const struct split_entry *sorted,
                               int color)
{
    int first = 0, size = 0, rank = 0, colors = 0;

    for (int i = 0; i < parent->size; i++) {
        colors += i == 0 || sorted[i].color != sorted[i - 1].color;
        first += sorted[i].color < color;
        size += sorted[i].color == color;
    }
    int *members = heap_allocate((size_t)size, sizeof *members);

    if (!members)
        return NULL;
    for (int i = 0; i < size; i++) {
        members[i] = comm_member(parent, sorted[first + i].parent_rank);
        if (members[i] == job.rank)
            rank = i;
    }
    struct comm *comm = comm_create(comm_id(members[0], sorted[first].serial), rank, size, members);

    if (comm)
        comm->colors = colors;
    else
        free(members);
    return comm;
}

struct comm *coll_split(struct comm *parent, int color, int key)
{
    static uint32_t next_serial = COMM_SERIALS_AT_INIT;
    struct split_entry *all = heap_allocate((size_t)parent->size, sizeof *all);

    if (!all)
        coll_out_of_memory(COLL_SPLIT);
    if (next_serial == COMM_SERIALS_FOR_SPLITS)
        fatal(QMP_NOTSUPPORTED, "a rank cannot take part in more than 2^30 splits");
    all[parent->rank] = (struct split_entry){color, key, parent->rank, next_serial++};
    coll_allgather(parent, all, sizeof *all, COLL_SPLIT);
    qsort(all, (size_t)parent->size, sizeof *all, by_color_and_key);
    struct comm *comm = form_group(parent, all, color);

    free(all);
    if (!comm)
        coll_out_of_memory(COLL_SPLIT);
    comm->color = color;
    comm->key = key;
    /* Nobody uses it before everybody has it, so a frame for an unknown one is always stale. */
    coll_allgather(parent, NULL, 0, COLL_SPLIT);
    return comm;
}
