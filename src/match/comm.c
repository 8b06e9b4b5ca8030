#include "match/comm.h"

#include "base/heap.h"
#include "match/match.h"
#include "rte/rte.h"

struct slab comm_records = SLAB_OF(struct comm);
struct list comms = LIST_EMPTY_AT(comms);

static struct hash_table comms_by_id = HASH_EMPTY_AT(comms_by_id);

struct comm *comm_create(uint64_t id, int rank, int size, int *members)
{
    struct comm *comm = slab_take(&comm_records);

    if (!comm)
        return NULL;
    *comm = (struct comm){.id = id, .rank = rank, .size = size, .users = 1, .colors = 1};
    comm->members = members;
    comm->calls.count = FIRST_SERIAL;
    list_init(&comm->channels);
    list_insert_after(&comms, &comm->in_job);
    hash_insert(&comms_by_id, &comm->by_id, id);
    return comm;
}

static void destroy(struct comm *comm)
{
    list_for_each_safe(node, &comm->channels)
        channel_destroy(container_of(node, struct channel, in_comm));
    list_remove(&comm->in_job);
    hash_remove(&comms_by_id, &comm->by_id);
    topology_release(&comm->topology);
    rte_group_free(comm->native);
    free(comm->hops);
    free(comm->members);
    slab_give(&comm_records, comm);
}

void comm_close(struct comm *comm)
{
    if (!comm->is_closed)
        list_for_each(node, &comm->channels)
            channel_close(container_of(node, struct channel, in_comm));
    comm->is_closed = true;
    if (!comm->users)
        destroy(comm);
}

struct comm *comm_find(uint64_t id)
{
    struct hash_node *node = hash_find(&comms_by_id, id);

    return node ? container_of(node, struct comm, by_id) : NULL;
}

void comms_close(void)
{
    list_for_each_safe(node, &comms)
        destroy(container_of(node, struct comm, in_job));
}
