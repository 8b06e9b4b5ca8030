/* What a rank publishes at start-up, and what a peer looks up when it first needs that rank. */
#pragma once

#include "base/log.h"
#include "transport.h"

enum { TRANSPORT_NAME_BYTES = 8 };

struct card {
    uint32_t wire_version; /* stays first in every version */
    uint8_t has_warning;   /* rank 0 tells the user of its endpoints' limits, for the whole job */
    uint8_t address_count;
    char host[HOST_NAME_BYTES];
    struct card_address {
        char transport[TRANSPORT_NAME_BYTES];
        uint8_t bytes[ADDRESS_BYTES];
    } addresses[ENDPOINTS_MAX - 1];
};

/* Waits until every rank has published its own. */
bool card_publish(struct endpoint *const *endpoints, size_t count, struct fault *fault);

bool card_look_up(int rank, struct card *card, struct fault *fault);

/* The card's address on this transport, or NULL. */
const void *card_address(const struct card *card, const struct transport *transport);
