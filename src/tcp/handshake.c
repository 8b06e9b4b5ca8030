#include "tcp/handshake.h"

#include "base/siphash.h"

#include <string.h>

static uint64_t sign(const struct tcp_greeting *greeting, const uint64_t secret[2],
                     const struct tcp_port *called)
{
    uint64_t words[5] = {greeting->nonce, (uint64_t)greeting->kind << 32 | (uint32_t)greeting->rank,
                         called->number};

    memcpy(&words[3], &called->ip, sizeof called->ip);
    return siphash(secret, words, COUNT_OF(words));
}

struct tcp_greeting tcp_greeting_make(enum greeting_kind kind, int rank, uint64_t nonce,
                                      const uint64_t secret[2], const struct tcp_port *called)
{
    struct tcp_greeting greeting = {.nonce = nonce, .rank = rank, .kind = kind};

    greeting.signature = sign(&greeting, secret, called);
    return greeting;
}

bool tcp_greeting_is_genuine(const struct tcp_greeting *greeting, enum greeting_kind kind,
                             const uint64_t secret[2], const struct tcp_port *called)
{
    return greeting->signature == sign(greeting, secret, called) && greeting->kind == kind;
}
