/*
 * The first bytes in each direction of a connection: a call, and its answer.
 *
 * Both prove that their sender knows the secret of the rank that was called, which only the
 * launcher hands out. The secret itself is never sent, since a call may reach somebody else. A
 * greeting holds only for the port that was called, and an answer only for its call.
 */
#pragma once

#include "tcp/address.h"

enum handshake_kind { HANDSHAKE_REQUEST = 1, HANDSHAKE_REPLY };

struct tcp_handshake {
    uint64_t signature;
    uint64_t nonce; /* the caller's choice, which the answer repeats */
    int32_t rank;   /* of the sender */
    uint32_t kind;  /* enum handshake_kind */
};

struct tcp_handshake tcp_handshake_make(enum handshake_kind kind, int rank, uint64_t nonce,
                                        const uint64_t job_key[2], const struct tcp_port *port);

/* Nothing in a greeting may be used before this has said yes. */
bool tcp_handshake_is_authentic(const struct tcp_handshake *handshake, enum handshake_kind kind,
                                const uint64_t job_key[2], const struct tcp_port *port);
