/*
 * The first bytes in each direction of a connection: a call, and its answer.
 *
 * Both prove that their sender knows the secret of the rank that was called, which only the
 * launcher hands out. The secret itself is never sent, since a call may reach somebody else. A
 * greeting holds only for the port that was called, and an answer only for its call.
 */
#pragma once

#include "tcp/address.h"

enum greeting_kind { GREETING_CALL = 1, GREETING_ANSWER };

struct tcp_greeting {
    uint64_t signature;
    uint64_t nonce; /* the caller's choice, which the answer repeats */
    int32_t rank;   /* of the sender */
    uint32_t kind;  /* enum greeting_kind */
};

struct tcp_greeting tcp_greeting_make(enum greeting_kind kind, int rank, uint64_t nonce,
                                      const uint64_t secret[2], const struct tcp_port *called);

/* Nothing in a greeting may be used before this has said yes. */
bool tcp_greeting_is_genuine(const struct tcp_greeting *greeting, enum greeting_kind kind,
                             const uint64_t secret[2], const struct tcp_port *called);
