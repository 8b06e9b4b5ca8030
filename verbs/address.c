#include "address.h"

#include "state.h"
#include "sys/random.h"

#include <string.h>

/* Keys with the highest bit are for privileged users. */
enum { QKEY_MASK = 0x7fffffff };

uint32_t random_qkey(void)
{
    return (uint32_t)(random_number() & QKEY_MASK);
}

/* A rank's rails share their keys, which are then published only once. */
void address_init(struct verbs_address *address, const struct port *port)
{
    static uint64_t job_key;
    static uint32_t qkey;

    if (!job_key) {
        job_key = random_number();
        qkey = random_qkey();
    }
    address->job_key = job_key;
    address->qkey = qkey;
    address->port = port->address;
}

void address_publish(struct iface *iface)
{
    iface->address = &verbs_of(iface)->address;
    iface->address_bytes = sizeof(struct verbs_address);
}

struct verbs_address address_unpack(const void *published)
{
    struct verbs_address address;

    memcpy(&address, published, sizeof address);
    return address;
}

bool address_reaches(struct iface *iface, const void *address)
{
    const struct verbs *verbs = verbs_of(iface);
    struct verbs_address peer = address_unpack(address);

    return port_addresses_match(&verbs->address.port, &peer.port,
                                verbs->settings->verbs_connect != CONNECT_UD, &iface->err);
}
