/*
 * The first collective of a job with a network, which gives every rank the map of the hosts. The
 * ranks' hosts go up a binomial tree as runs, rank 0 numbers them, and the result comes down the
 * same tree. That takes two connections for the average rank, and nothing of the launcher, which
 * may take containers for one host or one host for several.
 */
#include "base/heap.h"
#include "coll/check.h"
#include "coll/host_map.h"
#include "sys/host_identity.h"

struct host_run {
    uint64_t identity;
    int first, count;
};

struct array {
    void *items;
    int count;
};

static void *checked(void *memory)
{
    if (!memory)
        coll_out_of_memory(COLL_INIT);
    return memory;
}

static void transfer(struct comm *comm, enum step_type type, int rank, void *data, size_t bytes)
{
    struct step steps[3];
    struct schedule schedule = schedule_in(steps, comm, COLL_INIT);

    schedule_add(&schedule, (struct step){(uint8_t)type, .rank = rank, {data, bytes}});
    schedule_wait(&schedule);
    schedule_run(&schedule);
}

static void send_array(struct comm *comm, int to, struct array array, size_t item_bytes)
{
    transfer(comm, STEP_SEND, to, &array.count, sizeof array.count);
    transfer(comm, STEP_SEND, to, array.items, (size_t)array.count * item_bytes);
}

static void receive_more(struct comm *comm, int from, struct array *array, size_t item_bytes)
{
    int more;

    transfer(comm, STEP_RECV, from, &more, sizeof more);
    if (more < 1 || more > comm->size - array->count)
        protocol_error(peer_of(from), "a malformed list of hosts");
    array->items =
        checked(heap_resize(array->items, (size_t)array->count + (size_t)more, item_bytes));
    transfer(comm, STEP_RECV, from, (char *)array->items + (size_t)array->count * item_bytes,
             (size_t)more * item_bytes);
    array->count += more;
}

static void join_runs(struct array *array)
{
    struct host_run *runs = array->items;
    int kept = 1;

    for (int i = 1; i < array->count; i++) {
        if (runs[i].identity == runs[kept - 1].identity)
            runs[kept - 1].count += runs[i].count;
        else
            runs[kept++] = runs[i];
    }
    array->count = kept;
}

static int by_identity(const void *left, const void *right)
{
    const struct host_run *a = left, *b = right;

    return (a->identity > b->identity) - (a->identity < b->identity);
}

static int by_first_rank(const void *left, const void *right)
{
    return ((const struct rank_run *)left)->first - ((const struct rank_run *)right)->first;
}

/* Ranks of a single host that talk over a network have that network's costs, as if far apart. */
static struct array host_for_each_rank(int size)
{
    struct rank_run *runs = checked(heap_allocate((size_t)size, sizeof *runs));

    for (int rank = 0; rank < size; rank++)
        runs[rank] = (struct rank_run){rank, 1, rank};
    return (struct array){runs, size};
}

static struct array number_hosts(struct host_run found[], int count)
{
    struct rank_run *runs = checked(heap_allocate((size_t)count, sizeof *runs));

    qsort(found, (size_t)count, sizeof *found, by_identity);
    for (int i = 0, host = 0; i < count; i++) {
        host += i && found[i].identity != found[i - 1].identity;
        runs[i] = (struct rank_run){found[i].first, found[i].count, host};
    }
    qsort(runs, (size_t)count, sizeof *runs, by_first_rank);
    return (struct array){runs, count};
}

static bool has_child(const struct comm *comm, int64_t distance)
{
    return comm->rank % (2 * distance) == 0 && distance < comm->size - comm->rank;
}

void coll_meet(struct comm *everyone)
{
    struct host_run *own = checked(heap_allocate(1, sizeof *own));
    struct array found = {own, 1}, runs = {NULL, 0};
    int rank = everyone->rank, parent = rank & (rank - 1);
    int64_t distance = 1;

    *own = (struct host_run){host_identity(), rank, 1};
    coll_note_call(everyone, COLL_INIT, 0, 0);
    for (; has_child(everyone, distance); distance *= 2)
        receive_more(everyone, rank + (int)distance, &found, sizeof *own);
    join_runs(&found);
    if (rank) {
        send_array(everyone, parent, found, sizeof *own);
        receive_more(everyone, parent, &runs, sizeof(struct rank_run));
    } else {
        runs = found.count > 1 ? number_hosts(found.items, found.count)
                               : host_for_each_rank(everyone->size);
    }
    while (distance /= 2)
        send_array(everyone, rank + (int)distance, runs, sizeof(struct rank_run));
    job_hosts = checked(host_map_create(runs.items, runs.count, runs.count, rank));
    free(found.items);
    free(runs.items);
    /* Finalize needs these connections anyway, and with them a peer notices any rank's death. */
    coll_barrier(everyone, COLL_INIT);
}

void coll_close(void)
{
    host_map_free(job_hosts);
    job_hosts = NULL;
}
