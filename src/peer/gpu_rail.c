#include "peer/gpu_rail.h"

#include "base/heap.h"
#include "wireup/iface.h"

#include <qmp.h>

static struct gpu_rail *rail_of(struct peer *peer)
{
    if (peer->gpu_rail)
        return peer->gpu_rail;
    if (!(peer->gpu_rail = heap_allocate(1, sizeof *peer->gpu_rail)))
        fatal(QMP_NOMEM_ERR, "out of memory while connecting to rank %d", peer->rank);
    peer->gpu_rail->peer = peer;
    list_init(&peer->gpu_rail->pending.node);
    return peer->gpu_rail;
}

/* It tells the state as it is when there is room, so a later word replaces one that still waits. */
static bool add_frame(struct pending *pending)
{
    const struct gpu_rail *rail = container_of(pending, struct gpu_rail, pending);
    struct frame frame = {FRAME_GPU_PORT, .flag = rail->failure.text[0] != '\0'};

    if (frame.flag || !rail->iface)
        return packet_add(rail->peer, frame) != NULL;
    struct gpu_port_offer offer = {rail->port->subnet, rail->port->ordinal,
                                   (uint32_t)rail->iface->address_bytes};

    memcpy(offer.address, rail->iface->address, offer.address_bytes);
    frame.length = sizeof offer;
    void *body = packet_add(rail->peer, frame);

    if (body)
        memcpy(body, &offer, sizeof offer);
    return body != NULL;
}

static void tell_peer(struct gpu_rail *rail)
{
    if (!list_is_linked(&rail->pending.node))
        pending_send(rail->peer, &rail->pending, add_frame);
}

/* Both sides come to the same answer, since their offers may have crossed. */
static bool is_known_to_reach(struct gpu_rail *rail)
{
    const struct gpu_port_offer *theirs = &rail->theirs;
    struct iface *iface = rail->iface;

    if (ports_are_joined(rail->port, theirs->subnet, theirs->ordinal) &&
        (!iface || (theirs->address_bytes == iface->address_bytes &&
                    iface->transport->reaches(iface, theirs->address))))
        return true;
    return errmsg_set(&rail->failure, "%s is not known to reach the port near the GPU of rank %d",
                      rail->port->name, rail->peer->rank);
}

static void connect_rail(struct gpu_rail *rail)
{
    rail->conn = peer_connect_by(rail->peer->rank, rail->iface, rail->theirs.address);
    if (rail->iface->transport->promote)
        rail->iface->transport->promote(rail->conn);
    log_detail(2, "device memory and rank %d: on a connection of its own (%s)", rail->peer->rank,
               rail->iface->device);
}

static bool open_port(struct gpu_rail *rail)
{
    if (!rail->port)
        return errmsg_set(&rail->failure, "no port that may be used is near it");
    if (rail->theirs.address_bytes && !is_known_to_reach(rail))
        return false;
    rail->iface = iface_for_gpus(rail->port->name, &rail->failure);
    assert(!rail->iface || rail->iface->address_bytes <= GPU_RAIL_ADDRESS_BYTES_MAX);
    return rail->iface != NULL;
}

/* Or a refusal, if the peer waits for one. */
static void offer(struct gpu_rail *rail)
{
    bool is_open = !rail->failure.text[0] && open_port(rail);

    if (is_open && rail->theirs.address_bytes && is_known_to_reach(rail))
        connect_rail(rail);
    if (is_open || rail->theirs.address_bytes)
        tell_peer(rail);
}

struct gpu_rail *gpu_rail_note_gpu(struct peer *peer, const char *gpu_name, bool is_near_first)
{
    if (!peer->transport->ports)
        return NULL;
    struct gpu_rail *rail = rail_of(peer);

    if (rail->has_gpu)
        return rail;
    rail->has_gpu = true;
    rail->port = ports_near_gpu(gpu_name, peer->iface->device);
    if (!is_near_first || rail->theirs.address_bytes)
        offer(rail);
    peers_flush();
    return rail;
}

static void on_offer(struct gpu_rail *rail, const struct frame *frame)
{
    struct gpu_port_offer *theirs = &rail->theirs;

    if (frame->length != sizeof *theirs || theirs->address_bytes)
        protocol_error(rail->peer, "an offer of a port that is malformed, or its second");
    memcpy(theirs, frame + 1, sizeof *theirs);
    rail->is_put_off = false;
    if (!rail->iface)
        (rail->has_gpu && !job.is_finalizing ? offer : tell_peer)(rail);
    else if (!job.is_finalizing && !rail->failure.text[0] && is_known_to_reach(rail))
        connect_rail(rail);
}

void gpu_rail_on_frame(struct peer *peer, const struct frame *frame)
{
    struct gpu_rail *rail = rail_of(peer);

    if (frame->length)
        on_offer(rail, frame);
    else if (!rail->iface || rail->theirs.address_bytes)
        protocol_error(peer, "an answer to an offer of a port that does not wait for one");
    else if (frame->flag)
        errmsg_set(&rail->failure, "rank %d has no port near its GPU that is known to reach %s",
                   peer->rank, rail->port->name);
    else
        rail->is_put_off = true;
}
