#include "peer/peer.h"

#include "base/heap.h"
#include "peer/credit.h"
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
    return peers.by_rank || errmsg_set(err, "out of memory");
}

void peers_close(void)
{
    while (peers.all) {
        struct peer *peer = peers.all;

        peers.all = peer->next;
        for (size_t i = 0; i < PEER_QUEUES; i++)
            hook_remove(&peer->queues[i]);
        free(peer->channels.table);
        free(peer->gpu_rail);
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

struct conn *peer_connect_by(int rank, struct iface *iface, const void *address)
{
    if (iface->transport->opens_descriptors_later)
        standard_streams_hold();
    struct conn *conn = iface->transport->connect(iface, rank, address);

    if (!conn)
        iface_failed(iface, rank);
    note_connected(iface);
    return conn;
}

static struct conn *connect_path(int rank, const struct route *route, size_t rail)
{
    struct iface *iface = route->paths[rail].iface;
    struct conn *conn = peer_connect_by(rank, iface, route->paths[rail].address);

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
    peer->iface = peer->conn->iface;
    peer->transport = peer->iface->transport;
    peer->maps = peer->transport->map != NULL;
    peer->may_hold_packets = peer->transport->holds_packets != NULL;
    peer->allows_cma = peer_capabilities(peer)->reads_private_memory;
    for (size_t i = 0; i < PEER_QUEUES; i++)
        hook_init(&peer->queues[i], NULL);
    credits_init(peer);
    /* So far on that position 0, which a closed channel has, counts as overwritten. */
    peer->channels.sent = peer->channels.received = 2 * CHANNEL_TABLE_BYTES;
    list_init(&peer->unindexed_rts);
    peer->rank = rank;
    peer->pid = route.pid;
    memcpy(peer->host, route.host, sizeof peer->host);
    peer->next = peers.all;
    peers.all = peers.by_rank[rank] = peer;
    return peer;
}

static COLD void promote_rails(const struct peer *peer)
{
    for (size_t rail = 0; peer->transport->promote && rail < RAILS_MAX && peer->rails[rail]; rail++)
        peer->transport->promote(peer->rails[rail]);
}

void peer_connect_rails(struct peer *peer)
{
    struct route route;

    find_route(peer->rank, &route);
    for (size_t rail = 1; rail < peer->rail_count; rail++)
        peer->rails[rail] = connect_path(peer->rank, &route, rail);
    if (peer->is_promoted)
        promote_rails(peer);
}

INLINED_WHEN_JOINED void peer_promote(struct peer *peer)
{
    if (likely(peer->is_promoted))
        return;
    peer->is_promoted = true;
    promote_rails(peer);
}

bool peer_is_new_note(struct peer *peer, enum peer_note note)
{
    bool is_new = !(peer->notes & note);

    peer->notes |= note;
    return is_new;
}

void peer_note_copies(struct peer *peer)
{
    if (peer_is_new_note(peer, NOTE_COPIED_TWICE))
        log_detail(2, "some messages of rank %d are copied twice: %s", peer->rank,
                   peer->iface->err.text);
}

void iface_failed(const struct iface *iface, int rank)
{
    struct errmsg ignored;
    struct proc_info info;

    if (rank < 0)
        fatal(QMP_NO_PORTS, "rank %d on %s has lost %s (%s): %s", job.rank, host_name(),
              iface->transport->name, iface->device, iface->err.text);
    /* A transport may see a death before the launcher does, whose exit status says more. */
    poll(NULL, 0, LAUNCHER_HEAD_START_MS);
    const char *host = peers.by_rank[rank]                        ? peers.by_rank[rank]->host
                       : proc_info_look_up(rank, &info, &ignored) ? info.host
                                                                  : "an unknown host";

    fatal(QMP_CH_TIMEOUT,
          "the link from rank %d on %s to rank %d on %s over %s (%s) has failed: %s", job.rank,
          host_name(), rank, host, iface->transport->name, iface->device, iface->err.text);
}

void peer_failed(const struct peer *peer)
{
    iface_failed(peer->iface, peer->rank);
}

void protocol_error(const struct peer *peer, const char *what)
{
    fatal(QMP_BAD_MESSAGE,
          "rank %d on %s has sent %s; most likely a program has overwritten QMP's memory there",
          peer->rank, peer->host, what);
}
