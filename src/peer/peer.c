#include "peer/peer.h"

#include "base/heap.h"
#include "match/unexpected.h"
#include "sys/descriptor.h"
#include "wireup/proc_info.h"
#include "wireup/route.h"

#include <poll.h>
#include <qmp.h>
#include <string.h>

enum { LAUNCHER_HEAD_START_MS = 500 };

struct peers peers;

bool peers_open(struct errmsg *err)
{
    peers.by_rank = heap_allocate((size_t)job.size, sizeof(struct peer *));
    list_init(&peers.busy);
    return peers.by_rank || errmsg_set(err, "out of memory");
}

void peers_close(void)
{
    while (peers.all) {
        struct peer *peer = peers.all;

        peers.all = peer->next;
        list_for_each_safe(node, &peer->absorbing)
            parked_free(container_of(node, struct parked, in_peer));
        parked_discard_all(&peer->dismissed);
        free(peer->account);
        free(peer);
    }
    free(peers.by_rank);
    peers = (struct peers){0};
}

static void note_connected(struct iface *iface)
{
    for (size_t i = 0; i < peers.connected_count; i++)
        if (peers.connected[i] == iface)
            return;
    peers.connected[peers.connected_count++] = iface;
}

static void find_route(int rank, struct route *route)
{
    struct errmsg err;

    if (!route_find(rank, route, &err))
        fatal(QMP_NO_PORTS, "%s", err.text);
}

static struct conn *connect_path(int rank, const struct route *route, size_t rail)
{
    struct iface *iface = route->paths[rail].iface;

    if (iface->transport->opens_descriptors_later)
        standard_streams_hold();
    struct conn *conn = iface->transport->connect(iface, rank, route->paths[rail].address);

    if (!conn)
        iface_failed(iface, rank);
    note_connected(iface);
    log_detail(2, "rank %d on %s is reached by %s (%s)", rank, route->host, iface->transport->name,
               iface->device);
    return conn;
}

struct peer *peer_connect(int rank)
{
    struct peer *peer = heap_allocate(1, sizeof *peer);
    struct route route;

    if (!peer)
        fatal(QMP_NOMEM_ERR, "out of memory while connecting to rank %d", rank);
    find_route(rank, &route);
    peer->conn = peer->rails[0] = connect_path(rank, &route, 0);
    peer->rail_count = route.path_count;
    peer->transport = peer->conn->iface->transport;
    peer->maps = peer->transport->map != NULL;
    peer->may_hold_packets = peer->transport->holds_packets != NULL;
    peer->single_copies.are_allowed = peer_capabilities(peer)->reads_private_memory;
    peer->allowance = EAGER_ALLOWANCE;
    list_init(&peer->backlog);
    list_init(&peer->streams);
    list_init(&peer->single_copies.receives);
    list_init(&peer->unsent);
    list_init(&peer->fresh_offers);
    list_init(&peer->absorbable);
    list_init(&peer->absorbing);
    list_init(&peer->dismissed);
    list_init(&peer->in_busy);
    peer->rank = rank;
    peer->pid = route.pid;
    memcpy(peer->host, route.host, sizeof peer->host);
    peer->next = peers.all;
    peers.all = peers.by_rank[rank] = peer;
    return peer;
}

void peer_connect_rails(struct peer *peer)
{
    struct route route;

    find_route(peer->rank, &route);
    for (size_t rail = 1; rail < peer->rail_count; rail++)
        peer->rails[rail] = connect_path(peer->rank, &route, rail);
}

void peer_note_neighbour(struct peer *peer)
{
    peer->is_neighbour = true;
    if (peer->transport->promote)
        peer->transport->promote(peer->conn);
}

void peer_tell_of_copies(struct peer *peer)
{
    if (!peer->has_told_of_copies)
        log_detail(2, "some messages of rank %d are copied twice: %s", peer->rank,
                   peer->conn->iface->err.text);
    peer->has_told_of_copies = true;
}

void iface_failed(const struct iface *iface, int rank)
{
    struct errmsg ignored;
    struct proc_info card;

    if (rank < 0)
        fatal(QMP_NO_PORTS, "rank %d on %s has lost %s (%s): %s", job.rank, host_name(),
              iface->transport->name, iface->device, iface->err.text);
    /* TCP tells of a dead peer sooner than its launcher learns of it, whose exit status says more.
     */
    poll(NULL, 0, LAUNCHER_HEAD_START_MS);
    const char *host = peers.by_rank[rank]                        ? peers.by_rank[rank]->host
                       : proc_info_look_up(rank, &card, &ignored) ? card.host
                                                                  : "an unknown host";

    fatal(QMP_CH_TIMEOUT,
          "the link from rank %d on %s to rank %d on %s over %s (%s) has failed: %s", job.rank,
          host_name(), rank, host, iface->transport->name, iface->device, iface->err.text);
}

void peer_failed(const struct peer *peer)
{
    iface_failed(peer->conn->iface, peer->rank);
}

void protocol_error(const struct peer *peer, const char *what)
{
    fatal(QMP_BAD_MESSAGE,
          "rank %d on %s has sent %s; most likely a program has overwritten QMP's memory there",
          peer->rank, peer->host, what);
}
