#include "rdmacm.h"

#include "diagnosis.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <string.h>

#define SYMBOL(name) {#name, offsetof(struct rdmacm, name), .optional = false},

enum { BACKLOG = 1024 };

union socket_address socket_address_of(const uint8_t ip[16], uint16_t tcp_port)
{
    union socket_address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = tcp_port}};

    if (memcmp(ip, ipv4_prefix, sizeof ipv4_prefix) == 0) {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = tcp_port};
        memcpy(&address.v4.sin_addr, ip + sizeof ipv4_prefix, sizeof address.v4.sin_addr);
    } else {
        memcpy(&address.v6.sin6_addr, ip, sizeof address.v6.sin6_addr);
    }
    return address;
}

/* Keeps the listener only if the address belongs to our port. */
static bool try_to_bind(struct rdmacm *cm, struct verbs *verbs, const uint8_t ip[16])
{
    union socket_address address = socket_address_of(ip, 0);
    struct rdma_cm_id *id;

    if (cm->rdma_create_id(cm->channel, &id, NULL, RDMA_PS_TCP) != 0)
        return false;
    if (cm->rdma_bind_addr(id, &address.any) != 0 || !id->verbs ||
        strcmp(id->verbs->device->name, verbs->port.context->device->name) != 0 ||
        id->port_num != verbs->port.number) {
        cm->rdma_destroy_id(id);
        return false;
    }
    cm->listener = id;
    memcpy(verbs->address.ip, ip, sizeof verbs->address.ip);
    return true;
}

static bool routable_ip_of(const struct ifaddrs *interface, uint8_t ip[16])
{
    const union socket_address *address = (const void *)interface->ifa_addr;

    if (address && address->any.sa_family == AF_INET) {
        memcpy(ip, ipv4_prefix, sizeof ipv4_prefix);
        memcpy(ip + sizeof ipv4_prefix, &address->v4.sin_addr, sizeof address->v4.sin_addr);
        return ip[sizeof ipv4_prefix] != IN_LOOPBACKNET;
    }
    if (address && address->any.sa_family == AF_INET6) {
        memcpy(ip, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
        return !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr) &&
               !IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    }
    return false;
}

/* A RoCE v2 GID is an IP address. On InfiniBand it takes an IPoIB interface. */
static bool bind_to_port(struct rdmacm *cm, struct verbs *verbs)
{
    struct ifaddrs *interfaces;
    uint8_t ip[16];

    if (verbs->port.address.is_ethernet && try_to_bind(cm, verbs, verbs->port.address.gid.raw))
        return true;
    if (getifaddrs(&interfaces) != 0)
        return false;
    for (const struct ifaddrs *each = interfaces; each && !cm->listener; each = each->ifa_next)
        if (routable_ip_of(each, ip))
            try_to_bind(cm, verbs, ip);
    freeifaddrs(interfaces);
    return cm->listener != NULL;
}

bool rdmacm_listen(struct rdmacm *cm, struct verbs *verbs)
{
    static const struct library_symbol symbols[] = {RDMACM_FUNCTIONS(SYMBOL)};

    if (!library_load("librdmacm.so.1", symbols, COUNT_OF(symbols), cm, &verbs->base.err))
        return false;
    cm->channel = cm->rdma_create_event_channel();
    if (!cm->channel || fcntl(cm->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return diagnose_call(verbs, "use librdmacm (is the module rdma_ucm loaded?)", errno);
    if (!bind_to_port(cm, verbs))
        return errmsg_set(&verbs->base.err,
                          "%s has no IP address, which QMP_VERBS_CONNECT=rdmacm needs; "
                          "QMP_VERBS_CONNECT=ud does not",
                          verbs->base.device);
    if (cm->rdma_listen(cm->listener, BACKLOG) != 0)
        return diagnose_call(verbs, "listen through librdmacm", errno);
    verbs->address.tcp_port = cm->rdma_get_src_port(cm->listener);
    return true;
}

void rdmacm_close(struct rdmacm *cm)
{
    if (cm->listener)
        cm->rdma_destroy_id(cm->listener);
    if (cm->channel)
        cm->rdma_destroy_event_channel(cm->channel);
}
