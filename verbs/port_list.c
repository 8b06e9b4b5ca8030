#include "port_list.h"

#include "base/heap.h"
#include "port_probe.h"
#include "state.h"
#include "sys/fabric.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

struct port_scan {
    struct ibverbs api;
    const struct settings *settings;
    struct port_summary *ports;
    size_t count;
    bool is_out_of_memory;
};

/* `wanted` is empty, or a list of NAME and NAME:PORT. */
static bool is_wanted(const char *wanted, const char *device, uint8_t number)
{
    char item[SETTING_TEXT_BYTES], name[SETTING_TEXT_BYTES];
    int64_t wanted_number;

    for (const char *list = *wanted ? wanted : NULL; list;) {
        const char *port = item;

        parse_next_item(&list, ",", item, sizeof item);
        parse_next_item(&port, ":", name, sizeof name);
        if (parse_is_word(name, device) &&
            (!port || (parse_integer(port, &wanted_number) && wanted_number == number)))
            return true;
    }
    return !*wanted;
}

/* Separate InfiniBand fabrics often keep the default prefix; their managers may still differ. */
static uint64_t prefix_of(const struct port *port, const struct ibv_port_attr *attributes)
{
    const union ibv_gid *gid = &port->address.gid;

    if (!port->address.is_ethernet)
        return gid->global.subnet_prefix + attributes->sm_lid * UINT64_C(0x9e3779b97f4a7c15);
    if (gid_is_ipv4(gid))
        return gid_ipv4(gid) & gid_netmask(gid);
    /* All link-local addresses have one prefix, which tells nothing. */
    return gid->raw[0] == 0xfe ? gid->global.interface_id : gid->global.subnet_prefix;
}

/* It is published, and so is kept to 32 bits. Similar prefixes stay similar. */
static uint64_t subnet_of(const struct port *port, const struct ibv_port_attr *attributes)
{
    uint64_t prefix = prefix_of(port, attributes);
    uint32_t kind = (uint32_t)port->address.pkey << 1 | port->address.is_roce_v2;

    return (uint32_t)(prefix ^ prefix >> 32) + kind * UINT32_C(0x9e3779b1);
}

/*
 * A port without a shared receive queue comes last. Then InfiniBand comes first, since a cluster's
 * Ethernet adapter is seldom meant for the job, and then the rate counts.
 */
static uint64_t score_of(const struct port *port)
{
    return (uint64_t)(port->device.max_srq_wr > 0) << 33 |
           (uint64_t)!port->address.is_ethernet << 32 | port->megabits;
}

static bool is_capable(const struct port *port, struct port_summary *summary)
{
    if (port->device.max_qp_rd_atom <= 0 || port->device.max_qp_init_rd_atom <= 0)
        return errmsg_set(&summary->problem, "%s lacks RDMA READ", summary->name);
    return port->address.max_message >= PACKET_BYTES ||
           errmsg_set(&summary->problem, "%s takes messages of only %u bytes, and a packet has %zu",
                      summary->name, port->address.max_message, PACKET_BYTES);
}

static void examine(const struct port_scan *scan, struct port *port, struct port_summary *summary)
{
    static const char *const states[] = {"unknown", "down", "initializing", "armed", "active"};
    struct ibv_port_attr attributes;

    port_query(port, &scan->api, &attributes);
    summary->state = states[(size_t)attributes.state < COUNT_OF(states) ? attributes.state : 0];
    summary->link_layer =
        attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand";
    summary->megabits = port_megabits(&attributes);
    if (attributes.state != IBV_PORT_ACTIVE) {
        errmsg_set(&summary->problem, "%s is %s; %s", summary->name, summary->state,
                   attributes.state == IBV_PORT_INIT ? "start a subnet manager, such as opensm"
                                                     : "check its cable and its network interface");
        return;
    }
    if (!port_describe(port, &scan->api, scan->settings, &summary->problem))
        return;
    inet_ntop(AF_INET6, port->address.gid.raw, summary->gid, sizeof summary->gid);
    summary->subnet = subnet_of(port, &attributes);
    summary->score = score_of(port);
    if (!is_capable(port, summary))
        return;
    if (port->device.max_srq_wr <= 0)
        summary->handicap = ", as it has no shared receive queue";
    summary->is_candidate = !scan->settings->verbs_device[0];
    summary->is_eligible =
        is_wanted(scan->settings->verbs_device, port->context->device->name, port->number);
    if (!summary->is_eligible)
        errmsg_set(&summary->problem, "%s is active, but QMP_VERBS_DEVICE does not name it",
                   summary->name);
}

static struct port_summary *add_summary(struct port_scan *scan, const char *device, int number)
{
    struct port_summary *ports = heap_resize(scan->ports, scan->count + 1, sizeof *ports);

    scan->is_out_of_memory |= !ports;
    if (!ports)
        return NULL;
    scan->ports = ports;
    struct port_summary *summary = memset(&ports[scan->count++], 0, sizeof *summary);

    snprintf(summary->name, sizeof summary->name, "%s:%d", device, number);
    summary->state = summary->link_layer = "unknown";
    return summary;
}

static void list_device(struct port_scan *scan, struct ibv_device *device)
{
    bool is_supported = device->transport_type == IBV_TRANSPORT_IB;
    struct ibv_context *context = is_supported ? scan->api.ibv_open_device(device) : NULL;
    struct ibv_device_attr limits = {.phys_port_cnt = 1};
    int error = errno;

    if (context)
        scan->api.ibv_query_device(context, &limits);
    for (int number = 1; number <= limits.phys_port_cnt; number++) {
        struct port_summary *summary = add_summary(scan, device->name, number);

        if (summary)
            summary->is_supported = is_supported;
        if (summary && context)
            examine(scan, &(struct port){context, .number = (uint8_t)number}, summary);
        else if (summary && is_supported)
            errmsg_set(&summary->problem,
                       "%s cannot be opened: %s; check the rights on /dev/infiniband", device->name,
                       strerror(error));
        else if (summary)
            errmsg_set(&summary->problem, "%s is neither InfiniBand nor RoCE; UCX may drive it",
                       device->name);
    }
    if (context)
        scan->api.ibv_close_device(context);
}

static void keep_the_best(const struct port_scan *scan)
{
    struct port_summary *best = NULL, *end = scan->ports + scan->count;

    for (struct port_summary *port = scan->ports; port < end; port++)
        if (port->is_eligible && (!best || port->score > best->score))
            best = port;
    for (struct port_summary *port = scan->ports; best && port < end; port++)
        if (port->is_eligible && port->score < best->score)
            port->is_eligible = port_yield(port, best);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct port_summary *)a)->name,
                      ((const struct port_summary *)b)->name);
}

static void explain_empty_list(const struct port_scan *scan, struct errmsg *err)
{
    char device[FABRIC_NAME_BYTES];

    if (scan->is_out_of_memory)
        errmsg_set(err, "out of memory");
    else if (fabric_find_device("infiniband", device))
        errmsg_set(err,
                   "libibverbs does not find %s; install its provider (ibverbs-providers or "
                   "libibverbs), and give a container /dev/infiniband",
                   device);
    else
        errmsg_set(err, "this host has no RDMA device that verbs can drive");
}

struct port_summary *port_list(const struct settings *settings, size_t *count, struct errmsg *err)
{
    struct port_scan scan = {.settings = settings};

    *count = 0;
    if (!ibverbs_load(&scan.api, err)) {
        library_append_remedy(err, "install rdma-core");
        return NULL;
    }
    struct ibv_device **devices = scan.api.ibv_get_device_list(NULL);

    if (!devices && (errno == ENOMEM || errno == EMFILE || errno == ENFILE)) {
        errmsg_set(err, "the RDMA devices cannot be listed: %s", strerror(errno));
        return NULL;
    }
    for (struct ibv_device **device = devices; device && *device; device++)
        list_device(&scan, *device);
    if (devices)
        scan.api.ibv_free_device_list(devices);
    if (!scan.count) {
        explain_empty_list(&scan, err);
        return NULL;
    }
    qsort(scan.ports, scan.count, sizeof *scan.ports, by_name);
    if (!strchr(settings->verbs_device, ','))
        keep_the_best(&scan);
    if (settings->verbs_device[0])
        errmsg_set(err, "QMP_VERBS_DEVICE is \"%s\", which is no active port that can be used",
                   settings->verbs_device);
    else
        errmsg_set(err, "no RDMA port is usable");
    for (size_t i = 0; i < scan.count; i++)
        errmsg_append(err, "; %s", scan.ports[i].problem.text);
    *count = scan.count;
    return scan.ports;
}

const struct port_ops verbs_ports = {port_list, prober_open, prober_send, prober_collect,
                                     prober_close};
