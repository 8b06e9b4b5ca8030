/*
 * Send:     IDLE -> [PREPARING] -> STARTED -> [PIPELINING -> STARTED] -> IDLE
 * Receive:  IDLE -> STARTED -> [COPYING -> STARTED] -> [ARRIVED] -> [FINISHING] -> IDLE
 *
 * From its start to its end, a GPU request counts in the completion, beside the protocol below.
 */
#include "accel/gpu_request.h"

#include "base/counters.h"
#include "proto/select.h"

#include <qmp.h>

static bool advance_all(struct hook *hook);

static struct slab records = SLAB_OF(struct gpu_request);
static struct hook active = HOOK_AT(active, advance_all, gpu_requests_are_idle);

size_t gpu_late_starts;

/* ---- The declaration ---- */

struct gpu_request *gpu_request_create(const struct layout *layout, const struct gpu_memory *memory,
                                       struct errmsg *err)
{
    struct gpu_request *gpu = slab_take(&records);

    if (!gpu) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    *gpu = (struct gpu_request){0};
    list_init(&gpu->in_active);
    list_init(&gpu->reserved.node);
    if (staging_create(&gpu->staging, layout, memory, err))
        return gpu;
    slab_give(&records, gpu);
    return NULL;
}

void gpu_request_destroy(struct gpu_request *gpu)
{
    staging_destroy(&gpu->staging);
    slab_give(&records, gpu);
}

/* No early CTS, as a rule: without the RTS, a receive would not know how much to copy. */
static void select_proto(struct gpu_request *gpu)
{
    gpu->request->flags = (gpu->request->flags & (uint16_t)~REQUEST_EARLY_CTS) | REQUEST_PREPARES;
    proto_select(gpu->request, gpu->candidates);
}

void gpu_request_attach(struct gpu_request *gpu, struct request *request,
                        const struct proto *const candidates[])
{
    assert(!(request->flags & REQUEST_PREPARES)); /* staging buffers are in segments */
    gpu->request = request;
    gpu->below = request->proto;
    gpu->candidates = candidates;
    request->upper = gpu;
    select_proto(gpu);
    if (request->is_send)
        gpu_pipeline_prepare(gpu);
}

void gpu_note_staging(struct peer *peer, const char *reason)
{
    if (peer_is_new_note(peer, NOTE_STAGED))
        log_detail(2, "device memory and rank %d: staged through the host, since %s", peer->rank,
                   reason);
}

bool gpu_try_zero_copy(struct gpu_request *gpu,
                       bool (*set_up)(struct gpu_request *gpu, struct errmsg *err),
                       const char *name)
{
    const struct staging *staging = &gpu->staging;
    size_t offset = (uintptr_t)staging->packed - (uintptr_t)staging->memory.start;
    struct errmsg err = {"the buffer spans several allocations"};
    struct peer *peer = gpu->request->peer;

    if (offset > staging->memory.bytes || staging->layout.bytes > staging->memory.bytes - offset ||
        !set_up(gpu, &err)) {
        gpu_note_staging(peer, err.text);
        return false;
    }
    if (peer_is_new_note(peer, NOTE_ZERO_COPY))
        log_detail(2, "device memory and rank %d: %s", peer->rank, name);
    return true;
}

void gpu_release(struct request *request)
{
    struct gpu_request *gpu = gpu_request_of(request);

    list_remove(&gpu->in_active);
    list_remove(&gpu->reserved.node);
    if (gpu->release_zero_copy)
        gpu->release_zero_copy(gpu);
    gpu_pipeline_release(gpu);
    if (gpu->below->release)
        gpu->below->release(request);
    gpu_request_destroy(gpu);
}

/* ---- Each start ---- */

/* The program may have freed its buffer, and got another at the same address. */
static void check_identity(struct gpu_request *gpu)
{
    struct staging *staging = &gpu->staging;
    struct errmsg ignored;

    if (!gpu->release_zero_copy || staging->packing ||
        likely(gpus->id_of(staging->packed) == staging->memory.id))
        return;
    gpu->release_zero_copy(gpu);
    gpu->release_zero_copy = NULL;
    if (gpus->locate(staging->packed, &staging->memory, &ignored) != LOCATION_GPU ||
        staging->memory.gpu != staging->gpu)
        fatal(QMP_BAD_MEMORY, "a handle has been started whose buffer on GPU %s has been freed",
              staging->gpu->name);
    select_proto(gpu);
}

/* The packs of a whole handle come first, so that they share a launch. */
void gpu_prepare(struct request *request)
{
    struct gpu_request *gpu = gpu_request_of(request);

    assert(gpu->state == GPU_IDLE);
    check_identity(gpu);
    staging_reset(&gpu->staging);
    if (request->is_send)
        staging_pack(&gpu->staging);
    else
        request->completion->batched += gpu->staging.packing != NULL;
}

static enum gpu_queue queue_of(const struct gpu_request *gpu)
{
    return gpu->request->is_send ? QUEUE_OUT : QUEUE_IN;
}

void gpu_await_queue(struct gpu_request *gpu, enum gpu_state state,
                     void (*then)(struct gpu_request *gpu))
{
    gpu->on_event = then;
    gpu->event = gpus->record_event(gpu->staging.gpu, queue_of(gpu));
    gpu->state = state;
}

void gpu_begin(struct gpu_request *gpu)
{
    gpu->request->completion->pending++;
    gpu->state = GPU_STARTED;
    hook_enqueue(&active, &gpu->in_active);
}

static void end(struct gpu_request *gpu)
{
    assert(gpu->request->state == REQUEST_IDLE);
    gpu->state = GPU_IDLE;
    list_remove(&gpu->in_active);
    gpu->request->completion->pending--;
}

static void send_now(struct gpu_request *gpu)
{
    assert(gpu->state == GPU_PREPARING);
    gpu_late_starts--;
    list_remove(&gpu->reserved.node);
    gpu->state = GPU_STARTED;
    request_set_state(gpu->request, REQUEST_RESERVED, REQUEST_IDLE);
    (gpu->release_zero_copy ? rndv_start_send : gpu->below->start_send)(gpu->request);
}

void gpu_send_after_queue(struct gpu_request *gpu)
{
    gpu_await_queue(gpu, GPU_PREPARING, send_now);
    request_set_state(gpu->request, REQUEST_IDLE, REQUEST_RESERVED);
    match_reserve(gpu->request->queue, true, &gpu->reserved, gpu->request->match.seq);
    gpu_late_starts++;
}

void gpu_start_zero_copy(struct request *send)
{
    gpu_begin(gpu_request_of(send));
    if (gpu_request_of(send)->staging.packing)
        gpu_send_after_queue(gpu_request_of(send));
    else
        rndv_start_send(send);
}

void gpu_start_recv(struct request *recv)
{
    struct gpu_request *gpu = gpu_request_of(recv);

    gpu_begin(gpu);
    gpu->is_on_device = gpu->is_in_cts = recv->rndv.was_put = false;
    recv->length = recv->rndv.offset = 0;
    rndv_start_recv(recv);
}

/* ---- The progress hook ---- */

static size_t received_bytes(const struct request *recv)
{
    return max_size(recv->length, recv->rndv.offset);
}

/* Fragments go to the device while later ones are still on their way. */
static bool advance_recv(struct gpu_request *gpu)
{
    struct request *recv = gpu->request;
    struct staging *staging = &gpu->staging;

    gpu->is_on_device |= recv->rndv.was_put && gpu->is_in_cts;
    if (recv->state != REQUEST_IDLE) {
        bool has_fragment = !gpu->is_on_device &&
                            recv->rndv.offset - staging->queued_bytes >= staging->fragment_bytes;

        if (has_fragment)
            staging_copy_in(staging, recv->rndv.offset);
        return has_fragment;
    }
    if (!gpu->is_on_device) {
        staging_copy_in(staging, received_bytes(recv));
    } else if (!recv->peer->maps) {
        gpus->flush_rdma(staging->gpu);
        counter_add(COUNTER_GPU_DIRECT_MESSAGES, 1);
    }
    if (staging->packing) {
        recv->completion->batched--;
        gpu->state = GPU_ARRIVED;
    } else if (staging->queued_bytes) {
        gpu_await_queue(gpu, GPU_FINISHING, end);
    } else {
        end(gpu);
    }
    return true;
}

/* A send whose receive was too short completes before its copies do. */
static bool advance_send(struct gpu_request *gpu)
{
    struct staging *staging = &gpu->staging;

    if (gpu->request->state != REQUEST_IDLE || staging_bytes_out(staging) < staging->queued_bytes)
        return false;
    counter_add(COUNTER_GPU_DIRECT_MESSAGES, !gpu->request->peer->maps && !staging->queued_bytes);
    end(gpu);
    return true;
}

static bool advance(struct gpu_request *gpu)
{
    if (gpu->state == GPU_STARTED)
        return gpu->request->is_send ? advance_send(gpu) : advance_recv(gpu);
    if (gpu->state == GPU_PIPELINING)
        return gpu_pipeline_advance(gpu);
    if (gpu->state == GPU_ARRIVED ||
        !gpus->query_event(gpu->staging.gpu, queue_of(gpu), gpu->event))
        return false;
    gpu->on_event(gpu);
    return true;
}

static struct gpu_request *of_node(const struct list *node)
{
    return container_of(node, struct gpu_request, in_active);
}

static bool is_due_to_unpack(const struct gpu_request *gpu)
{
    return gpu->state == GPU_ARRIVED && !gpu->request->completion->batched;
}

static bool advance_all(struct hook *hook)
{
    bool moved = false;

    list_for_each_safe(node, &hook->queue)
        moved |= advance(of_node(node));
    list_for_each(node, &hook->queue)
        if (is_due_to_unpack(of_node(node)))
            staging_unpack(&of_node(node)->staging, received_bytes(of_node(node)->request));
    list_for_each(node, &hook->queue)
        if (is_due_to_unpack(of_node(node)))
            gpu_await_queue(of_node(node), GPU_FINISHING, end);
    return moved;
}

bool gpu_requests_are_idle(void)
{
    list_for_each(node, &active.queue) {
        const struct gpu_request *gpu = of_node(node);

        if (gpu->state == GPU_STARTED ? gpu->request->state == REQUEST_IDLE
                                      : gpu->state != GPU_ARRIVED || is_due_to_unpack(gpu))
            return false;
    }
    return true;
}

void gpu_requests_end_batches(void)
{
    list_for_each(node, &active.queue)
        if (of_node(node)->state == GPU_ARRIVED)
            of_node(node)->request->completion->batched = 0;
}
