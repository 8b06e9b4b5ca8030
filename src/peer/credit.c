#include "peer/credit.h"

#include "peer/packet.h"

static bool send_credits(struct hook *hook)
{
    struct peer *peer = peer_of_queue(hook, PEER_CREDITS);

    if (packet_add(peer, (struct frame){FRAME_CREDIT, .credits = (uint32_t)peer->owed_credits}))
        peer->owed_credits = 0;
    else
        hook_wake(hook);
    return false;
}

void credits_init(struct peer *peer)
{
    peer->credits = EAGER_CREDITS;
    peer->queues[PEER_CREDITS].advance = send_credits;
}

void credits_on_frame(struct peer *peer, const struct frame *frame)
{
    if ((peer->credits += frame->credits) > (ptrdiff_t)EAGER_CREDITS)
        protocol_error(peer, "credits for messages that were never sent");
}
