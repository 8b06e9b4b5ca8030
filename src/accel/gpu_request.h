/*
 * A request whose buffer is on a GPU. It is first declared on a staging buffer in host memory, and
 * gets a protocol for that; then one of these is layered on top, and adds the copies and kernels:
 *
 *   gpu_direct    the adapter has the device memory registered, and the header has that key
 *   gpu_ipc       the RTS has a key for CUDA IPC, and a receive on a GPU copies from there
 *   gpu_pipeline  a long send goes through the staging buffer in fragments
 *   gpu_staged    the whole message goes through it, by the protocol below
 *
 * The first two are zero-copy. If the other side cannot follow them, the staging buffer is still
 * there, so it need not have the same protocol, or a GPU. The CPU never touches the device.
 */
#pragma once

#include "accel/ipc_cache.h"
#include "accel/staging.h"
#include "proto/rndv.h"

enum gpu_state {
    GPU_IDLE,
    GPU_PREPARING,  /* a send that is being packed or staged, and has only reserved its number */
    GPU_STARTED,    /* the request is with the protocol below */
    GPU_PIPELINING, /* a send whose fragments go on as they reach the host */
    GPU_COPYING,    /* a receive that copies from its sender's GPU */
    GPU_ARRIVED,    /* a receive that waits for the handle's others, to be unpacked with them */
    GPU_FINISHING,  /* a receive whose last copy or kernel is running */
};

struct gpu_request {
    struct staging staging;
    struct request *request;
    const struct proto *below;
    const struct proto *const *candidates;              /* from which its own was chosen */
    void (*release_zero_copy)(struct gpu_request *gpu); /* NULL unless it is one of those */
    union {
        struct {
            struct memreg reg;
            struct transfer *transfer;
            struct remote_layout *remote; /* that a send's transfer is for */
        } direct;
        struct export *export; /* of an IPC send */
        struct import *import; /* of an IPC receive, while it copies */
    };
    /* Every send that is not staged whole can come to the pipeline. */
    struct {
        struct transfer *transfers[FRAGMENTS_MAX]; /* of the staging buffer, if that has RDMA */
        struct unexpected *cts;
        size_t reported_bytes;
    } pipeline;

    enum gpu_state state;
    struct list in_active;
    struct seq_node reserved;
    uint32_t event;
    void (*on_event)(struct gpu_request *gpu);
    bool is_in_cts;    /* the CTS has described the device memory */
    bool is_on_device; /* what was received has bypassed the staging buffer */
};

extern const struct proto gpu_direct_proto, gpu_ipc_proto, gpu_pipeline_proto, gpu_staged_proto;

/* Starts that the program has made, and that no peer has heard of yet. */
extern size_t gpu_late_starts;

static inline struct gpu_request *gpu_request_of(const struct request *request)
{
    return request->upper;
}

/* NULL, with an error, if memory cannot be had. */
struct gpu_request *gpu_request_create(const struct layout *layout, const struct gpu_memory *memory,
                                       struct errmsg *err);
void gpu_request_destroy(struct gpu_request *gpu);

/* Layers it on a request that has been declared on its staging buffer. */
void gpu_request_attach(struct gpu_request *gpu, struct request *request,
                        const struct proto *const candidates[]);

/* For a zero-copy protocol's `init`: tries `set_up`, and says at verbosity 2 how that went. */
bool gpu_try_zero_copy(struct gpu_request *gpu,
                       bool (*set_up)(struct gpu_request *gpu, struct errmsg *err),
                       const char *name);
void gpu_note_staging(struct peer *peer, const char *reason);

/* Goes to this state, and on with `then` when all that is queued on the GPU for it so far is over.
 */
void gpu_await_queue(struct gpu_request *gpu, enum gpu_state state,
                     void (*then)(struct gpu_request *gpu));

/* A send begins with the first. With the second, it goes to the wire after its kernel or copy. */
void gpu_begin(struct gpu_request *gpu);
void gpu_send_after_queue(struct gpu_request *gpu);

/* What the protocols have in common. */
void gpu_release(struct request *request);
void gpu_prepare(struct request *request);
void gpu_start_zero_copy(struct request *send);
void gpu_start_recv(struct request *recv);

#define GPU_OPERATIONS(start_send) .release = gpu_release, gpu_prepare, start_send, gpu_start_recv

/* Whether none waits for a GPU. */
bool gpu_requests_are_idle(void);

/* For the job's end: what has come is unpacked, although its handle's other receives never will. */
void gpu_requests_end_batches(void);

/* ---- gpu_pipeline.c ---- */

void gpu_pipeline_prepare(struct gpu_request *gpu);
void gpu_pipeline_release(struct gpu_request *gpu);
void gpu_pipeline_on_cts(struct request *send, const struct rndv_hdr *cts);
bool gpu_pipeline_advance(struct gpu_request *gpu);
