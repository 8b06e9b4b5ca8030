/* Declares requests, and chooses their protocols. */
#pragma once

#include "proto/request.h"

struct request_params {
    struct peer *peer;
    uint64_t match_id;
    bool is_send;
    uint8_t coll_op;
    uint8_t axis;
};

/* `rank` is in the communicator. */
static inline struct request_params request_params(const struct comm *comm, int rank,
                                                   enum match_kind kind, bool is_send)
{
    return (struct request_params){peer_of(comm_member(comm, rank)), comm->id + kind, is_send};
}

/* For a buffer in host memory. NULL when out of memory. */
struct request *request_create(const struct request_params *params, const struct layout *layout,
                               struct completion *completion);

/* Gives an idle request another buffer in host memory, and chooses its protocol anew. */
void request_move(struct request *request, const struct layout *layout);

/* The same for a buffer elsewhere, with the protocol for that and its state. */
void request_move_to_upper(struct request *request, size_t bytes, const struct proto *proto,
                           void *upper);
