/*
 * On InfiniBand a probe costs nothing, so one goes between every two ports that match. On RoCE its
 * address handle waits for ARP, for a second if nobody answers. So only the pairs that are likely
 * to work are tried at first, and each port has a thread for each rank that it sends to.
 */
#include "port_probe.h"

#include "address.h"
#include "base/clock.h"
#include "base/heap.h"
#include "port_endpoint.h"
#include "sys/fabric.h"
#include "sys/thread.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>

_Static_assert(sizeof(struct probe_address) <= PROBE_ADDRESS_BYTES, "an offer has room for it");

enum { QUICK_COPIES = 3, QUICK_GAP_MS = 1, THOROUGH_COPIES = 32, THOROUGH_GAP_MS = 20 };

/* From one port to the ports of one rank. */
struct path_set {
    const struct prober *prober;
    size_t index; /* of the port */
    const struct port_offer *target;
    uint64_t deadline; /* for ARP, in a thorough pass */
    bool is_thorough, has_thread;
    pthread_t thread;
    struct ibv_ah *paths[PROBED_PORTS_MAX];
};

struct prober {
    struct ibverbs api;
    const struct settings *settings;
    struct port_offer offer;
    void *buffer;
    struct endpoint endpoints[];
};

static struct probe_address address_at(const struct port_offer *offer, size_t index)
{
    struct probe_address address;

    memcpy(&address, offer->ports[index].address, sizeof address);
    return address;
}

static uint8_t ordinal_at(const struct port_offer *offer, size_t index)
{
    return (uint8_t)(address_at(offer, index).ordinal_offset + index);
}

static struct port_address port_at(const struct port_offer *offer, size_t index)
{
    struct probe_address address = address_at(offer, index);
    struct port_address port = {.lid = address.lid,
                                .pkey = address.pkey,
                                .is_ethernet = address.is_ethernet,
                                .is_roce_v2 = address.is_roce_v2,
                                .needs_grh = address.needs_grh};

    memcpy(port.gid.raw, address.gid, sizeof address.gid);
    return port;
}

static void describe(const struct endpoint *endpoint, uint32_t qkey, size_t ordinal_offset,
                     struct offered_port *offered)
{
    const struct port_address *port = &endpoint->port.address;
    uint32_t qp_number = endpoint->err.text[0] ? 0 : endpoint->qp->qp_num;
    struct probe_address address = {
        .qkey = qkey,
        .pkey = port->pkey,
        .is_ethernet = port->is_ethernet != 0,
        .is_roce_v2 = port->is_roce_v2 != 0,
        .needs_grh = port->needs_grh != 0,
        .ordinal_offset = port->is_ethernet ? (uint8_t)ordinal_offset : 0,
        .lid = port->lid,
        .qp_number_low = (uint16_t)qp_number,
        .qp_number_high = (uint8_t)(qp_number >> 16),
    };

    memcpy(address.gid, port->gid.raw,
           port->is_ethernet || port->needs_grh ? sizeof port->gid
                                                : sizeof port->gid.global.subnet_prefix);
    memcpy(offered->address, &address, sizeof address);
}

struct prober *prober_open(const struct settings *settings, const struct port_summary list[],
                           const uint8_t ordinals[], struct port_offer *offer)
{
    struct prober *prober =
        heap_allocate(1, sizeof *prober + offer->count * sizeof *prober->endpoints);
    uint32_t qkey = random_qkey();
    struct errmsg ignored;

    if (!prober)
        return NULL;
    prober->settings = settings;
    prober->buffer = mmap(NULL, ENDPOINT_BUFFER_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool is_short = prober->buffer == MAP_FAILED || !ibverbs_load(&prober->api, &ignored);

    if (!is_short) {
        ibverbs_prepare_for_fork(&prober->api);
        lock_limit_raise();
    }
    for (size_t i = 0; i < offer->count && !is_short; i++) {
        struct endpoint *endpoint = &prober->endpoints[prober->offer.count++];

        endpoint->api = &prober->api;
        is_short =
            !endpoint_open(endpoint, list[ordinals[i]].name, settings, prober->buffer, qkey) &&
            (errno == ENOMEM || errno == EPERM || errno == EMFILE || errno == ENFILE);
        describe(endpoint, qkey, ordinals[i] - i, &offer->ports[i]);
    }
    if (is_short) {
        prober_close(prober);
        return NULL;
    }
    prober->offer = *offer;
    return prober;
}

void prober_close(struct prober *prober)
{
    for (size_t i = 0; i < prober->offer.count; i++)
        endpoint_close(&prober->endpoints[i]);
    if (prober->buffer != MAP_FAILED)
        munmap(prober->buffer, ENDPOINT_BUFFER_BYTES);
    free(prober);
}

/* A GRH names the whole GID of its target, which only a port that needs one has published. */
static bool can_probe(const struct port_address *from, const struct port_address *to)
{
    return port_addresses_match(from, to, false, &(struct errmsg){""}) &&
           (from->is_ethernet || !from->needs_grh || to->needs_grh);
}

/* Link-local addresses have one prefix on every link. */
static bool is_on_link(const union ibv_gid *own, uint32_t netmask, const union ibv_gid *peer)
{
    if (gid_is_ipv4(own))
        return !((gid_ipv4(own) ^ gid_ipv4(peer)) & netmask);
    return own->raw[0] != 0xfe && own->global.subnet_prefix == peer->global.subnet_prefix;
}

/* Each has a bit for each port of the target. */
struct prospects {
    uint32_t possible;
    uint32_t likely; /* on the same subnet; or else, as the network is then routed, the like port */
    uint32_t like;
};

static struct prospects prospects_of(const struct path_set *set)
{
    const struct port_offer *offer = &set->prober->offer;
    struct port_address own = port_at(offer, set->index);
    uint32_t netmask = gid_is_ipv4(&own.gid) ? gid_netmask(&own.gid) : 0;
    struct prospects prospects = {0};

    for (size_t i = 0; i < set->target->count; i++) {
        struct port_address peer = port_at(set->target, i);
        uint32_t bit = UINT32_C(1) << i;

        if (!probe_qp_number(address_at(set->target, i)) || !can_probe(&own, &peer) ||
            (!set->is_thorough && (offer->ports[set->index].tier || set->target->ports[i].tier)))
            continue;
        prospects.possible |= bit;
        if (!own.is_ethernet || is_on_link(&own.gid, netmask, &peer.gid))
            prospects.likely |= bit;
        if (own.is_ethernet && ordinal_at(set->target, i) == ordinal_at(offer, set->index))
            prospects.like = bit;
    }
    if (!prospects.likely)
        prospects.likely = prospects.like;
    return prospects;
}

/* Stops at the first that times out, and returns its bit, or 0. The others leave `pending`. */
static uint32_t resolve_until_timeout(struct path_set *set, uint32_t *pending, uint32_t among)
{
    const struct endpoint *endpoint = &set->prober->endpoints[set->index];

    for (uint32_t left; (left = *pending & among); *pending &= ~(left & -left)) {
        size_t i = (size_t)__builtin_ctz(left);
        struct port_address peer = port_at(set->target, i);
        struct ibv_ah_attr path = port_path_to(&endpoint->port, &peer);

        set->paths[i] = endpoint->api->ibv_create_ah(endpoint->pd, &path);
        if (!set->paths[i] && (errno == ETIMEDOUT || errno == EHOSTUNREACH))
            return left & -left;
    }
    return 0;
}

static void *resolve_paths(void *argument)
{
    struct path_set *set = argument;
    struct prospects prospects = prospects_of(set);
    uint32_t pending = prospects.possible;
    uint32_t late = resolve_until_timeout(set, &pending, prospects.likely & prospects.like);

    if (!late)
        late = resolve_until_timeout(set, &pending, prospects.likely);
    if (!set->is_thorough)
        return NULL;
    /* Those that time out take turns, since only some of them may ever answer. */
    while (pending & prospects.likely && clock_now() < set->deadline) {
        poll(NULL, 0, THOROUGH_GAP_MS);
        late = resolve_until_timeout(set, &pending, prospects.likely & ~(late ? 2 * late - 1 : 0));
    }
    resolve_until_timeout(set, &pending, ~prospects.likely);
    return NULL;
}

static void resolve_all(struct path_set sets[], size_t count)
{
    for (struct path_set *set = sets; set < sets + count; set++) {
        const struct endpoint *endpoint = &set->prober->endpoints[set->index];

        if (endpoint->err.text[0] ||
            (!set->is_thorough && set->prober->offer.ports[set->index].tier))
            continue;
        set->has_thread = endpoint->port.address.is_ethernet && count > 1 &&
                          thread_start(&set->thread, resolve_paths, set) == 0;
        if (!set->has_thread)
            resolve_paths(set);
    }
    for (size_t i = 0; i < count; i++)
        if (sets[i].has_thread)
            pthread_join(sets[i].thread, NULL);
}

static void send_copy(struct prober *prober, const struct path_set sets[], size_t count)
{
    for (const struct path_set *set = sets; set < sets + count; set++) {
        for (size_t i = 0; i < set->target->count; i++) {
            struct probe_address to = address_at(set->target, i);

            if (set->paths[i])
                endpoint_send(&prober->endpoints[set->index], set->paths[i], &to,
                              (uint32_t)set->index);
        }
    }
    for (size_t i = 0; i < prober->offer.count; i++)
        endpoint_drain(&prober->endpoints[i]);
}

/* Out of memory, it sends nothing, which the targets report. */
void prober_send(struct prober *prober, const struct port_offer targets[], size_t count,
                 bool is_thorough, uint64_t patience)
{
    uint64_t deadline = clock_now() + patience;
    size_t set_count = count * prober->offer.count;
    struct path_set *sets = heap_allocate(set_count, sizeof *sets);

    if (!sets)
        return;
    for (size_t i = 0; i < set_count; i++)
        sets[i] = (struct path_set){prober, i / count, &targets[i % count], deadline, is_thorough};
    resolve_all(sets, set_count);
    for (int copy = 0; copy < (is_thorough ? THOROUGH_COPIES : QUICK_COPIES); copy++) {
        if (copy)
            poll(NULL, 0, is_thorough ? THOROUGH_GAP_MS : QUICK_GAP_MS);
        send_copy(prober, sets, set_count);
    }
    for (size_t i = 0; i < set_count; i++)
        for (size_t j = 0; j < PROBED_PORTS_MAX; j++)
            if (sets[i].paths[j])
                prober->api.ibv_destroy_ah(sets[i].paths[j]);
    free(sets);
}

/* A mismatch is to blame if it is with the sender's like port, or with all of its link layer. */
static void explain_silence(const struct prober *prober, size_t index,
                            const struct port_offer *sender, struct probe_result *result)
{
    struct port_address own = port_at(&prober->offer, index);
    bool by_rdmacm = prober->settings->verbs_connect != CONNECT_UD, has_match = false;
    struct errmsg mismatch, first = {""};

    for (size_t i = 0; i < sender->count; i++) {
        struct port_address peer = port_at(sender, i);

        if (peer.is_ethernet != own.is_ethernet)
            continue;
        if (port_addresses_match(&own, &peer, by_rdmacm, &mismatch)) {
            has_match = true;
            result->is_inconclusive |= !can_probe(&peer, &own);
        } else if (i == index && sender->count == prober->offer.count) {
            result->cause = mismatch;
        } else if (!first.text[0]) {
            first = mismatch;
        }
    }
    if (!has_match && !result->cause.text[0])
        result->cause = first;
    result->is_mismatched = result->cause.text[0] != '\0';
    if (!has_match && !result->is_mismatched)
        errmsg_set(&result->cause, "that rank has no port on %s",
                   own.is_ethernet ? "Ethernet" : "InfiniBand");
}

void prober_collect(struct prober *prober, size_t index, const struct port_offer *sender,
                    struct probe_result *result)
{
    struct endpoint *endpoint = &prober->endpoints[index];

    endpoint_drain(endpoint);
    *result = (struct probe_result){.cause = endpoint->err};
    if (endpoint->err.text[0])
        return;
    result->senders = endpoint->senders;
    endpoint->senders = 0; /* the next probes may be another rank's */
    if (!result->senders)
        explain_silence(prober, index, sender, result);
}
