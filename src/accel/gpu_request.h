/*
 * A request whose buffer is on a GPU. Its declaration only finds the buffer. Its first start then
 * chooses one of three paths:
 *
 *   gpu_direct.c  the adapter reads and writes device memory, by the rendezvous for host memory
 *   gpu_ipc.c     the RTS has a key for CUDA IPC, and a receive on a GPU copies from there
 *   staged        a short send goes eagerly from the staging memory, and a long one by pipeline.h
 *
 * The first two are zero-copy. If the other side cannot follow, they fall back to the pipeline, so
 * it need not have the same path, or a GPU. The CPU never touches device memory.
 */
#pragma once

#include "accel/pipeline.h"
#include "device/allocation.h"
#include "device/ipc_cache.h"
#include "peer/gpu_rail.h"
#include "proto/select.h"

enum gpu_path { GPU_PATH_UNCHOSEN, GPU_PATH_STAGED, GPU_PATH_IPC, GPU_PATH_DIRECT };

/* What a request has to do with its peer's GPU rail; see peer/gpu_rail.h. */
enum rail_use {
    RAIL_UNUSED,
    RAIL_POSSIBLE,   /* it is direct on the ordinary rails, and would follow its partner */
    RAIL_REGISTERED, /* it moves there at its first start that finds the connection */
    RAIL_USED,
};

struct gpu_request {
    struct gpu_buffer buffer; /* first, for the pipeline */
    struct request *request;
    enum gpu_path path;

    /* For zero copy: the message in one piece on the GPU, or NULL, and the allocation of that. */
    char *packed;
    struct block *packing; /* that holds it, if the layout is not contiguous */
    struct allocation_user user;
    uint64_t memory_id;

    struct export *export; /* of an IPC send */
    struct import *import; /* of a receive, from an RTS with such a key until it has copied */
    uint64_t import_offset;
    struct flush *flush; /* of a direct receive; NULL if its GPU never needs one */
    enum rail_use rail_use;

    /* Of the start that is under way. */
    bool is_busy; /* its handle waits for it, although the request itself may be idle */
    bool is_from_host;
    struct seq_node reserved;
    struct gpu_copy copy;
    struct staging_claim claim;
    struct block *overflow; /* an eager message that waits for staging memory */
    struct list in_waiting; /* for a mapping, or a flush */
};

/* Starts that the program has made, and that no peer has heard of yet. */
extern size_t gpu_late_starts;

/* Requests that are running, and that no stream has started. */
extern size_t gpu_host_starts;

static inline struct gpu_request *gpu_request_of(const struct request *request)
{
    return request->upper;
}

/* The connection that a direct request uses for a rail. */
static inline struct conn *gpu_direct_conn(const struct gpu_request *gpu, size_t rail)
{
    const struct peer *peer = gpu->request->peer;

    return gpu->rail_use == RAIL_USED ? peer->gpu_rail->conn : peer->rails[rail];
}

/* NULL, with an error, if memory cannot be had. It may let go of the lock. */
struct gpu_request *gpu_request_create(const struct request_params *params,
                                       const struct layout *layout, const struct gpu_memory *memory,
                                       struct errmsg *err);
void gpu_request_destroy(struct gpu_request *gpu);

/*
 * For one that a graph may start. A replay cannot ask the driver whether its buffer is still the
 * same allocation, so memory that is not from the pool goes through a packing buffer, which is.
 */
bool gpu_request_go_by_address(struct gpu_request *gpu, struct errmsg *err);

/* Counts it in gpu_host_starts, if it is running; and no longer, if it has ended. */
void gpu_request_note_host_start(struct gpu_request *gpu);
void gpu_request_note_end(struct gpu_request *gpu);

/* Gives an idle request this buffer. */
void gpu_request_attach(struct gpu_request *gpu, struct request *request);

/* After devices_begin_sync, for an idle one. False, with an error, if it cannot be started. */
bool gpu_request_choose_path(struct gpu_request *gpu, bool has_same_memory, struct errmsg *err);

/* Warns once for the rank, and gives details once for each peer. */
void gpu_note_staging(struct peer *peer, const char *cause);

/* ---- gpu_ipc.c and gpu_direct.c ---- */

/* Whether that path is worth a try for such a message. If not, the error is the cause, or "". */
bool gpu_ipc_suits(const struct peer *peer, size_t bytes, bool is_send, struct errmsg *err);
bool gpu_direct_suits(const struct peer *peer, size_t bytes, struct errmsg *err);

bool gpu_ipc_set_up(struct gpu_request *gpu, struct errmsg *err);
bool gpu_ipc_add_rts(struct request *send, enum frame_type type);
void gpu_ipc_on_rts(struct request *recv, const struct rndv_hdr *rts);

bool gpu_direct_set_up(struct gpu_request *gpu, struct errmsg *err);
void gpu_direct_release(struct gpu_request *gpu);
bool gpu_direct_add_hdr(struct request *request, enum frame_type type);
void gpu_direct_on_rts(struct request *recv, const struct rndv_hdr *rts);
void gpu_direct_on_cts(struct request *send, const struct rndv_hdr *cts);

/*
 * A request moves to the GPU rail in two steps. The first registers its memory there, on a thread
 * of the program and without the lock, also while it runs. The second is for the beginning of a
 * start.
 */
void gpu_direct_prepare_move(struct gpu_request *gpu);
void gpu_direct_on_start(struct gpu_request *gpu);

/* Waits for the peer's answer, if one is due, and then takes both steps. It must be idle. */
void gpu_direct_settle(struct gpu_request *gpu);

/* For a message that has been staged: gives the cause, if it now waits for the GPU rail in vain. */
void gpu_direct_on_staged(struct gpu_request *gpu, enum data_path path);

/* ---- gpu_flush.c ---- */

bool gpu_flush_is_possible(const struct iface *iface);

/* For a direct request that has its regions. False if it may need a flush, and memory is short. */
bool gpu_flush_plan(struct gpu_request *gpu);
void gpu_flush_release(struct gpu_request *gpu);

/* For a receive that an adapter has written. It keeps its handle waiting until that is done. */
void gpu_flush_and_unpack(struct gpu_request *gpu);

void gpu_flush_on_frame(struct peer *peer, const struct frame *frame);
