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

void multirail_register(struct request *request)
{
    struct peer *peer = request->peer;
    size_t bytes = request->layout.bytes;
    size_t each = align_up((bytes + peer->rail_count - 1) / peer->rail_count, CACHE_LINE);

    if (bytes < max_size((size_t)job.settings.stripe_min, STRIPED_BYTES_MIN))
        return;
    struct multirail *rails = request->rdma.rails = slab_take(&records);

    if (!rails)
        return;
    *rails = (struct multirail){each, {request->rdma.reg.region}};
    if (!peer->rails[1])
        peer_connect_rails(peer);
    for (size_t rail = 1; rail < peer->rail_count; rail++) {
        if (!(rails->regions[rail] = rndv_reg_on_rail(request, peer->rails[rail]->iface))) {
            multirail_deregister(request);
            return;
        }
    }
}

void multirail_deregister(struct request *request)
{
    struct multirail *rails = request->rdma.rails;

    assert(!rails->transfers[0]);
    for (size_t rail = 1; rail < RAILS_MAX; rail++)
        if (rails->regions[rail] && memreg_owns_regions(&request->rdma.reg))
            request->peer->transport->deregister_memory(rails->regions[rail]);
    slab_give(&records, rails);
    request->rdma.rails = NULL;
}

void multirail_plan(struct request *request, size_t bytes)
{
    struct multirail *rails = request->rdma.rails;
    size_t each = rails->stripe_bytes;

    for (size_t rail = 0; rail * each < bytes; rail++) {
        rails->transfers[rail] = rndv_reg_plan(
            request, request->peer->rails[rail], rails->regions[rail], &request->layout,
            request->rdma.remote, rail * each, min_size(each, bytes - rail * each));
        if (!rails->transfers[rail]) {
            multirail_unplan(request);
            return;
        }
    }
}

void multirail_unplan(struct request *request)
{
    struct multirail *rails = request->rdma.rails;

    for (size_t rail = 0; rail < RAILS_MAX && rails->transfers[rail]; rail++) {
        request->peer->transport->release(rails->transfers[rail]);
        rails->transfers[rail] = NULL;
    }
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
        struct remote_buffer buffer = rndv_hdr_buffer(remote, rail);
        bool is_posted = request->is_send
                             ? peer->transport->put(rails->transfers[rail], &buffer, imm)
                             : peer->transport->get(rails->transfers[rail], &buffer,
                                                    min_size(each, bytes - rail * each));

        /* The first rail's doorbell is rung with the packets. */
        if (!is_posted || (rail && !peer->transport->flush(peer->rails[rail])))
            iface_failed(peer->rails[rail]->iface, peer->rank);
    }
}
