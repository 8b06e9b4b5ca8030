#include "address.h"

#include "state.h"
#include "sys/random.h"

#include <string.h>

/* Keys with the highest bit are for privileged users. */
enum { QKEY_MASK = 0x7fffffff };

void address_init(struct verbs_address *address, const struct port *port)
{
    address->job_key = random_number();
    address->qkey = (uint32_t)(random_number() & QKEY_MASK);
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
    const struct verbs_address *own = &verbs_of(iface)->address;
    struct verbs_address peer = address_unpack(address);

    if (peer.port.is_ethernet != own->port.is_ethernet)
        return errmsg_set(&iface->err, "one is on InfiniBand and the other on Ethernet; "
                                       "QMP_VERBS_DEVICE chooses the port");
    if (own->port.is_ethernet && gid_is_ipv4(&peer.port.gid) != gid_is_ipv4(&own->port.gid))
        return errmsg_set(&iface->err, "only one of the two ports has an IPv4 address; give "
                                       "the other one too, or set QMP_VERBS_GID_INDEX");
    return true;
}
