/*
 * The first bytes in each direction of a connection: a connection request, and its reply.
 *
 * Both prove that their sender knows the job key of the listening rank, which only the launcher
 * hands out. The key itself is never sent, since a request may reach somebody else. A handshake is
 * valid only for the listening port that it was made for, and a reply only for its request.
 */
#pragma once

#include "tcp/address.h"

enum handshake_kind { HANDSHAKE_REQUEST = 1, HANDSHAKE_REPLY };

struct tcp_handshake {
    uint64_t signature;
    uint64_t nonce; /* chosen for the request, and repeated in the reply */
    int32_t rank;   /* of the sender */
    uint32_t kind;  /* enum handshake_kind */
};

struct tcp_handshake tcp_handshake_make(enum handshake_kind kind, int rank, uint64_t nonce,
                                        const uint64_t job_key[2], const struct tcp_port *port);

/* Nothing in a handshake may be used before this has said yes. */
bool tcp_handshake_is_authentic(const struct tcp_handshake *handshake, enum handshake_kind kind,
                                const uint64_t job_key[2], const struct tcp_port *port);
