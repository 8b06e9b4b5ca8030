#include "core/comm.h"

#include "base/heap.h"
#include "core/lane.h"
#include "rte/rte.h"

struct slab comm_records = SLAB_OF(struct comm);
static struct list comms = LIST_EMPTY_AT(comms);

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
    return comm;
}

void comm_destroy(struct comm *comm)
{
    list_for_each_safe(node, &comm->channels)
        channel_destroy(container_of(node, struct channel, in_comm));
    list_remove(&comm->in_job);
    topology_release(&comm->topology);
    rte_group_free(comm->native);
    free(comm->hops);
    free(comm->members);
    slab_give(&comm_records, comm);
}

struct comm *comm_find(uint64_t id)
{
    list_for_each(node, &comms) {
        struct comm *comm = container_of(node, struct comm, in_job);

        if (comm->id == id)
            return comm;
    }
    return NULL;
}

void comms_close(void)
{
    list_for_each_safe(node, &comms)
        comm_destroy(container_of(node, struct comm, in_job));
}
