#include "proto/multirail.h"

#include "base/counters.h"
#include "job/job.h"
#include "proto/rndv_rdma.h"

/* So that no stripe is empty. */
#define STRIPED_BYTES_MIN (4 * KIB)

static struct slab records = SLAB_OF(struct stripes);

/* The pieces of a layout that lie within one stripe. */
struct slice {
    struct iter cursor;
    size_t skip, left;
};

static char *next_sge(void *pieces, size_t *bytes)
{
    struct slice *slice = pieces;
    char *start = iter_next_block(&slice->cursor, bytes);

    for (; slice->skip >= *bytes; start = iter_next_block(&slice->cursor, bytes))
        slice->skip -= *bytes;
    start += slice->skip;
    *bytes = min_size(*bytes - slice->skip, slice->left);
    slice->left -= *bytes;
    slice->skip = 0;
    return start;
}

static struct transfer *prepare_stripe(struct message *message, const struct stripes *stripes,
                                       size_t rail)
{
    size_t offset = rail * stripes->bytes_each, bytes;
    struct slice slice = {iter_begin(&message->layout), offset,
                          min_size(stripes->bytes_each, message->layout.bytes - offset)};
    struct transfer_plan plan = {
        .region = stripes->regions[rail],
        .direction = message->is_send ? DIRECTION_PUT : DIRECTION_GET,
        .owner = message,
        .bytes = slice.left,
        .next_sge = next_sge,
        .sges = &slice,
    };

    for (struct slice counted = slice; counted.left; plan.sge_count++)
        next_sge(&counted, &bytes);
    return message->peer->transport->prepare(message->peer->rails[rail], &plan);
}

void stripes_prepare(struct message *message)
{
    struct peer *peer = message->peer;
    size_t bytes = message->layout.bytes;

    if (bytes < max_size((size_t)job.settings.stripe_min, STRIPED_BYTES_MIN))
        return;
    struct stripes *stripes = message->exposure.stripes = slab_take(&records);

    if (!stripes)
        return;
    *stripes =
        (struct stripes){align_up((bytes + peer->rail_count - 1) / peer->rail_count, CACHE_LINE)};
    if (!peer->rails[1])
        peer_connect_rails(peer);
    for (size_t rail = 0; rail < peer->rail_count; rail++) {
        stripes->regions[rail] =
            rail ? expose_also_on(message, peer->rails[rail]->iface) : message->exposure.region;
        if (!stripes->regions[rail] ||
            !(stripes->transfers[rail] = prepare_stripe(message, stripes, rail))) {
            stripes_release(message);
            return;
        }
    }
}

void stripes_release(struct message *message)
{
    const struct transport *transport = message->peer->transport;
    struct stripes *stripes = message->exposure.stripes;

    for (size_t rail = 0; rail < RAILS_MAX; rail++) {
        if (stripes->transfers[rail])
            transport->release(stripes->transfers[rail]);
        if (rail && stripes->regions[rail] && exposure_owns_regions(&message->exposure))
            transport->deregister_memory(stripes->regions[rail]);
    }
    slab_give(&records, stripes);
    message->exposure.stripes = NULL;
}

void stripes_launch(struct message *message, const struct announcement *far_side, size_t bytes)
{
    const struct stripes *stripes = message->exposure.stripes;
    struct peer *peer = message->peer;
    size_t count = (bytes + stripes->bytes_each - 1) / stripes->bytes_each;

    message->transfers_left = (uint8_t)count;
    counter_add(COUNTER_STRIPED_BYTES, bytes);
    for (size_t rail = 0; rail < count; rail++) {
        struct conn *conn = peer->rails[rail];
        size_t offset = rail * stripes->bytes_each;
        struct remote_buffer place = far_side->place;

        place.key = (const char *)place.key + rail * place.key_bytes;
        place.offset += offset;
        bool is_launched =
            message->is_send ? peer->transport->put(stripes->transfers[rail], &place,
                                                    imm_of(far_side->token, count))
                             : peer->transport->get(stripes->transfers[rail], &place,
                                                    min_size(stripes->bytes_each, bytes - offset));

        /* The first rail's doorbell is rung with the packets. */
        if (!is_launched || (rail && !peer->transport->flush(conn)))
            iface_failed(conn->iface, peer->rank);
    }
}
