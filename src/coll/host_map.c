#include "coll/host_map.h"

#include "base/heap.h"

struct host_map *job_hosts;

static int compare_with_run(const void *rank, const void *element)
{
    const struct rank_run *run = element;
    int offset = *(const int *)rank - run->first;

    return offset < 0 ? -1 : offset >= run->count;
}

static int host_in(const struct rank_run runs[], int run_count, int rank)
{
    const struct rank_run *run =
        bsearch(&rank, runs, (size_t)run_count, sizeof *runs, compare_with_run);

    assert(run);
    return run->host;
}

int host_map_host_of(const struct host_map *map, int rank)
{
    return host_in(map->runs, map->run_count, rank);
}

int host_map_place_of(const struct host_map *map, int rank)
{
    int place = 0;

    while (map->local_ranks[place] != rank)
        place++;
    assert(place < map->local_count);
    return place;
}

static struct host_map *allocate(int run_count, int host_count, int local_count)
{
    size_t runs = (size_t)run_count, hosts = (size_t)host_count + 1;
    struct host_map *map = heap_allocate(1, sizeof *map + 2 * runs * sizeof(struct rank_run) +
                                                (3 * hosts + (size_t)local_count) * sizeof(int));

    if (!map)
        return NULL;
    map->run_count = run_count;
    map->host_count = host_count;
    map->runs = (struct rank_run *)(map + 1);
    map->runs_by_host = map->runs + runs;
    map->leaders = (int *)(map->runs_by_host + runs);
    map->runs_before = map->leaders + hosts;
    map->ranks_before = map->runs_before + hosts;
    map->local_ranks = map->ranks_before + hosts;
    return map;
}

/* A counting sort. `next` is scratch, with a place for each host. */
static void sort_by_host(struct host_map *map, int next[])
{
    const struct rank_run *end = map->runs + map->run_count;

    for (const struct rank_run *run = map->runs; run < end; run++) {
        if (!map->runs_before[run->host + 1]++)
            map->leaders[run->host] = run->first;
        map->ranks_before[run->host + 1] += run->count;
    }
    for (int host = 0; host < map->host_count; host++) {
        if (map->ranks_before[host + 1] > map->most_ranks)
            map->most_ranks = map->ranks_before[host + 1];
        map->runs_before[host + 1] += next[host] = map->runs_before[host];
        map->ranks_before[host + 1] += map->ranks_before[host];
    }
    for (const struct rank_run *run = map->runs; run < end; run++)
        map->runs_by_host[next[run->host]++] = *run;
    map->size = map->ranks_before[map->host_count];
}

static void list_local_ranks(struct host_map *map, int own_rank)
{
    map->own_host = host_map_host_of(map, own_rank);
    for (int i = map->runs_before[map->own_host]; i < map->runs_before[map->own_host + 1]; i++)
        for (int j = 0; j < map->runs_by_host[i].count; j++)
            map->local_ranks[map->local_count++] = map->runs_by_host[i].first + j;
    map->own_place = host_map_place_of(map, own_rank);
}

struct host_map *host_map_create(const struct rank_run runs[], int run_count, int host_limit,
                                 int own_rank)
{
    int *numbers = heap_allocate((size_t)host_limit, sizeof *numbers); /* each plus one */
    int own_host = host_in(runs, run_count, own_rank), host_count = 0, local_count = 0;

    if (!numbers)
        return NULL;
    for (int i = 0; i < run_count; i++) {
        if (!numbers[runs[i].host])
            numbers[runs[i].host] = ++host_count;
        local_count += runs[i].host == own_host ? runs[i].count : 0;
    }
    struct host_map *map = allocate(run_count, host_count, local_count);

    if (map) {
        for (int i = 0; i < run_count; i++)
            map->runs[i] =
                (struct rank_run){runs[i].first, runs[i].count, numbers[runs[i].host] - 1};
        sort_by_host(map, numbers);
        list_local_ranks(map, own_rank);
    }
    free(numbers);
    return map;
}

void host_map_free(struct host_map *map)
{
    for (size_t i = 0; map && i < RADIX_BITS_MAX; i++)
        free(map->sets_of_parts[i]);
    free(map);
}

static struct host_map *map_members(const struct comm *comm)
{
    struct rank_run *runs = heap_allocate((size_t)comm->size, sizeof *runs);
    int count = 0;

    if (!runs)
        return NULL;
    for (int rank = 0; rank < comm->size; rank++) {
        int host = host_map_host_of(job_hosts, comm->members[rank]);

        if (count && runs[count - 1].host == host)
            runs[count - 1].count++;
        else
            runs[count++] = (struct rank_run){rank, 1, host};
    }
    struct host_map *map = host_map_create(runs, count, job_hosts->host_count, comm->rank);

    free(runs);
    return map;
}

bool comm_find_hosts(struct comm *comm, struct host_map **map)
{
    *map = job_hosts;
    if (!job_hosts || !comm->members)
        return true;
    if (!comm->hosts && !(comm->hosts = map_members(comm)))
        return false;
    comm->free_hosts = host_map_free;
    *map = comm->hosts->host_count > 1 ? comm->hosts : NULL;
    return true;
}
