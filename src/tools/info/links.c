/*
 * Within a host, the ranks form a ring. Between hosts, a run is a longest series of consecutive
 * ranks on one host, and the ranks of each run pair up in order with those of the next, the shorter
 * run starting over. That gives each rank a peer on another host however the ranks are dealt out,
 * and needs no list of the hosts.
 *
 * Such peers usually have like ports. So the rank half way round the host's ring takes the same
 * peers too, which tries the fallback ports, or the routes between rails.
 */
#include "links.h"

#include "base/crc32c.h"
#include "gather.h"
#include "job/lock.h"
#include "wireup/host.h"
#include "wireup/route.h"

#include <stdlib.h>
#include <string.h>

/* What each rank publishes. */
struct place {
    int32_t run_length;
    int32_t opposite; /* in the ring of its host */
    uint32_t port;    /* a hash of the name of its first */
};

struct run {
    int first, length;
};

struct chooser {
    struct links *links;
    const int *local; /* the ranks of this host */
    size_t local_count;
    unsigned round;
};

void *allocate_zeros(size_t count, size_t bytes)
{
    void *memory = calloc(max_size(count, 1), bytes);

    if (!memory)
        fatal(QMP_NOMEM_ERR, "out of memory");
    return memory;
}

QMP_mem_t *allocate_shared_block(size_t bytes)
{
    QMP_mem_t *block = QMP_allocate_memory(bytes);

    if (!block)
        fatal(QMP_NOMEM_ERR, "out of memory");
    return block;
}

static struct place place_of(const struct chooser *chooser, int rank)
{
    struct place place;

    gather_look_up(chooser->round, rank, &place, sizeof place);
    return place;
}

static bool is_local(const struct chooser *chooser, int rank)
{
    for (size_t i = 0; i < chooser->local_count; i++)
        if (chooser->local[i] == rank)
            return true;
    return false;
}

/* Of the rank with this index on the host. */
static struct run run_around(const struct chooser *chooser, size_t index)
{
    const int *local = chooser->local;
    size_t first = index, last = index;

    while (first && local[first - 1] == local[first] - 1)
        first--;
    while (last + 1 < chooser->local_count && local[last + 1] == local[last] + 1)
        last++;
    return (struct run){local[first], (int)(last - first + 1)};
}

static void find_rails(struct link *link)
{
    static struct route route;
    struct errmsg err;

    lock_acquire();
    bool is_reached = route_find(link->peer, &route, &err);

    lock_release();
    link->rail_count = is_reached ? route.path_count : 0;
    memcpy(link->host, route.host, sizeof link->host);
    for (size_t rail = 0; rail < link->rail_count; rail++) {
        link->rails[rail] = route.paths[rail].iface;
        findings_name_port(link->peer, rail, link->rails[rail]);
    }
    if (is_reached)
        return;
    link->is_dead = true;
    findings_note(NOTE_ERROR, err.text);
    link_note_fault(link, 0, VERDICT_DEAD, 0);
}

static void add_link(struct links *links, int peer, enum scope scope)
{
    for (size_t i = 0; i < links->count; i++)
        if (links->items[i].peer == peer)
            return;
    if (peer == job.rank)
        return;
    if (!(links->items = reallocarray(links->items, links->count + 1, sizeof *links->items)))
        fatal(QMP_NOMEM_ERR, "out of memory");
    links->items[links->count] = (struct link){peer, scope};
    find_rails(&links->items[links->count++]);
    findings.scopes[scope].links += job.rank < peer;
}

/* Those that the rank with this index has in the next run, or the one before. */
static void add_peers_of(const struct chooser *chooser, size_t index, bool is_next, bool opposites)
{
    struct run own = run_around(chooser, index);
    int nearest = (is_next ? own.first + own.length : own.first - 1 + job.size) % job.size;

    if (is_local(chooser, nearest))
        return;
    int length = place_of(chooser, nearest).run_length;
    int first = is_next ? nearest : nearest + 1 - length;

    for (int i = chooser->local[index] - own.first; i < own.length || i < length; i += own.length) {
        int peer = first + i % length;

        add_link(chooser->links, opposites ? place_of(chooser, peer).opposite : peer,
                 BETWEEN_HOSTS);
    }
}

/* Only those who measure have to look at the whole host. */
static void find_turn(const struct chooser *chooser, uint32_t own_port)
{
    struct links *links = chooser->links;
    uint32_t ports[64];

    for (size_t i = links->local_rank; i-- > 0;)
        if (place_of(chooser, chooser->local[i]).port == own_port)
            return;
    links->measures = true;
    for (size_t i = 0; i < chooser->local_count && links->turns < COUNT_OF(ports); i++) {
        size_t turn = 0;

        ports[links->turns] = place_of(chooser, chooser->local[i]).port;
        while (ports[turn] != ports[links->turns])
            turn++;
        links->turns += turn == links->turns;
        links->turn = i == links->local_rank ? turn : links->turn;
    }
}

void links_choose(struct links *links)
{
    struct errmsg err;

    lock_acquire();
    const struct host_ranks *here = host_ranks(&err);

    lock_release();
    if (!here)
        fatal(QMP_NODEINFO_ERR, "%s", err.text);
    size_t own = links->local_rank = here->local_ranks.own, count = here->local_ranks.count;
    struct chooser chooser = {links, here->ranks, count};
    const char *port = ifaces_home_port() ? ifaces_home_port() : "";
    struct place place = {run_around(&chooser, own).length, here->ranks[(own + count / 2) % count],
                          crc32c(0, port, strlen(port))};

    chooser.round = gather_publish(&place, sizeof place);
    add_link(links, here->ranks[(own + 1) % count], WITHIN_HOST);
    add_link(links, here->ranks[(own + count - 1) % count], WITHIN_HOST);
    add_peers_of(&chooser, own, true, false);
    add_peers_of(&chooser, (own + count - count / 2) % count, true, false);
    add_peers_of(&chooser, own, false, false);
    add_peers_of(&chooser, own, false, true);
    find_turn(&chooser, place.port);
}

/* Links count as one if they join the same two hosts, and this end has the same port. */
void link_note_fault(const struct link *link, size_t rail, enum verdict verdict, unsigned step)
{
    struct errmsg name;

    errmsg_set(&name, "%s %s %s %d", host_name(),
               link->rails[rail] ? link->rails[rail]->device : "", link->host, verdict);
    findings_add_fault((struct fault){crc32c(0, name.text, strlen(name.text)), job.rank, link->peer,
                                      .links = 1, (uint8_t)rail, (uint8_t)verdict, (uint8_t)step});
}

struct message message_declare(const struct link *link, enum message_kind kind, QMP_msgmem_t memory)
{
    QMP_comm_t comm = kind >= SIGNAL_OUT ? QMP_comm_get_job() : QMP_comm_get_allocated();
    QMP_msghandle_t handle = kind == DATA_OUT || kind == SIGNAL_OUT
                                 ? QMP_comm_declare_send_to(comm, memory, link->peer, 0)
                                 : QMP_comm_declare_receive_from(comm, memory, link->peer, 0);

    if (!handle)
        fatal(QMP_CHDEF_ERR, "cannot declare a message");
    return (struct message){memory, handle};
}

void message_free(struct message *message)
{
    QMP_free_msghandle(message->handle);
    QMP_free_msgmem(message->memory);
}
