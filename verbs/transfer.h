/* RDMA WRITE and READ between registered buffers, from work requests that are built once. */
#pragma once

#include "state.h"

/* One work request, for bytes that are contiguous on the other side. */
struct transfer_request {
    struct ibv_send_wr wr;
    uint64_t remote_offset;
    size_t bytes;
};

struct transfer {
    struct verbs *verbs;
    struct verbs_conn *conn; /* gone by the time that the last transfers are released */
    void *owner;
    enum direction direction;
    bool ends_alone;
    struct transfer_request *requests;
    size_t bytes;
    size_t request_bytes_max;

    /* The put or get that is under way. */
    struct list node;
    struct transfer_request *next_request;
    uint64_t remote_address;
    uint32_t remote_key;
    uint32_t imm;
    size_t length, left;
    uint32_t last_serial;

    /* A get that ends inside a request shortens it, until the next get. */
    struct ibv_send_wr *shortened;
    int whole_sge_count;
    uint32_t whole_sge_length;

    /* A contiguous buffer needs no more, and so no allocation. */
    struct transfer_request own_requests[2];
    struct ibv_sge own_sges[2];
};

struct transfer *transfer_prepare(struct conn *base, const struct transfer_plan *plan);
void transfer_release(struct transfer *transfer);
bool transfer_put(struct transfer *transfer, const struct remote_buffer *to, uint32_t imm);
bool transfer_get(struct transfer *transfer, const struct remote_buffer *from, size_t bytes);

/* Adds as many waiting requests to the chain of the connection's carrier as its queue and credits
 * allow. */
void transfers_chain(struct verbs_conn *conn);

/* For a connection that has come up: those that were posted while it was not may now begin. */
void transfers_resume(struct verbs_conn *conn);

/* For one that is being released: those that have not ended will begin again on the next. */
void transfers_withdraw(struct verbs_conn *conn);

/* Moves the transfers that are over to the interface's finished ones. */
void transfers_retire(struct verbs_conn *conn, uint32_t serial);
