#include "accel/stream.h"

#include "accel/gpu_request.h"
#include "progress/progress.h"

#include <qmp.h>
#include <stdatomic.h>

enum { OPS_MAX = GPU_FLAGS / 2 };

_Static_assert((int)GPU_QUEUE_DEPTH_MAX <= OPS_MAX, "each operation has two flags");

/* The number that a request will have in an operation that has not been launched. */
struct reservation {
    struct seq_node place;
    struct request *request;
    struct list in_op;
};

static struct slab reservations = SLAB_OF(struct reservation), records = SLAB_OF(struct stream_op);
static struct list unused = LIST_EMPTY_AT(unused);
static size_t op_count;

static bool advance(struct hook *hook);

static struct hook queued = HOOK_AT(queued, advance);

bool stream_has_ops(void)
{
    return !list_is_empty(&queued.queue);
}

static COLD _Noreturn void out_of_memory(void)
{
    fatal(QMP_NOMEM_ERR, "out of memory for a start on a stream");
}

static bool has_room(UNUSED void *nothing)
{
    return !list_is_empty(&unused) || op_count < (size_t)job.settings.gpu_queue_depth;
}

struct stream_op *stream_op_take(void)
{
    struct stream_op *op;

    progress_wait(NULL, has_room, NULL, 1);
    if (!list_is_empty(&unused)) {
        op = container_of(unused.next, struct stream_op, node);
        list_remove(&op->node);
    } else if ((op = slab_take(&records))) {
        *op = (struct stream_op){&gpus->flags()[op_count], &gpus->flags()[OPS_MAX + op_count]};
        op_count++;
    } else {
        out_of_memory();
    }
    op->value++;
    list_init(&op->reservations);
    return op;
}

void stream_op_give(struct stream_op *op)
{
    list_append(&unused, &op->node);
}

static void reserve_seqs(struct stream_op *op, struct request *first)
{
    for (struct request *request = first; request; request = request->next) {
        struct reservation *reservation = slab_take(&reservations);

        if (!reservation)
            out_of_memory();
        reservation->request = request;
        match_reserve(request->queue, request->is_send, &reservation->place,
                      match_take_seq(request->queue, request->is_send));
        list_append(&op->reservations, &reservation->in_op);
    }
}

static void enlist(struct stream_op *op, struct handle *handle)
{
    op->handle = handle;
    op->later = NULL;
    if ((op->earlier = handle->last_stream_op))
        op->earlier->later = op;
    handle->last_stream_op = op;
    handle->stream_op_count++;
    handle->completion.pending++; /* so that the host's waits cover it */
    hook_enqueue(&queued, &op->node);
    segments_defer_release = true;
}

void stream_op_queue(struct stream_op *op, struct handle *handle)
{
    op->is_launched = false;
    gpu_late_starts++;
    handle->state = HANDLE_ACTIVE;
    reserve_seqs(op, handle->first);
    for (struct declared_sum *sum = handle->sums; sum; sum = sum->next) {
        declared_sum_note_call(sum);
        reserve_seqs(op, sum->schedule.requests);
    }
    enlist(op, handle);
}

void stream_op_adopt(struct stream_op *op, struct handle *handle)
{
    op->is_launched = true;
    enlist(op, handle);
}

static void launch(struct stream_op *op)
{
    list_for_each_safe(node, &op->reservations) {
        struct reservation *reservation = container_of(node, struct reservation, in_op);

        reservation->request->match.seq = reservation->place.seq;
        list_remove(&reservation->place.node);
        slab_give(&reservations, reservation);
    }
    op->is_launched = true;
    gpu_late_starts--;
    handle_launch(op->handle);
}

static void end(struct stream_op *op)
{
    struct handle *handle = op->handle;

    /* Nothing can be returned to a stream, which would go on with a stale halo. */
    if (handle->completion.truncated)
        handle_report_unseen_truncation(handle);
    if (op->later)
        op->later->earlier = NULL;
    else
        handle->last_stream_op = NULL;
    handle->stream_op_count--;
    handle->completion.pending--;
    /* Release: what the stream does next sees what was received into host memory. */
    atomic_store_explicit(op->ended, op->value, memory_order_release);
    list_remove(&op->node);
    stream_op_give(op);
}

static bool advance(struct hook *hook)
{
    bool moved = false;

    list_for_each_safe(node, &hook->queue) {
        struct stream_op *op = container_of(node, struct stream_op, node);

        if (op->earlier)
            continue;
        /* Acquire: the stream fences before it writes, so its earlier work is visible. */
        if (!op->is_launched &&
            atomic_load_explicit(op->opened, memory_order_acquire) == op->value) {
            launch(op);
            moved = true;
        }
        if (op->is_launched && op->handle->completion.pending == op->handle->stream_op_count) {
            end(op);
            moved = true;
        } else if (op->is_launched) {
            handle_watch(op->handle);
        }
    }
    if (moved && !stream_has_ops()) {
        device_release_deferred();
        ipc_cache_flush();
    }
    return moved;
}

void stream_ops_abandon(void)
{
    if (!stream_has_ops())
        return;
    list_for_each_safe(node, &queued.queue)
        end(container_of(node, struct stream_op, node));
    device_release_deferred();
}
