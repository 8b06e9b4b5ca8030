/* Connections, each with one UCP endpoint, and the reports of their failures. */
#pragma once

#include "state.h"

/* Finds or creates the record, without connecting. NULL, with a failure, when out of memory. */
struct ucx_conn *conn_to(struct ucx *ucx, int rank);

struct conn *conn_open_ucx(struct iface *iface, int rank, const void *address);

/* Closes them all, and then the worker: no callback comes afterwards. */
void conns_close(struct ucx *ucx);

/* Keeps the first failure for the next poll or flush, and returns false. `rank` may be -1. */
COLD bool note_failure(struct ucx *ucx, int rank, const char *attempt, ucs_status_t status);

/* Takes what an operation has returned, and says whether its callback is still to come. */
static inline bool is_under_way(struct ucx_conn *conn, ucs_status_ptr_t result, const char *attempt)
{
    conn->ucx->is_armed = false;
    if (unlikely(UCS_PTR_IS_ERR(result)))
        return note_failure(conn->ucx, conn->base.rank, attempt, UCS_PTR_STATUS(result));
    conn->ucx->operations += result != NULL;
    return result != NULL;
}

/* What every such callback does first. */
static inline void end_operation(struct ucx_conn *conn, void *request, ucs_status_t status,
                                 const char *attempt)
{
    conn->ucx->api.ucp_request_free(request);
    conn->ucx->operations--;
    if (unlikely(status != UCS_OK))
        note_failure(conn->ucx, conn->base.rank, attempt, status);
}

static inline ucp_request_param_t with_callback(ucp_send_nbx_callback_t callback, void *subject)
{
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .cb.send = callback,
        .user_data = subject,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
}

/* Eagerly: a rendezvous would give the receiver a descriptor in place of the data. */
static inline bool send_am(struct ucx_conn *conn, enum am_id id, const struct am_header *header,
                           size_t bytes, ucp_request_param_t parameters)
{
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    return is_under_way(conn,
                        conn->ucx->api.ucp_am_send_nbx(conn->ep, id, NULL, 0, header,
                                                       sizeof *header + bytes, &parameters),
                        "send");
}
