/*
 * Within a host, a receive on a GPU maps its sender's device memory by CUDA IPC, and copies or
 * unpacks straight from there. What is not mapped in time goes through the pipeline.
 */
#include "accel/gpu_request.h"
#include "base/counters.h"
#include "proto/copy_queue.h"

/* Short messages are better off in a packet, but those to oneself stay on the device. */
bool gpu_ipc_suits(const struct peer *peer, size_t bytes, bool is_send, struct errmsg *err)
{
    if (!is_send || peer->rank == job.rank)
        return is_send;
    return bytes > peer_capabilities(peer)->eager_bytes &&
           (job.settings.gpu_ipc || errmsg_set(err, "QMP_GPU_IPC is off"));
}

bool gpu_ipc_set_up(struct gpu_request *gpu, struct errmsg *err)
{
    struct allocation *allocation = gpu->user.allocation;

    gpu->export = export_acquire(gpu->request->peer, &allocation->memory, err);
    allocation->is_exported |= gpu->export && gpu->export->key.serial;
    return gpu->export != NULL;
}

bool gpu_ipc_add_rts(struct request *send, enum frame_type type)
{
    const struct gpu_request *gpu = gpu_request_of(send);
    const struct ipc_key *key = &gpu->export->key;
    struct rndv_hdr hdr = {.offset = (uintptr_t)gpu->packed - key->start,
                           .key_type = KEY_UPPER,
                           .key_words = sizeof *key / 8,
                           .key_count = 1};

    return rndv_hdr_add(send, type, hdr, key) != NULL;
}

static void on_copied(struct gpu_copy *copy)
{
    struct gpu_request *gpu = container_of(copy, struct gpu_request, copy);

    if (gpu->import)
        import_release(gpu->import);
    gpu->import = NULL;
    rndv_send_fin(gpu->request);
}

/* Copies from different peers may take different links, so they are spread over the streams. */
static void copy_from(struct gpu_request *gpu, const char *start)
{
    struct request *recv = gpu->request;
    unsigned queue = (unsigned)recv->peer->rank % GPU_QUEUES;

    request_set_state(recv, REQUEST_MATCHED, RNDV_TRANSFERRING);
    gpu->copy = (struct gpu_copy){&gpu->buffer,         0,     recv->length, start,
                                  .is_to_buffer = true, queue, on_copied};
    gpu_copy_start(&gpu->copy);
    counter_add(COUNTER_GPU_COPIED_BYTES, recv->length);
}

/*
 * False if it had better wait for the mapping: that is being made, or this is a thread of the
 * program, which will make it before it returns.
 */
static bool receive(struct gpu_request *gpu)
{
    struct import *import = gpu->import;

    if (import->state == IMPORT_MAPPED) {
        copy_from(gpu, import->start + gpu->import_offset);
        return true;
    }
    if (import->state != IMPORT_REFUSED && devices_may_synchronize() &&
        (devices.is_synchronizing || !copy_queue_is_offloading))
        return false;
    import_release(import);
    gpu->import = NULL;
    pipeline_receive(gpu->request);
    return true;
}

static bool receive_waiting(struct hook *hook)
{
    bool moved = false;

    list_for_each_safe(node, &hook->queue) {
        if (receive(container_of(node, struct gpu_request, in_waiting))) {
            list_remove(node);
            moved = true;
        }
    }
    return moved;
}

void gpu_ipc_on_rts(struct request *recv, const struct rndv_hdr *rts)
{
    static struct hook waiting = HOOK_AT(waiting, receive_waiting);
    struct gpu_request *gpu = gpu_request_of(recv);
    const struct ipc_key *key = (const void *)(rts + 1);

    if (rndv_hdr_key_bytes(rts) != sizeof *key || !rts->bytes ||
        !ipc_key_covers(key, rts->offset, rts->bytes))
        protocol_error(recv->peer, "the description of a buffer that lies outside its region");
    if (recv->peer->rank == job.rank) {
        const char *start = ipc_key_address_on(key, gpu->buffer.device->gpu);

        if (start)
            copy_from(gpu, start + rts->offset);
        else
            pipeline_receive(recv);
        return;
    }
    gpu->import = import_acquire(recv->peer, gpu->buffer.device->gpu, key);
    gpu->import_offset = rts->offset;
    if (!receive(gpu))
        hook_enqueue(&waiting, &gpu->in_waiting);
}
