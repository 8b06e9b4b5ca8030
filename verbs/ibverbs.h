/* The functions of libibverbs that are not inline. The fast path uses none of them. */
#pragma once

#include "sys/library.h"

#include <infiniband/verbs.h>

#define IBVERBS_FUNCTIONS(X)    \
    X(ibv_get_device_list)      \
    X(ibv_free_device_list)     \
    X(ibv_open_device)          \
    X(ibv_close_device)         \
    X(ibv_query_device)         \
    X(ibv_query_port)           \
    X(ibv_query_pkey)           \
    X(_ibv_query_gid_ex)        \
    X(ibv_fork_init)            \
    X(ibv_alloc_pd)             \
    X(ibv_dealloc_pd)           \
    X(ibv_reg_mr_iova2)         \
    X(ibv_dereg_mr)             \
    X(ibv_create_comp_channel)  \
    X(ibv_destroy_comp_channel) \
    X(ibv_get_cq_event)         \
    X(ibv_ack_cq_events)        \
    X(ibv_create_cq)            \
    X(ibv_destroy_cq)           \
    X(ibv_create_srq)           \
    X(ibv_destroy_srq)          \
    X(ibv_create_qp)            \
    X(ibv_modify_qp)            \
    X(ibv_destroy_qp)           \
    X(ibv_create_ah)            \
    X(ibv_destroy_ah)           \
    X(ibv_get_async_event)      \
    X(ibv_ack_async_event)      \
    X(ibv_event_type_str)       \
    X(ibv_wc_status_str)

struct ibverbs {
    IBVERBS_FUNCTIONS(LIBRARY_POINTER)
    int (*ibv_is_fork_initialized)(void); /* NULL before rdma-core 35 */
    struct ibv_mr *(*ibv_reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t length,
                                        uint64_t iova, int file, int access); /* NULL before 34 */
};

bool ibverbs_load(struct ibverbs *api, struct errmsg *err);

/* Before the first registration. Returns whether private memory may be registered too. */
bool ibverbs_prepare_for_fork(const struct ibverbs *api);
