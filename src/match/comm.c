#include "match/comm.h"

#include "match/unexpected.h"
#include "rte/rte.h"

#include <stdlib.h>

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
    comm->coll_count = FIRST_SERIAL;
    list_init(&comm->peers);
    list_insert_after(&comms, &comm->in_job);
    hash_insert(&comms_by_id, &comm->by_id, id);
    return comm;
}

static void destroy(struct comm *comm)
{
    if (comm->free_reductions)
        comm->free_reductions(comm);
    if (comm->hosts)
        comm->free_hosts(comm->hosts);
    list_for_each_safe(node, &comm->peers)
        comm_peer_destroy(container_of(node, struct comm_peer, in_comm));
    list_remove(&comm->in_job);
    hash_remove(&comms_by_id, &comm->by_id);
    topology_release(&comm->topology);
    rte_group_free(comm->native);
    free(comm->members);
    slab_give(&comm_records, comm);
}

void comm_close(struct comm *comm)
{
    if (!comm->is_closed)
        list_for_each(node, &comm->peers)
            for (size_t kind = 0; kind < MATCH_KINDS; kind++)
                unexpected_drop_unmatched(
                    &container_of(node, struct comm_peer, in_comm)->queues[kind]);
    comm->is_closed = true;
    if (!comm->users)
        destroy(comm);
}

struct comm *comm_find(uint64_t id)
{
    struct hash_node *node = hash_find(&comms_by_id, id);

    return node ? container_of(node, struct comm, by_id) : NULL;
}

void comm_describe(const struct comm *comm, struct errmsg *text)
{
    static const char *const first[COMM_SERIALS_AT_INIT] = {"allocated", "job", "default"};
    uint32_t serial = comm_serial(comm->id);

    if (serial < COMM_SERIALS_AT_INIT)
        errmsg_append(text, "the %s communicator", first[serial]);
    else if (serial >= COMM_SERIALS_FOR_SPLITS)
        errmsg_append(text, "a bound pair");
    else
        errmsg_append(text, "the communicator of %d ranks from split %u of rank %d", comm->size,
                      serial - COMM_SERIALS_AT_INIT + 1, comm_member(comm, 0));
}

void comms_close(void)
{
    list_for_each_safe(node, &comms)
        destroy(container_of(node, struct comm, in_job));
    for (struct peer *peer = peers.all; peer; peer = peer->next)
        unexpected_free_all(&peer->queues[PEER_RTS_DROPS].queue);
}
