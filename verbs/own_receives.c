#include "own_receives.h"

#include "diagnosis.h"

static void make_spare(struct verbs *verbs, struct receive_slot *slot)
{
    slot->holder = NULL;
    slot->request.next = verbs->spare_receives;
    verbs->spare_receives = &slot->request;
}

void own_receives_add_spare(struct verbs *verbs, struct ibv_recv_wr *chain)
{
    for (struct ibv_recv_wr *next; chain; chain = next) {
        next = chain->next;
        chain->wr_id |= work_id(WORK_OWN_RECEIVE, 0, 0);
        make_spare(verbs, container_of(chain, struct receive_slot, request));
    }
}

bool own_receives_post(struct verbs_conn *conn, uint32_t count)
{
    struct verbs *verbs = conn->verbs;
    struct ibv_recv_wr *chain = NULL, *rejected;

    if (verbs->srq)
        return true;
    for (; count; count--) {
        struct ibv_recv_wr *request = verbs->spare_receives;

        assert(request);
        verbs->spare_receives = request->next;
        container_of(request, struct receive_slot, request)->holder = conn;
        request->next = chain;
        chain = request;
    }
    int error = ibv_post_recv(conn->qp, chain, &rejected);

    verbs->base.err_rank = conn->base.rank;
    return !error || diagnose_call(verbs, "post a receive", error);
}

void own_receives_reclaim(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;

    for (uint32_t i = 0; !verbs->srq && i < verbs->sizing.receive_slots; i++)
        if (verbs->receive_slots[i].holder == conn)
            make_spare(verbs, &verbs->receive_slots[i]);
}
