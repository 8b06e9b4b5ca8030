#include "core/card.h"

#include "core/wire.h"
#include "rte/rte.h"

#include <string.h>

_Static_assert(sizeof(struct card) <= RTE_VALUE_BYTES, "launchers must be able to carry a card");

bool card_publish(struct endpoint *const *endpoints, size_t count, struct fault *fault)
{
    struct card card;

    memset(&card, 0, sizeof card);
    card.wire_version = WIRE_VERSION;
    card.address_count = (uint8_t)count;
    snprintf(card.host, sizeof card.host, "%s", host_name());
    for (size_t i = 0; i < count; i++) {
        snprintf(card.addresses[i].transport, TRANSPORT_NAME_BYTES, "%s",
                 endpoints[i]->transport->name);
        memcpy(card.addresses[i].bytes, endpoints[i]->address, endpoints[i]->address_bytes);
        card.has_warning |= endpoints[i]->warning.text[0] != '\0';
    }
    return rte_publish(&card, offsetof(struct card, addresses) + count * sizeof *card.addresses,
                       fault);
}

bool card_look_up(int rank, struct card *card, struct fault *fault)
{
    unsigned char value[RTE_VALUE_BYTES] = {0};
    size_t bytes;

    if (!rte_lookup(rank, value, &bytes, fault))
        return false;
    memcpy(card, value, sizeof *card);
    card->host[sizeof card->host - 1] = '\0';
    if (card->wire_version != WIRE_VERSION || card->address_count > COUNT_OF(card->addresses))
        return fault_set(fault,
                         "rank %d speaks version %u of the wire protocol and this rank version %d; "
                         "link all ranks with the same release of QMP",
                         rank, card->wire_version, WIRE_VERSION);
    return true;
}

const void *card_address(const struct card *card, const struct transport *transport)
{
    for (size_t i = 0; i < card->address_count; i++)
        if (strncmp(card->addresses[i].transport, transport->name, TRANSPORT_NAME_BYTES) == 0)
            return card->addresses[i].bytes;
    return NULL;
}
