#include "port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    FULL_MEMBER = 0x8000,
    HOP_LIMIT = 255,
    GID_SCORE_MAX = 4,
    /* DSCP 26 with ECN, which RoCE fabrics commonly keep lossless. */
    ROCE_TRAFFIC_CLASS = 106,
    READS_MAX = 16,
};

const uint8_t ipv4_prefix[12] = {[10] = 0xff, 0xff};

bool gid_is_ipv4(const union ibv_gid *gid)
{
    return memcmp(gid->raw, ipv4_prefix, sizeof ipv4_prefix) == 0;
}

uint32_t gid_netmask(const union ibv_gid *gid)
{
    struct ifaddrs *all;
    uint32_t mask = UINT32_MAX;

    if (getifaddrs(&all) != 0)
        return mask;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        const struct sockaddr_in *own = (void *)each->ifa_addr,
                                 *netmask = (void *)each->ifa_netmask;

        if (own && netmask && own->sin_family == AF_INET &&
            ntohl(own->sin_addr.s_addr) == gid_ipv4(gid))
            mask = ntohl(netmask->sin_addr.s_addr);
    }
    freeifaddrs(all);
    return mask;
}

int gid_score(const struct ibv_gid_entry *entry)
{
    static const uint8_t zeros[16];
    const uint8_t *gid = entry->gid.raw;

    if (memcmp(gid, zeros, sizeof zeros) == 0)
        return 0;
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return 1;
    if (gid_is_ipv4(&entry->gid))
        return gid[12] == 169 && gid[13] == 254 ? 2 : GID_SCORE_MAX;
    return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80 ? 2 : 3;
}

struct ibv_ah_attr port_path_to(const struct port *port, const struct port_address *peer)
{
    const struct port_address *own = &port->address;
    bool other_subnet = own->gid.global.subnet_prefix != peer->gid.global.subnet_prefix;
    struct ibv_ah_attr path = {
        .dlid = peer->lid,
        .sl = port->service_level,
        .port_num = port->number,
        .is_global = own->is_ethernet || own->needs_grh || peer->needs_grh || other_subnet,
    };

    if (path.is_global)
        path.grh = (struct ibv_global_route){
            .dgid = peer->gid,
            .sgid_index = port->gid_index,
            .hop_limit = HOP_LIMIT,
            .traffic_class = port->traffic_class,
        };
    return path;
}

bool port_addresses_match(const struct port_address *own, const struct port_address *peer,
                          bool by_rdmacm, struct errmsg *err)
{
    if (peer->is_ethernet != own->is_ethernet)
        return errmsg_set(err, "one is on InfiniBand and the other on Ethernet; "
                               "QMP_VERBS_DEVICE chooses the port");
    if (!by_rdmacm && own->is_roce_v2 != peer->is_roce_v2)
        return errmsg_set(err,
                          "the GID is of RoCE v%d here and of RoCE v%d there; set "
                          "QMP_VERBS_GID_INDEX to a GID of the same type on every host",
                          1 + own->is_roce_v2, 1 + peer->is_roce_v2);
    if (own->is_ethernet && gid_is_ipv4(&peer->gid) != gid_is_ipv4(&own->gid))
        return errmsg_set(err, "only one of the two ports has an IPv4 address; give "
                               "the other one too, or set QMP_VERBS_GID_INDEX");
    if (by_rdmacm)
        return true;
    /* A LID means nothing in another subnet, and only the subnet manager knows the router's. */
    if (!own->is_ethernet && own->gid.global.subnet_prefix != peer->gid.global.subnet_prefix)
        return errmsg_set(err,
                          "the subnet prefix is 0x%016" PRIx64 " here and 0x%016" PRIx64
                          " there; name ports of one subnet in QMP_VERBS_DEVICE, or set "
                          "QMP_VERBS_CONNECT=rdmacm if a router joins the two",
                          (uint64_t)be64toh(own->gid.global.subnet_prefix),
                          (uint64_t)be64toh(peer->gid.global.subnet_prefix));
    return own->pkey == peer->pkey ||
           errmsg_set(err,
                      "the partition is 0x%04x here and 0x%04x there; set QMP_VERBS_PKEY to one "
                      "of which all ports are full members",
                      own->pkey, peer->pkey);
}

bool port_query(const struct port *port, const struct ibverbs *api,
                struct ibv_port_attr *attributes)
{
    memset(attributes, 0, sizeof *attributes);
    return (api->ibv_query_port)(port->context, port->number,
                                 (struct _compat_ibv_port_attr *)attributes) == 0;
}

/* Containers leave entries that cannot be read between those that can. */
static bool choose_gid(struct port *port, const struct ibverbs *api, int table_length,
                       int64_t wanted, struct errmsg *err)
{
    int first = wanted == SETTING_AUTO ? 0 : (int)wanted;
    int end = wanted == SETTING_AUTO ? UINT8_MAX + 1 : first + 1;
    int best = 0;

    for (int i = first; i < end && i < table_length && best < GID_SCORE_MAX; i++) {
        struct ibv_gid_entry entry;

        if (api->_ibv_query_gid_ex(port->context, port->number, (uint32_t)i, &entry, 0,
                                   sizeof entry) != 0 ||
            gid_score(&entry) <= best)
            continue;
        best = gid_score(&entry);
        port->gid_index = (uint8_t)i;
        port->address.gid = entry.gid;
        port->address.is_roce_v2 =
            port->address.is_ethernet && entry.gid_type == IBV_GID_TYPE_ROCE_V2;
    }
    if (best)
        return true;
    if (wanted == SETTING_AUTO)
        return errmsg_set(err, "%s:%d has no GID; give its network interface an address",
                          port->context->device->name, port->number);
    return errmsg_set(err, "QMP_VERBS_GID_INDEX is %d, but %s:%d has no GID there", first,
                      port->context->device->name, port->number);
}

/* Limited members of a partition cannot talk to one another. */
static bool choose_pkey(struct port *port, const struct ibverbs *api, int table_length,
                        int64_t wanted, struct errmsg *err)
{
    for (int i = 0; i < table_length; i++) {
        __be16 stored;

        if (api->ibv_query_pkey(port->context, port->number, i, &stored) != 0)
            continue;
        int pkey = ntohs(stored);

        if (pkey > FULL_MEMBER && (wanted == SETTING_AUTO || (wanted | FULL_MEMBER) == pkey)) {
            port->pkey_index = (uint16_t)i;
            port->address.pkey = (uint16_t)pkey;
            return true;
        }
    }
    if (wanted == SETTING_AUTO)
        return errmsg_set(err, "%s:%d is a full member of no partition",
                          port->context->device->name, port->number);
    return errmsg_set(err, "QMP_VERBS_PKEY is 0x%04x, but %s:%d is no full member of it",
                      (unsigned)wanted, port->context->device->name, port->number);
}

unsigned port_megabits(const struct ibv_port_attr *attributes)
{
    static const unsigned lanes[] = {1, 4, 8, 12, 2};
    static const unsigned lane_megabits[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    unsigned width = attributes->active_width ? floor_log2(attributes->active_width) : 0;
    unsigned speed = attributes->active_speed ? floor_log2(attributes->active_speed) : 0;

    return (width < COUNT_OF(lanes) ? lanes[width] : 1) * lane_megabits[speed];
}

bool port_describe(struct port *port, const struct ibverbs *api, const struct settings *settings,
                   struct errmsg *err)
{
    struct ibv_port_attr attributes;

    if (api->ibv_query_device(port->context, &port->device) != 0 ||
        !port_query(port, api, &attributes))
        return errmsg_set(err, "%s cannot be queried", port->context->device->name);
    port->address = (struct port_address){
        .max_message = attributes.max_msg_sz,
        .lid = attributes.lid,
        .mtu = (uint8_t)attributes.active_mtu,
        .is_ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET,
        .needs_grh = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0,
        .reads_served = (uint8_t)min_size((size_t)port->device.max_qp_rd_atom, READS_MAX),
    };
    port->megabits = port_megabits(&attributes);
    port->service_level = (uint8_t)settings->verbs_service_level;
    if (settings->verbs_traffic_class != SETTING_AUTO)
        port->traffic_class = (uint8_t)settings->verbs_traffic_class;
    else
        port->traffic_class = port->address.is_ethernet ? ROCE_TRAFFIC_CLASS : 0;
    return choose_gid(port, api, attributes.gid_tbl_len, settings->verbs_gid_index, err) &&
           choose_pkey(port, api, attributes.pkey_tbl_len, settings->verbs_pkey, err);
}

bool port_open(struct port *port, const struct ibverbs *api, const char *name,
               const struct settings *settings, struct errmsg *err)
{
    struct ibv_device **devices = api->ibv_get_device_list(NULL);
    size_t length = (size_t)(strrchr(name, ':') - name);

    if (devices)
        errno = ENODEV;
    for (struct ibv_device **device = devices; device && *device && !port->context; device++)
        if (strncmp((*device)->name, name, length) == 0 && !(*device)->name[length])
            port->context = api->ibv_open_device(*device);
    if (!port->context)
        errmsg_set(err, "%s cannot be opened: %s", name, strerror(errno));
    if (devices)
        api->ibv_free_device_list(devices);
    port->number = (uint8_t)strtol(name + length + 1, NULL, 10);
    return port->context && port_describe(port, api, settings, err);
}
