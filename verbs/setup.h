/* The two ways in which ranks tell each other their queue pairs. */
#pragma once

#include "base/log.h"
#include "state.h"

/* Registered memory that the interface keeps for the method, after the packet slots. */
#define SETUP_BUFFER_BYTES (16 * KIB)
enum { SETUP_COMPLETIONS_MAX = 64 };

/* Failures leave their cause in the interface's `err`. */
struct setup {
    /* Fills in its part of the interface's address. `close` follows even if this fails. */
    bool (*open)(struct verbs *verbs);
    void (*close)(struct verbs *verbs);
    /*
     * Acts on the peer's request, if there is one, and makes one attempt. It is called again, at
     * growing intervals, until the connection has been up.
     */
    bool (*send_request)(struct verbs_conn *conn);
    /* The queue pair is gone. A peer that is still connecting to it learns that, if it can. */
    void (*forget)(struct verbs_conn *conn);
    /* Each may be NULL. The first also gets its work requests that have failed. */
    bool (*completed)(struct verbs *verbs, const struct ibv_wc *completion);
    bool (*tick)(struct verbs *verbs);
};

extern const struct setup setup_by_datagram, setup_by_rdmacm;

/* Init has made these, and through them a peer's death is noticed whatever else is closed. */
static inline bool conn_is_among_first(const struct verbs_conn *conn)
{
    return work_index_of(conn->work_id) < conn->verbs->sizing.conns_max / 4;
}

static inline struct conn_request conn_request_for(const struct verbs_conn *conn, uint64_t job_key)
{
    const struct verbs *verbs = conn->verbs;

    return (struct conn_request){
        .job_key = job_key,
        .rank = verbs->rank,
        .qp_number = conn->qp ? conn->qp->qp_num : 0,
        .generation = conn->generation,
        .partner_generation = conn->partner.generation,
        .gate_address = (uintptr_t)conn->gate,
        .gate_key = verbs->gates_mr->rkey,
        .credits = (uint8_t)verbs->sizing.initial_credits,
        .reads_served = verbs->address.port.reads_served,
        .state = (uint8_t)conn->state,
        .is_kept = conn_is_among_first(conn),
    };
}

static inline bool conn_request_is_for_us(const struct verbs *verbs,
                                          const struct conn_request *request)
{
    bool is_for_us = request->job_key == verbs->address.job_key && request->rank >= 0 &&
                     request->rank < verbs->size && request->rank != verbs->rank &&
                     request->credits > 0;

    if (!is_for_us)
        log_detail(1, "%s has turned away a connection request from another job",
                   verbs->base.device);
    return is_for_us;
}
