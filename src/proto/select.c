#include "proto/select.h"

#include "proto/channel.h"
#include "proto/eager.h"
#include "proto/rndv.h"

/* In order of preference. */
static const struct proto *const host_protos[] = {
    &hybrid_proto,    &eager_proto,          &rndv_shm_proto,
    &rndv_rdma_proto, &eager_fallback_proto, &rndv_frag_proto,
};

/* The last has no `init`. */
static void proto_select(struct request *request)
{
    const struct proto *const *candidates = host_protos;

    assert(request->state == REQUEST_IDLE);
    while ((*candidates)->init && !(*candidates)->init(request))
        candidates++;
    request->proto = *candidates;
}

static inline void set_buffer(struct request *request, struct layout shared)
{
    request->layout = shared;
    request->flags = observer.on_start || request->completion->hook ? REQUEST_WATCHED : 0;
    request->upper = NULL;
    channel_close(request);
    proto_select(request);
}

struct request *request_create(const struct request_params *params, const struct layout *layout,
                               struct completion *completion)
{
    struct match_queue *queue = match_queue_of(params->peer, params->match_id);
    struct request *request = likely(queue) ? slab_take(&requests) : NULL;

    if (unlikely(!request))
        return NULL;
    request->peer = params->peer;
    request->queue = queue;
    request->completion = completion;
    request->next = NULL;
    request->state = REQUEST_IDLE;
    request->coll_op = params->coll_op;
    request->is_send = params->is_send;
    request->is_programs_recv = !params->is_send && params->coll_op == COLL_OP_NONE;
    request->may_overdraw = false;
    request->axis = params->axis;
    request->match.seq = 0;
    request->rndv.matched = NULL;
    list_init(&request->match.node);
    list_init(&request->pending.node);
    set_buffer(request, layout_share(layout));
    return request;
}

void request_move(struct request *request, const struct layout *layout)
{
    struct layout shared = layout_share(layout); /* it may be the protocol's, which goes now */

    if (request->proto->release)
        request->proto->release(request);
    layout_release(&request->layout);
    set_buffer(request, shared);
}

void request_move_to_upper(struct request *request, size_t bytes, const struct proto *proto,
                           void *upper)
{
    struct layout none = layout_contiguous(NULL, 0);

    request_move(request, &none);
    assert(request->proto == &eager_proto); /* which has nothing to release */
    request->layout = layout_contiguous(NULL, bytes);
    request->flags = REQUEST_WATCHED;
    request->proto = proto;
    request->upper = upper;
}
