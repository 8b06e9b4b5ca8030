/*
 * A large message to a peer with several rails is cut into one stripe for each. Whoever moves the
 * data does the cutting, and needs a key for every rail. Stripes land in any order, so the
 * immediate of each says how many there are.
 */
#include "base/counters.h"
#include "proto/rndv_rdma.h"

/* So that no stripe is empty. */
#define STRIPED_BYTES_MIN (4 * KIB)

static struct slab records = SLAB_OF(struct multirail);

void multirail_prepare(struct request *request)
{
    struct peer *peer = request->peer;
    size_t bytes = request->layout.bytes;
    size_t each = align_up((bytes + peer->rail_count - 1) / peer->rail_count, CACHE_LINE);

    if (bytes < max_size((size_t)job.settings.stripe_min, STRIPED_BYTES_MIN))
        return;
    struct multirail *rails = request->rdma.rails = slab_take(&records);

    if (!rails)
        return;
    *rails = (struct multirail){each};
    if (!peer->rails[1])
        peer_connect_rails(peer);
    for (size_t rail = 0; rail < peer->rail_count; rail++) {
        struct conn *conn = peer->rails[rail];

        rails->regions[rail] =
            rail ? rndv_reg_on_rail(request, conn->iface) : request->rdma.reg.region;
        if (!rails->regions[rail] || !(rails->transfers[rail] = rndv_reg_plan(
                                           request, conn, rails->regions[rail], &request->layout,
                                           rail * each, min_size(each, bytes - rail * each)))) {
            multirail_release(request);
            return;
        }
    }
}

void multirail_release(struct request *request)
{
    const struct transport *transport = request->peer->transport;
    struct multirail *rails = request->rdma.rails;

    for (size_t rail = 0; rail < RAILS_MAX; rail++) {
        if (rails->transfers[rail])
            transport->release(rails->transfers[rail]);
        if (rail && rails->regions[rail] && memreg_owns_regions(&request->rdma.reg))
            transport->deregister_memory(rails->regions[rail]);
    }
    slab_give(&records, rails);
    request->rdma.rails = NULL;
}

void multirail_transfer(struct request *request, const struct rndv_hdr *remote, size_t bytes)
{
    const struct multirail *rails = request->rdma.rails;
    const struct peer *peer = request->peer;
    size_t each = rails->stripe_bytes, count = (bytes + each - 1) / each;
    uint32_t imm = remote->request_id | (uint32_t)(count - 1) << IMM_ID_BITS;

    request->rndv.transfers_left = (uint8_t)count;
    counter_add(COUNTER_STRIPED_BYTES, bytes);
    for (size_t rail = 0; rail < count; rail++) {
        struct remote_buffer buffer = rndv_hdr_buffer(remote, rail, rail * each);
        bool is_posted = request->is_send
                             ? peer->transport->put(rails->transfers[rail], &buffer, imm)
                             : peer->transport->get(rails->transfers[rail], &buffer,
                                                    min_size(each, bytes - rail * each));

        /* The first rail's doorbell is rung with the packets. */
        if (!is_posted || (rail && !peer->transport->flush(peer->rails[rail])))
            iface_failed(peer->rails[rail]->iface, peer->rank);
    }
}
