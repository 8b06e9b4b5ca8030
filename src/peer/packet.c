#include "peer/packet.h"

static bool send_pending(struct hook *hook)
{
    bool sent = false;

    list_for_each_safe(node, &hook->queue) {
        struct pending *pending = container_of(node, struct pending, node);

        list_remove(node); /* first, since its owner may go on to another queue */
        if (!pending->send(pending)) {
            list_insert_after(&hook->queue, node);
            break;
        }
        sent = true;
    }
    return sent;
}

NOINLINE void pending_add(struct peer *peer, struct pending *pending,
                          bool (*send)(struct pending *pending))
{
    pending->send = send;
    peer_enqueue(peer, PEER_PENDING, &pending->node, send_pending);
}
