#include "port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

enum {
    FULL_MEMBER = 0x8000,
    HOP_LIMIT = 255,
    GID_MERIT_MAX = 4,
    /* DSCP 26 with ECN, which RoCE fabrics commonly keep lossless. */
    ROCE_TRAFFIC_CLASS = 106,
    READS_MAX = 16,
};

struct candidate {
    struct ibv_device *device;
    uint8_t number;
    int merit;
};

const uint8_t ipv4_prefix[12] = {[10] = 0xff, 0xff};

bool gid_is_ipv4(const union ibv_gid *gid)
{
    return memcmp(gid->raw, ipv4_prefix, sizeof ipv4_prefix) == 0;
}

int gid_merit(const struct ibv_gid_entry *entry)
{
    static const uint8_t zeros[16];
    const uint8_t *gid = entry->gid.raw;

    if (memcmp(gid, zeros, sizeof zeros) == 0)
        return 0;
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return 1;
    if (gid_is_ipv4(&entry->gid))
        return gid[12] == 169 && gid[13] == 254 ? 2 : GID_MERIT_MAX;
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

static bool query_port(const struct ibverbs *api, struct ibv_context *context, uint8_t number,
                       struct ibv_port_attr *attributes)
{
    memset(attributes, 0, sizeof *attributes);
    return (api->ibv_query_port)(context, number, (struct _compat_ibv_port_attr *)attributes) == 0;
}

/* InfiniBand first, since a cluster's Ethernet adapter is seldom meant for the job; then rate. */
static int port_merit(const struct ibv_port_attr *attributes)
{
    static const int lanes[] = {1, 4, 8, 12, 2};
    static const int lane_gbits[] = {2, 5, 8, 10, 14, 25, 50, 100};
    unsigned width = attributes->active_width ? floor_log2(attributes->active_width) : 0;
    unsigned speed = attributes->active_speed ? floor_log2(attributes->active_speed) : 0;
    int rate = (width < COUNT_OF(lanes) ? lanes[width] : 1) * lane_gbits[speed];

    return rate + (attributes->link_layer == IBV_LINK_LAYER_ETHERNET ? 0 : 100000);
}

/* `wanted` is empty, NAME or NAME:PORT. Port 0 asks whether any port of the device is wanted. */
static bool is_wanted(const char *wanted, const char *name, uint8_t number)
{
    char wanted_name[SETTING_TEXT_BYTES];
    size_t length = strcspn(wanted, ":");
    int64_t wanted_number;

    memcpy(wanted_name, wanted, length);
    wanted_name[length] = '\0';
    if (*wanted && !parse_is_word(wanted_name, name))
        return false;
    return !wanted[length] || !number ||
           (parse_integer(wanted + length + 1, &wanted_number) && wanted_number == number);
}

/* Notes in `seen` what each port is, for the message in case none will do. */
static void consider_device(const struct ibverbs *api, struct ibv_device *device,
                            const char *wanted, struct candidate *best, struct fault *seen)
{
    struct ibv_device_attr limits;

    if (device->transport_type != IBV_TRANSPORT_IB) {
        fault_append(seen, "; %s is neither InfiniBand nor RoCE", device->name);
        return;
    }
    if (!is_wanted(wanted, device->name, 0)) {
        fault_append(seen, "; there is %s", device->name);
        return;
    }
    struct ibv_context *context = api->ibv_open_device(device);

    if (!context) {
        fault_append(seen, "; %s cannot be opened: %s", device->name, strerror(errno));
        return;
    }
    int port_count = api->ibv_query_device(context, &limits) == 0 ? limits.phys_port_cnt : 0;

    for (int i = 1; i <= port_count; i++) {
        uint8_t number = (uint8_t)i;
        struct ibv_port_attr attributes;
        bool is_active =
            query_port(api, context, number, &attributes) && attributes.state == IBV_PORT_ACTIVE;

        fault_append(seen, "; %s:%d is %s", device->name, i, is_active ? "active" : "not active");
        if (is_active && is_wanted(wanted, device->name, number) &&
            port_merit(&attributes) > best->merit)
            *best = (struct candidate){device, number, port_merit(&attributes)};
    }
    api->ibv_close_device(context);
}

static bool open_best_port(struct port *port, const struct ibverbs *api, const char *wanted,
                           struct fault *fault)
{
    struct ibv_device **devices = api->ibv_get_device_list(NULL);
    struct candidate best = {0};

    if (!devices || !devices[0])
        fault_set(fault, "this host has no RDMA device");
    else if (*wanted)
        fault_set(fault, "QMP_VERBS_DEVICE is \"%s\", which is no active port", wanted);
    else
        fault_set(fault, "no RDMA port is usable");
    if (!devices)
        return false;
    for (struct ibv_device **device = devices; *device; device++)
        consider_device(api, *device, wanted, &best, fault);
    port->number = best.number;
    port->context = best.device ? api->ibv_open_device(best.device) : NULL;
    if (best.device && !port->context)
        fault_set(fault, "%s cannot be opened: %s", best.device->name, strerror(errno));
    api->ibv_free_device_list(devices);
    return port->context != NULL;
}

/* Containers leave entries that cannot be read between those that can. */
static bool choose_gid(struct port *port, const struct ibverbs *api, int table_length,
                       int64_t wanted, struct fault *fault)
{
    int first = wanted == SETTING_AUTO ? 0 : (int)wanted;
    int end = wanted == SETTING_AUTO ? UINT8_MAX + 1 : first + 1;
    int best = 0;

    for (int i = first; i < end && i < table_length && best < GID_MERIT_MAX; i++) {
        struct ibv_gid_entry entry;

        if (api->_ibv_query_gid_ex(port->context, port->number, (uint32_t)i, &entry, 0,
                                   sizeof entry) != 0 ||
            gid_merit(&entry) <= best)
            continue;
        best = gid_merit(&entry);
        port->gid_index = (uint8_t)i;
        port->address.gid = entry.gid;
    }
    if (best)
        return true;
    if (wanted == SETTING_AUTO)
        return fault_set(fault, "%s:%d has no GID; give its network interface an address",
                         port->context->device->name, port->number);
    return fault_set(fault, "QMP_VERBS_GID_INDEX is %d, but %s:%d has no GID there", first,
                     port->context->device->name, port->number);
}

/* Limited members of a partition cannot talk to one another. */
static bool choose_pkey(struct port *port, const struct ibverbs *api, int table_length,
                        int64_t wanted, struct fault *fault)
{
    for (int i = 0; i < table_length; i++) {
        __be16 stored;

        if (api->ibv_query_pkey(port->context, port->number, i, &stored) != 0)
            continue;
        int pkey = ntohs(stored);

        if (pkey > FULL_MEMBER && (wanted == SETTING_AUTO || (wanted | FULL_MEMBER) == pkey)) {
            port->pkey_index = (uint16_t)i;
            return true;
        }
    }
    if (wanted == SETTING_AUTO)
        return fault_set(fault, "%s:%d is a full member of no partition",
                         port->context->device->name, port->number);
    return fault_set(fault, "QMP_VERBS_PKEY is 0x%04x, but %s:%d is no full member of it",
                     (unsigned)wanted, port->context->device->name, port->number);
}

static bool describe_port(struct port *port, const struct ibverbs *api,
                          const struct settings *settings, struct fault *fault)
{
    struct ibv_port_attr attributes;

    if (api->ibv_query_device(port->context, &port->device) != 0 ||
        !query_port(api, port->context, port->number, &attributes))
        return fault_set(fault, "%s cannot be queried", port->context->device->name);
    port->address = (struct port_address){
        .max_message = attributes.max_msg_sz,
        .lid = attributes.lid,
        .mtu = (uint8_t)attributes.active_mtu,
        .is_ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET,
        .needs_grh = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0,
        .reads_served = (uint8_t)min_size((size_t)port->device.max_qp_rd_atom, READS_MAX),
    };
    port->service_level = (uint8_t)settings->verbs_service_level;
    if (settings->verbs_traffic_class != SETTING_AUTO)
        port->traffic_class = (uint8_t)settings->verbs_traffic_class;
    else
        port->traffic_class = port->address.is_ethernet ? ROCE_TRAFFIC_CLASS : 0;
    return choose_gid(port, api, attributes.gid_tbl_len, settings->verbs_gid_index, fault) &&
           choose_pkey(port, api, attributes.pkey_tbl_len, settings->verbs_pkey, fault);
}

bool port_open(struct port *port, const struct ibverbs *api, const struct settings *settings,
               struct fault *fault)
{
    if (!open_best_port(port, api, settings->verbs_device, fault))
        return false;
    if (describe_port(port, api, settings, fault))
        return true;
    api->ibv_close_device(port->context);
    port->context = NULL;
    return false;
}
