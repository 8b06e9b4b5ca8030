#include "accel/pipeline.h"

#include "mem/allocator.h"
#include "proto/rndv_rdma.h"
#include "proto/select.h"

#include <qmp.h>

enum { WINDOW = 4, STAGES = 4 };

/* Of a fragment for which there is no staging memory yet. */
#define OVERFLOW_BYTES (256 * KIB)

struct fragment {
    struct pipeline *pipeline;
    size_t offset;
    struct staging_claim claim; /* it has the length, also where nothing is claimed */
    struct block *scratch;      /* if it can go neither to the buffer nor to staging memory */
    struct gpu_copy copy;
    bool is_copying;
    struct request *request;
    struct unexpected *cts; /* of a send */
};

struct pipeline {
    struct request *whole;
    const struct gpu_buffer *buffer; /* NULL if it is on the host */
    struct iter iter;                /* in that case */
    size_t bytes, begun_bytes;
    struct list ctses; /* of a send, for which the window has no room yet */
    size_t asked_bytes;
    struct fragment window[WINDOW];
    size_t passed[STAGES]; /* how many fragments each stage is done with */
    struct completion completion;
    struct hook hook;
    struct list in_all;
};

static struct slab records = SLAB_OF(struct pipeline);
static struct list all = LIST_EMPTY_AT(all);

static COLD _Noreturn void out_of_memory(const struct request *whole)
{
    fatal(QMP_NOMEM_ERR, "out of memory for a fragment of a message of rank %d", whole->peer->rank);
}

/* ---- What the two sides share ---- */

static void on_granted(struct staging_claim *claim)
{
    hook_wake(&container_of(claim, struct fragment, claim)->pipeline->hook);
}

static void on_copied(struct gpu_copy *copy)
{
    struct fragment *fragment = container_of(copy, struct fragment, copy);

    fragment->is_copying = false;
    hook_wake(&fragment->pipeline->hook);
}

static void allocate_scratch(struct fragment *fragment)
{
    if (!(fragment->scratch = scratch_allocate(fragment->claim.bytes)))
        out_of_memory(fragment->pipeline->whole);
}

static void begin(struct pipeline *pipeline, struct fragment *fragment, size_t bytes)
{
    *fragment = (struct fragment){pipeline, pipeline->begun_bytes, {bytes, on_granted}};
    if (!pipeline->buffer && !layout_is_contiguous(&pipeline->whole->layout))
        allocate_scratch(fragment);
}

/* Where it is in host memory; NULL while it waits for staging. */
static char *place_of(const struct fragment *fragment)
{
    if (fragment->scratch)
        return fragment->scratch->data;
    if (fragment->pipeline->buffer)
        return fragment->claim.block ? fragment->claim.block->data : NULL;
    return layout_start(&fragment->pipeline->whole->layout) + fragment->offset;
}

/* Between that place and the buffer. */
static void copy(struct pipeline *pipeline, struct fragment *fragment)
{
    size_t bytes = fragment->claim.bytes;

    if ((fragment->is_copying = pipeline->buffer != NULL))
        staging_copy(&fragment->copy, pipeline->buffer, fragment->offset, &fragment->claim,
                     on_copied);
    else if (fragment->scratch && pipeline->whole->is_send)
        iter_copy(ITER_OVER(place_of(fragment), bytes), &pipeline->iter, bytes, COPY_PLAIN);
    else if (fragment->scratch)
        iter_copy(&pipeline->iter, ITER_OVER(place_of(fragment), bytes), bytes, COPY_PLAIN);
}

static void observe(const struct pipeline *pipeline, const struct fragment *fragment)
{
    if (pipeline->buffer && observer.on_staged)
        observer.on_staged(pipeline->whole, fragment->offset, place_of(fragment),
                           fragment->claim.bytes);
}

static struct request *create_request(struct pipeline *pipeline, struct fragment *fragment,
                                      enum request_state state)
{
    const struct request *whole = pipeline->whole;
    struct layout layout = layout_contiguous(place_of(fragment), fragment->claim.bytes);
    struct request *request =
        request_create(&(struct request_params){whole->peer, whole->queue->id, whole->is_send,
                                                .axis = AXIS_UNKNOWN},
                       &layout, &pipeline->completion);

    if (!request)
        out_of_memory(whole);
    request->flags |= REQUEST_INTERNAL;
    request->is_programs_recv = false;
    if (request->flags & REQUEST_CACHED) {
        rndv_reg_validate();
        rndv_reg_refresh(request);
    }
    request_set_state(request, REQUEST_IDLE, state);
    pipeline->completion.pending++;
    return fragment->request = request;
}

static void release(struct fragment *fragment)
{
    if (fragment->request)
        request_destroy(fragment->request);
    if (fragment->cts)
        unexpected_free(fragment->cts);
    if (fragment->scratch)
        scratch_free(fragment->scratch);
    staging_release(&fragment->claim);
}

/* A stage returns false if the fragment is not ready for it. Fragments pass each one in order. */
typedef bool stage(struct pipeline *pipeline, struct fragment *fragment);

/* ---- The receiver ---- */

/* Slow senders may hold all the staging memory, so each message can get on without any. */
static bool begin_to_receive(struct pipeline *pipeline, struct fragment *fragment)
{
    size_t longest = min_size((size_t)job.settings.gpu_piece, STAGING_CLAIM_MAX);
    size_t bytes = min_size(pipeline->bytes - pipeline->begun_bytes, longest & ~(CACHE_LINE - 1));

    if (!bytes)
        return false;
    begin(pipeline, fragment, bytes);
    if (pipeline->buffer &&
        !staging_try(pipeline->buffer->device, STAGING_EXPECTED, &fragment->claim)) {
        if (pipeline->passed[0] > pipeline->passed[STAGES - 1])
            return false;
        fragment->claim.bytes = min_size(bytes, OVERFLOW_BYTES);
        allocate_scratch(fragment);
    }
    pipeline->begun_bytes += fragment->claim.bytes;
    return true;
}

static bool ask(struct pipeline *pipeline, struct fragment *fragment)
{
    struct request *recv = fragment->request ? fragment->request
                                             : create_request(pipeline, fragment, RNDV_CTS_PENDING);

    recv->match.seq = pipeline->whole->rndv.remote_id; /* which a header has in the same place */
    /* A staged send knows its checksum only at its end, and a put could pass that frame. */
    if (!(job.settings.checksum ? rndv_frag_add_hdr : recv->proto->add_hdr)(recv, FRAME_FRAG_CTS)) {
        hook_wake(&pipeline->hook);
        return false;
    }
    rndv_await_data(recv);
    return true;
}

static bool copy_when_received(struct pipeline *pipeline, struct fragment *fragment)
{
    if (fragment->request->state != REQUEST_IDLE)
        return false;
    if (pipeline->buffer && fragment->scratch) {
        struct staging_claim *claim = &fragment->claim;

        if (!claim->block && (list_is_linked(&claim->node) ||
                              !staging_claim(pipeline->buffer->device, STAGING_ARRIVED, claim)))
            return false;
        memcpy(claim->block->data, fragment->scratch->data, claim->bytes);
    }
    observe(pipeline, fragment);
    copy(pipeline, fragment);
    return true;
}

static bool end_when_copied(UNUSED struct pipeline *pipeline, struct fragment *fragment)
{
    if (fragment->is_copying)
        return false;
    release(fragment);
    return true;
}

static stage *const receiver[STAGES] = {begin_to_receive, ask, copy_when_received, end_when_copied};

/* ---- The sender ---- */

static bool begin_to_send(struct pipeline *pipeline, struct fragment *fragment)
{
    if (list_is_empty(&pipeline->ctses))
        return false;
    struct unexpected *cts = container_of(pipeline->ctses.next, struct unexpected, match.node);

    list_remove(&cts->match.node);
    begin(pipeline, fragment, rndv_hdr_of(cts)->bytes);
    fragment->cts = cts;
    pipeline->begun_bytes += fragment->claim.bytes;
    if (pipeline->buffer)
        staging_claim(pipeline->buffer->device, STAGING_OUT, &fragment->claim);
    return true;
}

static bool copy_when_granted(struct pipeline *pipeline, struct fragment *fragment)
{
    if (!place_of(fragment))
        return false;
    copy(pipeline, fragment);
    return true;
}

static bool send_when_copied(struct pipeline *pipeline, struct fragment *fragment)
{
    if (fragment->is_copying)
        return false;
    observe(pipeline, fragment);
    rndv_take_cts(create_request(pipeline, fragment, REQUEST_MATCHED), rndv_hdr_of(fragment->cts));
    return true;
}

static bool end_when_sent(UNUSED struct pipeline *pipeline, struct fragment *fragment)
{
    if (fragment->request->state != REQUEST_IDLE)
        return false;
    release(fragment);
    return true;
}

static stage *const sender[STAGES] = {begin_to_send, copy_when_granted, send_when_copied,
                                      end_when_sent};

/* ---- The whole message ---- */

static void destroy(struct pipeline *pipeline)
{
    for (size_t i = pipeline->passed[STAGES - 1]; i < pipeline->passed[0]; i++)
        release(&pipeline->window[i % WINDOW]);
    unexpected_free_all(&pipeline->ctses);
    hook_remove(&pipeline->hook);
    list_remove(&pipeline->in_all);
    slab_give(&records, pipeline);
}

static bool run_stages(struct pipeline *pipeline)
{
    stage *const *stages = pipeline->whole->is_send ? sender : receiver;
    size_t *passed = pipeline->passed;
    bool moved = false;

    for (size_t i = 0; i < STAGES; i++) {
        size_t limit = i ? passed[i - 1] : passed[STAGES - 1] + WINDOW;

        for (; passed[i] < limit && stages[i](pipeline, &pipeline->window[passed[i] % WINDOW]);
             moved = true)
            passed[i]++;
    }
    return moved;
}

static bool end_finished(struct hook *hook)
{
    list_for_each_safe(node, &hook->queue) {
        struct pipeline *pipeline = container_of(node, struct pipeline, in_all);
        struct request *whole = pipeline->whole;

        whole->rndv.offset = pipeline->bytes;
        destroy(pipeline);
        request_complete(whole, PATH_FRAGMENTS);
    }
    return true;
}

/* A hook cannot free itself. */
static struct hook finished = HOOK_AT(finished, end_finished);

static bool advance(struct hook *hook)
{
    struct pipeline *pipeline = container_of(hook, struct pipeline, hook);
    bool moved = false;

    while (run_stages(pipeline))
        moved = true;
    if (moved && pipeline->begun_bytes == pipeline->bytes &&
        pipeline->passed[STAGES - 1] == pipeline->passed[0]) {
        list_remove(&pipeline->in_all);
        hook_enqueue(&finished, &pipeline->in_all);
    }
    return moved;
}

static struct pipeline *create(struct request *whole, size_t bytes)
{
    struct pipeline *pipeline = slab_take(&records);

    if (!pipeline)
        out_of_memory(whole);
    /* The state of a protocol for GPUs begins with its buffer. */
    *pipeline = (struct pipeline){whole, whole->upper, iter_begin(&whole->layout), bytes,
                                  .completion.hook = &pipeline->hook};
    list_init(&pipeline->ctses);
    hook_init(&pipeline->hook, advance);
    hook_wake(&pipeline->hook);
    list_append(&all, &pipeline->in_all);
    request_set_state(whole, REQUEST_MATCHED | RNDV_RTS_SENT, RNDV_PIPELINING);
    return whole->rndv.pipeline = pipeline;
}

void pipeline_receive(struct request *recv)
{
    if (recv->length)
        create(recv, recv->length);
    else
        rndv_send_fin(recv);
}

void pipeline_on_cts_nack(struct peer *peer, const struct frame *frame)
{
    const struct rndv_hdr *rts = rndv_hdr_check(peer, frame);
    struct request *recv = request_of_id(peer, (uint32_t)rts->offset, RNDV_CTS_SENT);

    if (recv->is_send || recv->coll_op != COLL_OP_NONE || rts->bytes > recv->layout.bytes ||
        recv->completion->hook)
        protocol_error(peer, "a CTS_NACK that does not fit its receive");
    request_unmatch(recv);
    request_set_state(recv, RNDV_CTS_SENT, REQUEST_MATCHED);
    recv->length = rts->bytes;
    recv->rndv.remote_id = rts->request_id;
    pipeline_receive(recv);
}

void pipeline_on_frag_cts(struct peer *peer, const struct frame *frame)
{
    const struct rndv_hdr *cts = rndv_hdr_check(peer, frame);
    struct request *send = slab_find(&requests, frame->request_id);

    if (!send || send->peer != peer || send->state != RNDV_PIPELINING) {
        send = request_of_id(peer, frame->request_id, RNDV_RTS_SENT);
        request_unmatch(send);
        list_remove(&send->pending.node);
        create(send, send->layout.bytes);
    }
    struct pipeline *pipeline = send->rndv.pipeline;

    if (!send->is_send || !cts->bytes || rndv_hdr_is_on_gpu(cts) ||
        cts->bytes > min_size(pipeline->bytes - pipeline->asked_bytes, STAGING_CLAIM_MAX))
        protocol_error(peer, "a FRAG_CTS that does not fit its send");
    pipeline->asked_bytes += cts->bytes;
    list_append(&pipeline->ctses, &unexpected_copy(peer, frame)->match.node);
    hook_wake(&pipeline->hook);
}

void pipelines_close(void)
{
    list_for_each_safe(node, &finished.queue)
        destroy(container_of(node, struct pipeline, in_all));
    list_for_each_safe(node, &all)
        destroy(container_of(node, struct pipeline, in_all));
}
