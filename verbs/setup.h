/* The two ways in which ranks tell each other their queue pairs. */
#pragma once

#include "base/log.h"
#include "state.h"

/* Registered memory that the interface keeps for the method, after the packet slots. */
#define SETUP_BUFFER_BYTES (16 * KIB)
enum { SETUP_COMPLETIONS_MAX = 64 };

struct conn_request {
    uint64_t job_key; /* the receiver's */
    int32_t rank;
    uint32_t qp_number;
    uint16_t credits;
    uint8_t reads_served;
    uint8_t is_receiving;
};

/* Failures leave their cause in the interface's `err`. */
struct setup {
    /* Fills in its part of the interface's address. `close` follows even if this fails. */
    bool (*open)(struct verbs *verbs);
    void (*close)(struct verbs *verbs);
    /* Makes one attempt. It is called again, at growing intervals, until the connection is up. */
    bool (*send_request)(struct verbs_conn *conn);
    void (*forget)(struct verbs_conn *conn);
    /* Each may be NULL. The first also gets its work requests that have failed. */
    bool (*completed)(struct verbs *verbs, const struct ibv_wc *completion);
    bool (*tick)(struct verbs *verbs);
    void (*first_packet)(struct verbs_conn *conn);
};

extern const struct setup setup_by_datagram, setup_by_rdmacm;

static inline struct conn_request conn_request_for(const struct verbs_conn *conn, uint64_t job_key)
{
    const struct verbs *verbs = conn->verbs;

    return (struct conn_request){job_key,
                                 verbs->rank,
                                 conn->qp->qp_num,
                                 (uint16_t)verbs->sizing.initial_credits,
                                 verbs->address.port.reads_served,
                                 conn->state != CONN_NEW};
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
