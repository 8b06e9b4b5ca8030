#include "tcp/handshake.h"

#include "base/siphash.h"

#include <string.h>

static uint64_t sign(const struct tcp_handshake *handshake, const uint64_t job_key[2],
                     const struct tcp_port *port)
{
    uint64_t words[5] = {handshake->nonce,
                         (uint64_t)handshake->kind << 32 | (uint32_t)handshake->rank, port->number};

    memcpy(&words[3], &port->ip, sizeof port->ip);
    return siphash(job_key, words, COUNT_OF(words));
}

struct tcp_handshake tcp_handshake_make(enum handshake_kind kind, int rank, uint64_t nonce,
                                        const uint64_t job_key[2], const struct tcp_port *port)
{
    struct tcp_handshake handshake = {.nonce = nonce, .rank = rank, .kind = kind};

    handshake.signature = sign(&handshake, job_key, port);
    return handshake;
}

bool tcp_handshake_is_authentic(const struct tcp_handshake *handshake, enum handshake_kind kind,
                                const uint64_t job_key[2], const struct tcp_port *port)
{
    return handshake->signature == sign(handshake, job_key, port) && handshake->kind == kind;
}
