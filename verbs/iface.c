/* Opens and closes the verbs interface, and ties the transport's parts together. */
#include "base/clock.h"
#include "base/heap.h"
#include "base/log.h"
#include "bulk.h"
#include "conn.h"
#include "conn_cache.h"
#include "diagnosis.h"
#include "health.h"
#include "polling.h"
#include "port_list.h"
#include "queues.h"
#include "region.h"
#include "sending.h"
#include "sys/fabric.h"
#include "sys/mappings.h"
#include "transfer.h"
#include "window.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool choose_setup(struct verbs *verbs)
{
    if (verbs->settings->verbs_connect == CONNECT_UD)
        verbs->setup = &setup_by_datagram;
#if WITH_RDMACM
    else
        verbs->setup = &setup_by_rdmacm;
#endif
    return verbs->setup || errmsg_set(&verbs->base.err, "QMP_VERBS_CONNECT is rdmacm, and this "
                                                        "build of QMP does not include it");
}

/* The receive queue is filled before the address is published, so no packet finds it empty. */
static bool start(struct verbs *verbs, const struct iface_params *params)
{
    if (!ibverbs_load(&verbs->api, &verbs->base.err))
        return false;
    verbs->is_fork_safe = ibverbs_prepare_for_fork(&verbs->api);
    verbs->lock_limit = lock_limit_raise();
    verbs->lock_share = params->lender ? lock_lend(verbs_of(params->lender))
                                       : verbs->lock_limit / verbs->port_count;
    if (!port_open(&verbs->port, &verbs->api, params->port, verbs->settings, &verbs->base.err))
        return false;
    snprintf(verbs->base.device, sizeof verbs->base.device, "%s", params->port);
    address_init(&verbs->address, &verbs->port);
    return health_open(verbs) && (!params->may_sleep || polling_open_channel(verbs)) &&
           queues_create(verbs) && polling_refill(verbs) && choose_setup(verbs) &&
           verbs->setup->open(verbs);
}

static void verbs_disconnect(struct iface *iface)
{
    conns_destroy(verbs_of(iface));
}

static void verbs_close(struct iface *iface)
{
    struct verbs *verbs = verbs_of(iface);

    if (verbs->setup)
        verbs->setup->close(verbs);
    queues_destroy(verbs);
    if (verbs->port.context)
        verbs->api.ibv_close_device(verbs->port.context);
    slab_destroy(&verbs->regions);
    slab_destroy(&verbs->transfers);
    free(verbs);
}

/* Queue pairs answer their peers while any process has the device open or its queues mapped. */
static void verbs_disown(struct iface *iface)
{
    const struct verbs *verbs = verbs_of(iface);
    struct mappings all;
    struct mapping each;

    close(verbs->port.context->cmd_fd);
    if (!mappings_open(&all))
        return;
    while (mappings_next(&all, &each))
        if (strstr(each.name, "/dev/infiniband/uverbs") == each.name)
            munmap((void *)each.start, each.end - each.start);
    mappings_close(&all);
}

static void describe(struct verbs *verbs)
{
    verbs->base.capabilities = (struct capabilities){
        .packet_payload = PACKET_PAYLOAD,
        .short_packet = verbs->caps.sges > 1 ? verbs->caps.inline_bytes : 0,
        .eager_bytes = PACKET_PAYLOAD,
        .zcopy_bytes = verbs->caps.sges > 1 ? verbs->thresholds.zcopy_bytes : SIZE_MAX,
        .put_bytes = verbs->thresholds.put_bytes,
        .bulk_bytes = verbs->thresholds.bulk_bytes,
        .gather_bytes = verbs->thresholds.gather_bytes,
        .registers_private_memory = verbs->is_fork_safe,
        .takes_dma_buf = region_takes_dma_buf(verbs),
        .needs_peer_memory = true,
        /* ConnectX puts up to 64 bytes of a READ into its completion, for the poll to copy. */
        .device_bytes_min = 128,
    };
    address_publish(&verbs->base);
    diagnose_fork(verbs);
    diagnose_lock_limit(verbs);
    log_detail(2,
               "%s: %s, GID %d, %u credits, queue depth %u, %u bytes inline, %u SGEs, %zu KiB "
               "of packet slots",
               verbs->base.device, verbs->port.address.is_ethernet ? "RoCE" : "InfiniBand",
               verbs->port.gid_index, verbs->sizing.credits, verbs->caps.depth,
               verbs->caps.inline_bytes, verbs->caps.sges, verbs->buffer_bytes / KIB);
    log_detail(2, "%s: at most %u connections, and %u further queue pairs for neighbours",
               verbs->base.device, verbs->sizing.conns_max, verbs->sizing.bulk_conns_max);
    log_detail(
        2, "%s: sends without a copy from %zu bytes on, puts from %zu, and gathers blocks of %zu",
        verbs->base.device, verbs->thresholds.zcopy_bytes, verbs->thresholds.put_bytes,
        verbs->thresholds.gather_bytes);
}

static struct iface *verbs_open(const struct iface_params *params, struct errmsg *err)
{
    struct verbs *verbs = heap_allocate(1, sizeof *verbs);

    if (!verbs) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    verbs->base.transport = &verbs_transport;
    verbs->settings = params->settings;
    verbs->rank = params->rank;
    verbs->size = params->size;
    verbs->port_count = params->port_count;
    /* Each rank of the host may have an interface from init on the same adapter. */
    verbs->host_ranks = params->host_ranks * (params->lender ? 2 : 1);
    verbs->base.descriptor = -1;
    verbs->regions = (struct slab)SLAB_OF(struct verbs_region);
    verbs->transfers = (struct slab)SLAB_OF(struct transfer);
    hash_reset(&verbs->by_qp_number);
    hash_reset(&verbs->by_rank);
    list_init(&verbs->flush_list);
    list_init(&verbs->finished_transfers);
    list_init(&verbs->open);
    list_init(&verbs->connecting);
    list_init(&verbs->wanted);
    list_init(&verbs->requested);
    verbs->tick_time = clock_now();
    if (!start(verbs, params)) {
        *err = verbs->base.err;
        if (params->lender)
            verbs_of(params->lender)->lock_share += verbs->lock_share;
        verbs_close(&verbs->base);
        return NULL;
    }
    describe(verbs);
    return &verbs->base;
}

static bool verbs_tick(struct iface *iface, uint64_t now)
{
    struct verbs *verbs = verbs_of(iface);

    windows_rebalance(verbs, now);
    return (!verbs->setup->tick || verbs->setup->tick(verbs)) && conn_cache_tick(verbs, now) &&
           health_check(verbs, now);
}

static struct transfer *verbs_prepare(struct conn *conn, const struct transfer_plan *plan)
{
    bulk_want(conn_of(conn));
    return transfer_prepare(conn, plan);
}

const struct transport verbs_transport = {
    .name = "verbs",
    .ports = &verbs_ports,
    .open = verbs_open,
    .disconnect = verbs_disconnect,
    .close = verbs_close,
    .disown = verbs_disown,
    .reaches = address_reaches,
    .connect = conn_cache_connect,
    .promote = window_promote,
    .reserve = sending_reserve,
    .commit = sending_commit,
    .flush = sending_flush,
    .send_short = sending_short,
    .poll = polling_poll,
    .tick = verbs_tick,
    .arm = polling_arm,
    .is_quiet = polling_is_quiet,
    .register_memory = region_register,
    .deregister_memory = region_deregister,
    .prepare = verbs_prepare,
    .release = transfer_release,
    .put = transfer_put,
    .get = transfer_get,
    .send_zcopy = sending_zcopy,
    .ping = sending_ping,
};
