/* Opens, polls and closes the UCX interface, and ties the transport's parts together. */
#include "base/heap.h"
#include "conn.h"
#include "packets.h"
#include "policy.h"
#include "region.h"
#include "sys/fabric.h"
#include "sys/host_identity.h"
#include "sys/process.h"
#include "sys/random.h"
#include "transfer.h"

#include <stdio.h>
#include <string.h>

static bool is_before(const struct ucx *ucx, const char *version)
{
    return strverscmp(ucx->api.ucp_get_version_string(), version) < 0;
}

/*
 * UCX's registration caches would keep what ours lets go, and miss unmappings that bypass their
 * hooks. Before 1.16 each adapter has one too, and naming that without an adapter gets a warning.
 */
static void turn_off_caches(const struct ucx *ucx, ucp_config_t *configuration)
{
    char device[FABRIC_NAME_BYTES];

    ucx->api.ucp_config_modify(configuration, "RCACHE_ENABLE", "n");
    if (is_before(ucx, "1.16") && fabric_find_device("infiniband", device))
        ucx->api.ucp_config_modify(configuration, "REG_METHODS", "direct");
}

static ucs_status_t create_context(struct ucx *ucx)
{
    /* Wake-ups steer UCX's choice of transports, so all ranks ask for them, sleeping or not. */
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
    };
    ucp_config_t *configuration;
    ucs_status_t status = ucx->api.ucp_config_read(NULL, NULL, &configuration);

    if (status != UCS_OK)
        return status;
    /* A rank that only receives learns of a death by this, which UCX does every 20 seconds. */
    if (!getenv("UCX_KEEPALIVE_INTERVAL"))
        ucx->api.ucp_config_modify(configuration, "KEEPALIVE_INTERVAL", "1s");
    /*
     * Its shared memory would be opened through /proc, which may be closed to peers. Since 1.17,
     * the name of a transport's setting has that transport's prefix.
     */
    if (process_may_be_opaque())
        ucx->api.ucp_config_modify(
            configuration, is_before(ucx, "1.17") ? "USE_PROC_LINK" : "POSIX_USE_PROC_LINK", "n");
    turn_off_caches(ucx, configuration);
    status = policy_restrict(&ucx->api, ucx->settings, configuration);
    if (status == UCS_OK)
        status = ucx->api.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, configuration,
                                           &ucx->context);
    ucx->api.ucp_config_release(configuration);
    if (status != UCS_OK)
        ucx->context = NULL;
    return status;
}

static ucs_status_t create_worker(struct ucx *ucx)
{
    ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucs_status_t status = ucx->api.ucp_worker_create(ucx->context, &parameters, &ucx->worker);

    if (status != UCS_OK)
        ucx->worker = NULL;
    return status;
}

static ucs_status_t make_address(struct ucx *ucx)
{
    ucp_address_t *address;
    size_t bytes;
    ucs_status_t status = ucx->api.ucp_worker_get_address(ucx->worker, &address, &bytes);

    if (status != UCS_OK)
        return status;
    ucx->base.address_bytes = sizeof *ucx->address + bytes;
    ucx->base.address = ucx->address = heap_allocate(1, ucx->base.address_bytes);
    if (ucx->address) {
        ucx->address->host = host_identity();
        ucx->address->job_key = random_number();
        memcpy(ucx->address->worker, address, bytes);
    }
    ucx->api.ucp_worker_release_address(ucx->worker, address);
    return ucx->address ? UCS_OK : UCS_ERR_NO_MEMORY;
}

/* Where UCX has no RDMA, or a message is short, it may copy a one-sided transfer with the CPU. */
static const char *no_gpu_reason(const struct ucx *ucx)
{
    ucp_context_attr_t context = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};

    if (ucx->api.ucp_context_query(ucx->context, &context) != UCS_OK ||
        !(context.memory_types >> UCS_MEMORY_TYPE_CUDA & 1))
        return "this UCX has no CUDA support, or UCX_TLS leaves it out";
    if (ucx->settings->gpu_direct != 1)
        return "UCX's one-sided calls are not safe on device memory on every fabric; after "
               "checking yours, set QMP_GPU_DIRECT=on";
    return NULL;
}

static bool start(struct ucx *ucx, bool may_sleep, struct errmsg *err)
{
    if (!load_ucp(&ucx->api, err))
        return false;
    snprintf(ucx->base.device, sizeof ucx->base.device, "UCX %s",
             ucx->api.ucp_get_version_string());
    ucx->by_rank = heap_allocate((size_t)ucx->size, sizeof(struct ucx_conn *));
    ucs_status_t status = ucx->by_rank ? create_context(ucx) : UCS_ERR_NO_MEMORY;

    if (status == UCS_OK)
        status = create_worker(ucx);
    if (status == UCS_OK)
        status = packets_listen(ucx);
    if (status == UCS_OK)
        status = make_address(ucx);
    if (status == UCS_OK)
        ucx->base.no_gpu_reason = no_gpu_reason(ucx);
    if (status == UCS_OK && may_sleep)
        status = ucx->api.ucp_worker_get_efd(ucx->worker, &ucx->base.descriptor);
    return status == UCS_OK ||
           errmsg_set(err, "%s cannot start: %s. Check UCX_TLS, UCX_NET_DEVICES and ulimit -l",
                      ucx->base.device, ucx->api.ucs_status_string(status));
}

static void ucx_disconnect(struct iface *iface)
{
    conns_close(ucx_of(iface));
}

static void ucx_close(struct iface *iface)
{
    struct ucx *ucx = ucx_of(iface);

    conns_close(ucx);
    if (ucx->context)
        ucx->api.ucp_cleanup(ucx->context);
    slab_destroy(&ucx->bounces);
    slab_destroy(&ucx->regions);
    slab_destroy(&ucx->transfers);
    free(ucx->by_rank);
    free(ucx->address);
    free(ucx);
}

static struct iface *ucx_open(const struct iface_params *params, struct errmsg *err)
{
    if (!policy_allows_ucx(params, err))
        return NULL;
    struct ucx *ucx = heap_allocate(1, sizeof *ucx);

    if (!ucx) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    ucx->base.transport = &ucx_transport;
    ucx->base.descriptor = -1;
    /* A put needs a flush before its immediate, so the receiver's get is a round trip shorter. */
    ucx->base.capabilities = (struct capabilities){
        .packet_payload = PACKET_PAYLOAD,
        .eager_bytes = PACKET_PAYLOAD,
        .put_bytes = SIZE_MAX,
        .gather_bytes = 8 * KIB,
        .registers_private_memory = fork_copies_pinned_pages(),
        .device_bytes_min = 8 * KIB,
    };
    ucx->settings = params->settings;
    ucx->lockable_bytes = policy_lockable_bytes();
    ucx->rank = params->rank;
    ucx->size = params->size;
    ucx->bounces = (struct slab)SLAB_OF(struct bounce_buffer);
    ucx->regions = (struct slab)SLAB_OF(struct ucx_region);
    ucx->transfers = (struct slab)SLAB_OF(struct ucx_transfer);
    list_init(&ucx->arrived);
    list_init(&ucx->delivered);
    list_init(&ucx->completed);
    if (start(ucx, params->may_sleep, err))
        return &ucx->base;
    ucx_close(&ucx->base);
    return NULL;
}

/* UCX reveals that only when it is asked to connect. */
static bool ucx_reaches(UNUSED struct iface *iface, UNUSED const void *address)
{
    return true;
}

static bool ucx_flush(struct conn *conn)
{
    return !ucx_of(conn->iface)->has_failed;
}

static int ucx_poll(struct iface *iface, struct event events[EVENTS_PER_POLL])
{
    struct ucx *ucx = ucx_of(iface);

    packets_release(ucx);
    bool has_progressed = list_is_empty(&ucx->arrived) && ucx->api.ucp_worker_progress(ucx->worker);
    int count = packets_deliver(ucx, events, transfers_complete(ucx, events));

    ucx->is_armed &= !has_progressed;
    if (has_progressed && !count)
        events[count++] = (struct event){EVENT_ACTIVITY, ucx->rank};
    return unlikely(ucx->has_failed) ? -1 : count;
}

static void ucx_arm(struct iface *iface)
{
    struct ucx *ucx = ucx_of(iface);

    ucx->is_armed = ucx->api.ucp_worker_arm(ucx->worker) == UCS_OK;
}

static bool ucx_is_quiet(struct iface *iface)
{
    const struct ucx *ucx = ucx_of(iface);

    return ucx->is_armed && !ucx->operations && list_is_empty(&ucx->arrived) &&
           list_is_empty(&ucx->completed);
}

const struct transport ucx_transport = {
    .name = "ucx",
    .needs_thread = true,
    .opens_descriptors_later = true,
    .open = ucx_open,
    .disconnect = ucx_disconnect,
    .close = ucx_close,
    .reaches = ucx_reaches,
    .connect = conn_open_ucx,
    .reserve = packets_reserve,
    .commit = packets_commit,
    .flush = ucx_flush,
    .poll = ucx_poll,
    .arm = ucx_arm,
    .is_quiet = ucx_is_quiet,
    .register_memory = region_map,
    .deregister_memory = region_unmap,
    .prepare = transfers_prepare,
    .release = transfers_release,
    .put = transfers_put,
    .get = transfers_get,
};
