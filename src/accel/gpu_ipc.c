/*
 * Within a host, a receive on a GPU maps its sender's device memory by CUDA IPC, and copies once.
 * A CTS means that the receiver cannot, and the send then goes through the pipeline.
 */
#include "accel/gpu_request.h"
#include "base/counters.h"

static void release(struct gpu_request *gpu)
{
    export_release(gpu->export);
}

static bool set_up(struct gpu_request *gpu, struct errmsg *err)
{
    struct peer *peer = gpu->request->peer;

    if (!job.settings.gpu_ipc && peer->rank != job.rank)
        return errmsg_set(err, "QMP_GPU_IPC is off");
    if ((gpu->export = export_acquire(peer, &gpu->staging.memory, err)))
        gpu->release_zero_copy = release;
    return gpu->export != NULL;
}

/* Short messages are better off in a packet, but those to oneself stay on the device. */
static bool init(struct request *request)
{
    bool is_own = request->peer->rank == job.rank;

    if (!request->peer->maps || !request->is_send)
        return request->peer->maps;
    return (is_own || request->layout.bytes > peer_capabilities(request->peer)->eager_bytes) &&
           gpu_try_zero_copy(gpu_request_of(request), set_up,
                             is_own ? "copies on the device" : "CUDA IPC");
}

static bool add_hdr(struct request *request, enum frame_type type)
{
    const struct gpu_request *gpu = gpu_request_of(request);

    assert(gpu->state == GPU_STARTED);
    if (!request->is_send)
        return gpu->below->add_hdr(request, type);
    const struct ipc_key *key = &gpu->export->key;
    struct rndv_hdr hdr = {.offset = (uintptr_t)gpu->staging.packed - key->start,
                           .key_type = KEY_UPPER,
                           .key_words = sizeof *key / 8,
                           .key_count = 1};

    return rndv_hdr_add(request, type, hdr, key) != NULL;
}

/* Where the send's allocation is in this process, or NULL. */
static const char *map(struct gpu_request *gpu, const struct rndv_hdr *rts)
{
    const struct ipc_key *key = (const void *)(rts + 1);
    struct peer *peer = gpu->request->peer;

    if (rndv_hdr_key_bytes(rts) != sizeof *key || rts->offset > key->bytes ||
        rts->bytes > key->bytes - rts->offset)
        protocol_error(peer, "the description of a buffer that lies outside its region");
    if (peer->rank == job.rank)
        return (const char *)(uintptr_t)key->start;
    gpu->import = import_acquire(peer, gpu->staging.gpu, key);
    return gpu->import ? gpu->import->start : NULL;
}

static void on_copied(struct gpu_request *gpu)
{
    if (gpu->import)
        import_release(gpu->import);
    gpu->state = GPU_STARTED;
    rndv_send_fin(gpu->request);
}

static void on_rts(struct request *recv, const struct rndv_hdr *rts)
{
    struct gpu_request *gpu = gpu_request_of(recv);
    const char *start = rts->key_type == KEY_UPPER ? map(gpu, rts) : NULL;

    if (!(gpu->is_on_device = start != NULL)) {
        gpu->below->on_rts(recv, rts);
        return;
    }
    gpus->copy(gpu->staging.gpu, QUEUE_IN, gpu->staging.packed, start + rts->offset, rts->bytes);
    counter_add(COUNTER_GPU_COPIED_BYTES, rts->bytes);
    request_set_state(recv, REQUEST_MATCHED, RNDV_TRANSFERRING);
    gpu_await_queue(gpu, GPU_COPYING, on_copied);
}

const struct proto gpu_ipc_proto = {init, GPU_OPERATIONS(gpu_start_zero_copy), add_hdr, on_rts,
                                    gpu_pipeline_on_cts};
