/*
 * Turns the one adapter of the fabric model into a host's many ports, on networks that pass only
 * what real ones would. TEST_HOST is the host's number, and TEST_NETWORKS a folder that the ranks
 * share. TEST_PORTS has a word for each port, which is a list of these with commas:
 *
 *   net=N      the network that it is cabled to; with none, it leads to no other port
 *   roce       it is on Ethernet, where an address that ARP cannot resolve fails after a second
 *   subnet=N   its InfiniBand subnet prefix, or IP subnet
 *   routed     its IP subnet is the host's own, and has a route to the rest of its network
 *   v1         it has only a RoCE v1 GID
 *   pkey=N     its partition
 *   needs_grh  as a virtual function does
 *   slow       it has half the rate
 *   no_srq     it has no shared receive queue
 *   no_read    nor RDMA READ
 *   no_qp      it refuses to create a queue pair
 *   arp=N      ARP takes it so many seconds for each address
 *   loses=N    the first so many datagrams that it sends are lost
 *   late       its rank stops for three seconds before it first polls
 *
 * Host names, LIDs, GUIDs and queue pair numbers take as many bytes as they do on a large cluster.
 */
#include "networks.h"

#include "check.h"
#include "mocks.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#undef ibv_query_port
#undef ibv_get_device_list

enum { PORTS_MAX = 40, HOSTS_MAX = 250, NO_QP = 0xffffff };

#define WRAPPED(X)          \
    X(ibv_get_device_list)  \
    X(ibv_free_device_list) \
    X(ibv_open_device)      \
    X(ibv_close_device)     \
    X(ibv_query_device)     \
    X(ibv_query_port)       \
    X(ibv_query_pkey)       \
    X(_ibv_query_gid_ex)    \
    X(ibv_create_srq)       \
    X(ibv_create_qp)        \
    X(ibv_modify_qp)        \
    X(ibv_create_ah)        \
    X(ibv_destroy_ah)

static struct {
    WRAPPED(LIBRARY_POINTER)
    struct ibv_context_ops ops;
    struct ibv_device *device;
} real;

/* What the other ranks read of a port, or of a queue pair on it. */
struct attachment {
    long network;
    bool is_ethernet, is_v1, needs_grh;
    uint16_t lid, pkey;
    union ibv_gid gid;
    uint32_t qp_number, qkey;
};

static struct fake_port {
    struct ibv_device device;
    char traits[128];
    struct attachment at;
    struct sockaddr_in ip, netmask;
    long losses_left;
    bool has_polled;
    _Atomic uint64_t transfers;
    _Atomic time_t first_arp[HOSTS_MAX];
} ports[PORTS_MAX];

static size_t port_count;
static atomic_int open_objects; /* devices and address handles */

struct fake_path {
    struct ibv_ah handle;
    struct ibv_ah_attr attributes;
};

static unsigned host_number(void)
{
    const char *number = getenv("TEST_HOST");

    CHECK(number && strtoul(number, NULL, 10) < HOSTS_MAX);
    return (unsigned)strtoul(number, NULL, 10);
}

static struct fake_port *port_of(const struct ibv_context *context)
{
    return container_of(context->device, struct fake_port, device);
}

static bool has(const struct fake_port *port, const char *trait)
{
    return strstr(port->traits, trait) != NULL;
}

static long value_of(const struct fake_port *port, const char *trait, long usual)
{
    for (const char *at = port->traits; (at = strstr(at, trait)); at++)
        if (at == port->traits || at[-1] == ',')
            return strtol(at + strlen(trait), NULL, 0);
    return usual;
}

static FILE *open_entry(const char *kind, uint32_t number, const char *mode)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s-%x", getenv("TEST_NETWORKS"), kind, number);
    return fopen(path, mode);
}

/* The ranks of a host write the same entries, so a file is never truncated. */
static void write_entry(const char *kind, uint32_t number, const struct attachment *entry)
{
    FILE *file = open_entry(kind, number, "a");

    CHECK(file && fclose(file) == 0 && (file = open_entry(kind, number, "r+")));
    CHECK(fwrite(entry, sizeof *entry, 1, file) == 1 && fclose(file) == 0);
}

static bool read_entry(const char *kind, uint32_t number, struct attachment *entry)
{
    FILE *file = open_entry(kind, number, "r");
    bool is_read = file && fread(entry, sizeof *entry, 1, file) == 1;

    CHECK(!file || fclose(file) == 0);
    return is_read;
}

static uint32_t ip_of(const union ibv_gid *gid)
{
    return (uint32_t)be64toh(gid->global.interface_id);
}

static void attach(struct fake_port *port, unsigned index)
{
    unsigned host = host_number(), serial = host * PORTS_MAX + index + 1;
    uint64_t subnet = (uint64_t)value_of(port, "subnet=", 0);
    uint32_t ip = 10U << 24 | (uint32_t)subnet << 16 | host << 8 | (index + 1);

    port->device = *real.device;
    snprintf(port->device.name, sizeof port->device.name, "fake%u", index);
    port->losses_left = value_of(port, "loses=", 0);
    port->at = (struct attachment){
        .network = value_of(port, "net=", -(long)serial),
        .is_ethernet = has(port, "roce"),
        .is_v1 = has(port, "v1"),
        .needs_grh = has(port, "roce") || has(port, "needs_grh"),
        .pkey = (uint16_t)value_of(port, "pkey=", 0xffff),
    };
    if (!port->at.is_ethernet) {
        port->at.lid = (uint16_t)(serial * 12347 % 49139);
        port->at.gid.global.subnet_prefix = htobe64(UINT64_C(0xfe80) << 48 | subnet);
        port->at.gid.global.interface_id =
            htobe64(UINT64_C(0x0200000300000000) | (serial * 0x9e3779U & 0xffffff));
        return;
    }
    port->at.gid.global.interface_id = htobe64(UINT64_C(0xffff) << 32 | ip);
    port->ip = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(ip)}};
    port->netmask =
        (struct sockaddr_in){AF_INET, .sin_addr = {htonl(~0U << (has(port, "routed") ? 8 : 16))}};
    write_entry("ip", ip, &port->at);
}

static struct ibv_device **fake_ibv_get_device_list(int *count)
{
    static struct ibv_device *list[PORTS_MAX + 1];
    const char *words = getenv("TEST_PORTS");
    int length;

    CHECK(!count && words);
    if (real.device)
        return list;
    real.device = real.ibv_get_device_list(NULL)[0];
    for (; sscanf(words, "%127s%n", ports[port_count].traits, &length) == 1; words += length) {
        attach(&ports[port_count], (unsigned)port_count);
        list[port_count] = &ports[port_count].device;
        CHECK(++port_count < PORTS_MAX);
    }
    return list;
}

static void fake_ibv_free_device_list(UNUSED struct ibv_device **list)
{
}

static bool leads_to(const struct attachment *from, const struct ibv_ah_attr *path,
                     const struct attachment *to)
{
    if (from->network != to->network || from->is_ethernet != to->is_ethernet ||
        from->is_v1 != to->is_v1 || from->pkey != to->pkey || path->dlid != to->lid ||
        from->gid.global.subnet_prefix != to->gid.global.subnet_prefix)
        return false;
    return path->is_global ? memcmp(&path->grh.dgid, &to->gid, sizeof to->gid) == 0
                           : !to->needs_grh;
}

uint64_t networks_count_transfers(size_t port)
{
    return ports[port].transfers;
}

static int fake_post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad)
{
    struct fake_port *port = port_of(qp->context);
    struct attachment to;

    CHECK(chain);
    for (const struct ibv_send_wr *each = chain; each; each = each->next)
        port->transfers +=
            each->opcode == IBV_WR_RDMA_WRITE_WITH_IMM || each->opcode == IBV_WR_RDMA_READ;
    if (qp->qp_type != IBV_QPT_UD)
        return real.ops.post_send(qp, chain, bad);
    struct ibv_send_wr datagram = *chain;
    const struct fake_path *path = container_of(chain->wr.ud.ah, struct fake_path, handle);
    bool arrives = port->losses_left-- <= 0 && read_entry("qp", chain->wr.ud.remote_qpn, &to) &&
                   leads_to(&port->at, &path->attributes, &to) &&
                   to.qkey == chain->wr.ud.remote_qkey;

    CHECK(!chain->next && path->handle.pd == qp->pd);
    datagram.wr.ud.remote_qpn = arrives ? to.qp_number : NO_QP;
    return real.ops.post_send(qp, &datagram, bad);
}

static int fake_poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    struct fake_port *port = port_of(cq->context);

    if (!port->has_polled && has(port, "late"))
        test_sleep(3000000);
    port->has_polled = true;
    return real.ops.poll_cq(cq, room, completions);
}

static struct ibv_context *fake_ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = real.ibv_open_device(real.device);

    atomic_fetch_add(&open_objects, 1);
    real.ops = context->ops;
    context->device = device;
    context->ops.post_send = fake_post_send;
    context->ops.poll_cq = fake_poll_cq;
    return context;
}

static int fake_ibv_close_device(struct ibv_context *context)
{
    atomic_fetch_sub(&open_objects, 1);
    return real.ibv_close_device(context);
}

static int fake_ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
    int error = real.ibv_query_device(context, limits);

    if (has(port_of(context), "no_srq"))
        limits->max_srq = limits->max_srq_wr = limits->max_srq_sge = 0;
    if (has(port_of(context), "no_read"))
        limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = limits->max_sge_rd = 0;
    return error;
}

static int fake_ibv_query_port(struct ibv_context *context, uint8_t number,
                               struct _compat_ibv_port_attr *result)
{
    const struct fake_port *port = port_of(context);
    struct ibv_port_attr *attributes = (struct ibv_port_attr *)result;
    int error = real.ibv_query_port(context, number, result);

    attributes->lid = port->at.lid;
    attributes->flags = port->at.needs_grh ? IBV_QPF_GRH_REQUIRED : 0;
    attributes->active_speed = has(port, "slow") ? 32 : 64;
    if (port->at.is_ethernet)
        attributes->link_layer = IBV_LINK_LAYER_ETHERNET;
    return error;
}

static int fake_ibv_query_pkey(struct ibv_context *context, UNUSED uint8_t number, UNUSED int index,
                               __be16 *pkey)
{
    *pkey = htons(port_of(context)->at.pkey);
    return 0;
}

static int fake__ibv_query_gid_ex(struct ibv_context *context, uint32_t number, uint32_t index,
                                  struct ibv_gid_entry *entry, UNUSED uint32_t flags,
                                  UNUSED size_t bytes)
{
    const struct attachment *at = &port_of(context)->at;

    *entry = (struct ibv_gid_entry){at->gid, index, number, IBV_GID_TYPE_IB};
    if (at->is_ethernet)
        entry->gid_type = at->is_v1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    return 0;
}

static struct ibv_srq *fake_ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *wanted)
{
    errno = EOPNOTSUPP;
    return has(port_of(pd->context), "no_srq") ? NULL : real.ibv_create_srq(pd, wanted);
}

/* The model's numbers are below 2^16, and multiplying by an odd number keeps them apart. */
static struct ibv_qp *fake_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted)
{
    struct attachment entry = port_of(pd->context)->at;

    errno = EOPNOTSUPP;
    struct ibv_qp *qp = has(port_of(pd->context), "no_qp") ? NULL : real.ibv_create_qp(pd, wanted);

    if (!qp)
        return NULL;
    entry.qp_number = qp->qp_num;
    if (qp->qp_type == IBV_QPT_UD)
        qp->qp_num = 0x10000 | (qp->qp_num * 40503 & 0xffff);
    write_entry("qp", qp->qp_num, &entry);
    return qp;
}

/* On a real network, a connection along a path that leads elsewhere would time out. */
static int fake_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *wanted, int mask)
{
    struct attachment entry;

    if (mask & IBV_QP_QKEY) {
        CHECK(read_entry("qp", qp->qp_num, &entry));
        entry.qkey = wanted->qkey;
        write_entry("qp", qp->qp_num, &entry);
    }
    if (mask & IBV_QP_AV)
        CHECK(read_entry("qp", wanted->dest_qp_num, &entry) &&
              leads_to(&port_of(qp->context)->at, &wanted->ah_attr, &entry));
    return real.ibv_modify_qp(qp, wanted, mask);
}

static bool resolves(struct fake_port *port, uint32_t ip)
{
    struct attachment to;
    time_t never = 0, now = time(NULL);
    _Atomic time_t *first = &port->first_arp[(ip >> 8 & 0xff) % HOSTS_MAX];

    atomic_compare_exchange_strong(first, &never, now);
    return read_entry("ip", ip, &to) && to.network == port->at.network &&
           (has(port, "routed") || ip >> 16 == ip_of(&port->at.gid) >> 16) &&
           time(NULL) - atomic_load(first) >= value_of(port, "arp=", 0);
}

static struct ibv_ah *fake_ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attributes)
{
    struct fake_port *port = port_of(pd->context);

    CHECK(attributes->is_global || !port->at.needs_grh);
    if (port->at.is_ethernet && !resolves(port, ip_of(&attributes->grh.dgid))) {
        test_sleep(1000000);
        errno = ETIMEDOUT;
        return NULL;
    }
    struct fake_path *path = test_allocate(sizeof *path);

    atomic_fetch_add(&open_objects, 1);
    *path = (struct fake_path){{pd->context, pd}, *attributes};
    return &path->handle;
}

static int fake_ibv_destroy_ah(struct ibv_ah *handle)
{
    atomic_fetch_sub(&open_objects, 1);
    free(handle);
    return 0;
}

__attribute__((destructor)) static void check_all_was_released(void)
{
    CHECK(atomic_load(&open_objects) == 0);
}

#define ROW(name) MOCK(name, real.name, fake_##name)
const struct mock mocks[] = {WRAPPED(ROW){NULL}};

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
int __real_getifaddrs(struct ifaddrs **all), __wrap_getifaddrs(struct ifaddrs **all);
void __real_freeifaddrs(struct ifaddrs *all), __wrap_freeifaddrs(struct ifaddrs *all);
int __wrap_gethostname(char *name, size_t room);

/* The ports' interfaces come first. They are not marked as running, so TCP leaves them alone. */
int __wrap_getifaddrs(struct ifaddrs **all)
{
    int error = __real_getifaddrs(all);

    for (size_t i = 0; !error && i < port_count; i++) {
        struct ifaddrs *interface = test_allocate(sizeof *interface);

        *interface = (struct ifaddrs){*all, ports[i].device.name, 0, (void *)&ports[i].ip,
                                      (void *)&ports[i].netmask};
        *all = interface;
    }
    return error;
}

void __wrap_freeifaddrs(struct ifaddrs *all)
{
    for (size_t i = 0; i < port_count; i++) {
        struct ifaddrs *next = all->ifa_next;

        free(all);
        all = next;
    }
    __real_freeifaddrs(all);
}

/* As long as a name can be, and without any repetition. */
int __wrap_gethostname(char *name, size_t room)
{
    char whole[2 * HOST_NAME_MAX];

    snprintf(whole, sizeof whole, "host%u.%s", host_number(),
             "abcdefghijklmnopqrstuvwxyz-0123456789.ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    strncpy(name, whole, room);
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)
