#include "conn.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/heap.h"
#include "region.h"

#include <errno.h>

#define CLOSING_TIMEOUT SECOND

static const char *likely_cause(ucs_status_t status)
{
    switch (status) {
    case UCS_ERR_UNREACHABLE:
        return "the two ranks have no device in common, or chose interfaces that cannot reach each "
               "other; see UCX_TLS and UCX_NET_DEVICES";
    case UCS_ERR_SHMEM_SEGMENT:
        return "the two ranks are in containers that share no memory, unless the peer has died; "
               "give them one /dev/shm, or set UCX_TLS=^sm";
    case UCS_ERR_NO_MEMORY:
        return "memory, or the memory-lock limit (ulimit -l), has run out";
    case UCS_ERR_INVALID_PARAM:
    case UCS_ERR_MESSAGE_TRUNCATED:
        return "a peer has sent something malformed";
    default:
        return "the peer has died, or the network between the two is down";
    }
}

bool note_failure(struct ucx *ucx, int rank, const char *attempt, ucs_status_t status)
{
    if (ucx->has_failed)
        return false;
    ucx->has_failed = true;
    ucx->base.err_rank = rank;
    return errmsg_set(&ucx->base.err, "UCX cannot %s: %s. Most likely %s", attempt,
                      ucx->api.ucs_status_string(status), likely_cause(status));
}

struct ucx_conn *conn_to(struct ucx *ucx, int rank)
{
    struct ucx_conn *conn = ucx->by_rank[rank];

    if (likely(conn))
        return conn;
    if (!(conn = heap_allocate(1, sizeof *conn))) {
        note_failure(ucx, rank, "connect", UCS_ERR_NO_MEMORY);
        return NULL;
    }
    conn->base = (struct conn){&ucx->base, rank};
    conn->ucx = ucx;
    conn->next_out = conn->next_in = FIRST_SERIAL;
    list_init(&conn->out_of_order);
    conn->next = ucx->conns;
    return ucx->conns = ucx->by_rank[rank] = conn;
}

static void on_ep_error(void *subject, UNUSED ucp_ep_h ep, ucs_status_t status)
{
    struct ucx_conn *conn = subject;

    note_failure(conn->ucx, conn->base.rank, "keep the connection", status);
}

/*
 * UCX reports dead peers only if it may leave out its shared-memory transports. They are wanted
 * only where ours is ruled out by a setting: where ours has failed, theirs is not to be trusted.
 */
static bool wants_shared_memory(const struct ucx *ucx, const struct ucx_address *peer)
{
    return peer->host == ucx->address->host &&
           !settings_allow_transport(ucx->settings, transport_with(TRANSPORT_IS_LOCAL));
}

static _Thread_local bool was_refused;

static ucs_log_func_rc_t on_log(UNUSED const char *file, UNUSED unsigned line,
                                UNUSED const char *function, ucs_log_level_t level,
                                UNUSED const ucs_log_component_config_t *component,
                                UNUSED const char *format, UNUSED va_list values)
{
    was_refused |= level == UCS_LOG_LEVEL_ERROR && errno == ECONNREFUSED;
    return UCS_LOG_FUNC_RC_CONTINUE;
}

/*
 * If a dying peer resets the connection, UCX's TCP connects again, is refused, and yet returns
 * success. It has then marked the endpoint for destruction, and would crash in the next poll. Only
 * its log shows this. A failed connect ends the job with the lock held, so that poll never comes.
 * UCX_TCP_CONN_NB avoids the crash, but gives up retries that a healthy job needs.
 */
static ucs_status_t create_ep(struct ucx_conn *conn, const ucp_ep_params_t *parameters)
{
    const struct ucx *ucx = conn->ucx;

    errno = 0;
    was_refused = false;
    ucx->api.ucs_log_push_handler(on_log);
    ucs_status_t status = ucx->api.ucp_ep_create(ucx->worker, parameters, &conn->ep);

    ucx->api.ucs_log_pop_handler();
    return status == UCS_OK && was_refused ? UCS_ERR_CONNECTION_RESET : status;
}

struct conn *conn_open_ucx(struct iface *iface, int rank, const void *address)
{
    const struct ucx_address *peer = address;
    struct ucx *ucx = ucx_of(iface);
    struct ucx_conn *conn = conn_to(ucx, rank);

    if (!conn)
        return NULL;
    conn->job_key = peer->job_key;
    conn->handles_errors = !wants_shared_memory(ucx, peer);
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const ucp_address_t *)peer->worker,
        .err_mode = conn->handles_errors ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE,
        .err_handler = {on_ep_error, conn},
    };
    ucs_status_t status = create_ep(conn, &parameters);

    ucx->is_armed = false;
    if (status != UCS_OK) {
        note_failure(ucx, rank, "connect", status);
        return NULL;
    }
    counter_add(COUNTER_CONNECTIONS, 1);
    return &conn->base;
}

/* By force, since the peer may be gone. UCX allows that only with error handling. */
static void close_conn(struct ucx_conn *conn, uint64_t deadline)
{
    const struct ucx *ucx = conn->ucx;
    ucp_request_param_t by_force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                    .flags = UCP_EP_CLOSE_FLAG_FORCE};

    remote_regions_forget(conn);
    if (!conn->ep || !conn->handles_errors)
        return;
    ucs_status_ptr_t request = ucx->api.ucp_ep_close_nbx(conn->ep, &by_force);

    if (!UCS_PTR_IS_PTR(request))
        return;
    while (ucx->api.ucp_request_check_status(request) == UCS_INPROGRESS && clock_now() < deadline)
        ucx->api.ucp_worker_progress(ucx->worker);
    ucx->api.ucp_request_free(request);
}

void conns_close(struct ucx *ucx)
{
    uint64_t deadline = clock_now() + CLOSING_TIMEOUT;

    for (struct ucx_conn *conn = ucx->conns; conn; conn = conn->next)
        close_conn(conn, deadline);
    if (ucx->worker)
        ucx->api.ucp_worker_destroy(ucx->worker);
    ucx->worker = NULL;
    while (ucx->conns) {
        struct ucx_conn *conn = ucx->conns;

        ucx->conns = conn->next;
        free(conn);
    }
}
