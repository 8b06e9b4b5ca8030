#include "proto/request.h"

struct slab requests = SLAB_OF(struct request);
struct observer observer;

static COLD void abandon(struct request *request)
{
    request_unmatch(request);
    list_remove(&request->pending.node);
    if (request->rndv.matched)
        unexpected_free(request->rndv.matched);
}

void request_destroy(struct request *request)
{
    if (unlikely(request->state != REQUEST_IDLE))
        abandon(request);
    if (request->proto->release)
        request->proto->release(request);
    layout_release(&request->layout);
    slab_give(&requests, request);
}

NOINLINE void request_notify_start(struct request *request)
{
    if (observer.on_start)
        observer.on_start(request);
}

NOINLINE void request_notify_completion(struct request *request, enum data_path path)
{
    if (request->completion->hook)
        hook_wake(request->completion->hook);
    if (observer.on_complete)
        observer.on_complete(request, path);
    if (request->upper)
        request->proto->on_complete(request, path);
}

static bool complete_flushed(struct hook *hook)
{
    struct peer *peer = peer_of_queue(hook, PEER_FLUSHING);

    if (peer->transport->holds_packets(peer->conn))
        return false;
    list_for_each_safe(node, &hook->queue) {
        assert(request_of_node(node)->state == REQUEST_FLUSHING);
        list_remove(node);
        request_complete(request_of_node(node), request_of_node(node)->path);
    }
    return true;
}

NOINLINE void request_await_flush(struct request *request, enum data_path path)
{
    request_set_state(request, REQUEST_IDLE | EAGER_PENDING | RNDV_FRAGMENTING | RNDV_FIN_PENDING,
                      REQUEST_FLUSHING);
    request->path = (uint8_t)path;
    peer_enqueue(request->peer, PEER_FLUSHING, &request->pending.node, complete_flushed);
}

void request_truncate(struct request *recv, uint8_t coll_op, size_t bytes)
{
    struct completion *completion = recv->completion;

    recv->length = 0;
    if (completion->truncated)
        return;
    completion->truncated = recv;
    completion->truncated_bytes = bytes;
    completion->truncated_coll_op = coll_op;
}
