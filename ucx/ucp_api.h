/* The functions of libucp, which is loaded only when a job needs it. */
#pragma once

#include "sys/library.h"

#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>

#define UCP_FUNCTIONS(X)              \
    X(ucp_get_version_string)         \
    X(ucp_config_read)                \
    X(ucp_config_modify)              \
    X(ucp_config_release)             \
    X(ucp_init_version)               \
    X(ucp_context_query)              \
    X(ucp_cleanup)                    \
    X(ucp_worker_create)              \
    X(ucp_worker_destroy)             \
    X(ucp_worker_get_address)         \
    X(ucp_worker_release_address)     \
    X(ucp_worker_set_am_recv_handler) \
    X(ucp_worker_progress)            \
    X(ucp_worker_get_efd)             \
    X(ucp_worker_arm)                 \
    X(ucp_ep_create)                  \
    X(ucp_ep_flush_nbx)               \
    X(ucp_ep_close_nbx)               \
    X(ucp_am_send_nbx)                \
    X(ucp_put_nbx)                    \
    X(ucp_get_nbx)                    \
    X(ucp_request_check_status)       \
    X(ucp_request_free)               \
    X(ucp_mem_map)                    \
    X(ucp_mem_unmap)                  \
    X(ucp_rkey_pack)                  \
    X(ucp_rkey_buffer_release)        \
    X(ucp_ep_rkey_unpack)             \
    X(ucp_rkey_destroy)               \
    X(ucs_log_push_handler)           \
    X(ucs_log_pop_handler)            \
    X(ucs_status_string)

struct ucp_api {
    UCP_FUNCTIONS(LIBRARY_POINTER)
};

bool load_ucp(struct ucp_api *api, struct errmsg *err);
