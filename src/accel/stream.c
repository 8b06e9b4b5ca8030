#include "accel/stream.h"

#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "base/clock.h"
#include "base/heap.h"
#include "progress/progress.h"

#include <pthread.h>
#include <qmp.h>

/* See pause_for_mappings. */
#define PAUSE_PATIENCE (20 * MILLISECOND)
#define PAUSE_INTERVAL (10 * PAUSE_PATIENCE)

/* In pinned memory. Each only ever rises, so a late wait finds no old value. */
struct op_words {
    uint32_t opened, ended;
};

struct stream_op {
    struct op_words *words;
    uint32_t value;
    struct stream_ops *home;

    struct handle *handle;
    void *stream;     /* of its start */
    pthread_t thread; /* since one handle names a default stream for each thread */
    bool is_launched, is_awaited;
    struct stream_op *earlier, *later; /* of the same handle */
    struct list reservations;
    struct list node;
};

/* Those of one GPU. */
struct stream_ops {
    struct list unused;
    struct stream_op all[];
};

/* The number that a request will have in an operation that has not been launched. */
struct reservation {
    struct seq_node place;
    struct request *request;
    struct list in_op;
};

static struct slab reservations = SLAB_OF(struct reservation);

static bool advance(struct hook *hook);

static struct hook queued = HOOK_AT(queued, advance);

_Thread_local bool stream_is_calling;

bool stream_has_ops(void)
{
    return !list_is_empty(&queued.queue);
}

/* ---- Operations ---- */

static bool create_ops(struct device *device, struct errmsg *err)
{
    size_t depth = (size_t)job.settings.gpu_queue_depth;
    struct stream_ops *ops = heap_allocate(1, sizeof *ops + depth * sizeof *ops->all);
    struct block *block =
        ops ? device_allocate_pinned(device, depth * sizeof(struct op_words), err) : NULL;

    if (!ops)
        return errmsg_set(err, "out of memory");
    if (!block) {
        free(ops);
        return false;
    }
    list_init(&ops->unused);
    for (size_t i = 0; i < depth; i++) {
        ops->all[i] = (struct stream_op){(struct op_words *)block->data + i, FIRST_SERIAL, ops};
        *ops->all[i].words = (struct op_words){FIRST_SERIAL, FIRST_SERIAL};
        list_append(&ops->unused, &ops->all[i].node);
    }
    device->stream_ops = ops;
    return true;
}

/* The staging memory is pinned now, so that no later start has to synchronize behind a wait. */
bool stream_prepare(const struct gpu_stream *stream, struct errmsg *err)
{
    struct device *device = device_of(stream->gpu);

    if (likely(device->stream_ops))
        return true;
    devices_begin_sync();
    bool is_ready =
        device->stream_ops || (staging_open(device, err) && gpu_copier_has_kernels(device, err) &&
                               create_ops(device, err));

    devices_end_sync();
    return is_ready;
}

static bool has_room(void *ops)
{
    return !list_is_empty(&((struct stream_ops *)ops)->unused);
}

static struct stream_op *take_op(const struct gpu_stream *stream)
{
    struct stream_ops *ops = stream->gpu->device->stream_ops;

    progress_wait(ops, has_room, NULL, 1);
    struct stream_op *op = container_of(ops->unused.next, struct stream_op, node);

    list_remove(&op->node);
    op->value++;
    op->stream = stream->handle;
    op->thread = pthread_self();
    op->is_launched = op->is_awaited = false;
    list_init(&op->reservations);
    return op;
}

static void enlist(struct stream_op *op, struct handle *handle, void (*on_first)(void))
{
    if (!stream_has_ops())
        on_first();
    op->handle = handle;
    op->later = NULL;
    if ((op->earlier = handle->last_stream_op))
        op->earlier->later = op;
    handle->last_stream_op = op;
    handle->stream_op_count++;
    handle->completion.pending++; /* so that the host's waits cover it */
    hook_enqueue(&queued, &op->node);
}

/* ---- Starts ---- */

static void reserve_seqs(struct stream_op *op, struct request *first)
{
    for (struct request *request = first; request; request = request->next) {
        struct reservation *reservation = slab_take(&reservations);

        if (!reservation)
            fatal(QMP_NOMEM_ERR, "out of memory for a start on a stream");
        reservation->request = request;
        match_reserve(request->queue, request->is_send, &reservation->place,
                      match_take_seq(request->queue, request->is_send));
        list_append(&op->reservations, &reservation->in_op);
    }
}

struct pause {
    size_t calls;
    uint64_t deadline;
};

static bool is_pause_over(void *awaited)
{
    struct pause *pause = awaited;
    size_t calls = devices_queued_calls();

    if (calls < pause->calls)
        *pause = (struct pause){calls, clock_now() + PAUSE_PATIENCE};
    return !calls || clock_now() > pause->deadline;
}

/*
 * A program that always runs ahead of its streams would leave no moment for a mapping, and its
 * messages would stay staged. So a start lets the queued calls run out, but only while they keep
 * ending: one of them may depend on this very start.
 */
static void pause_for_mappings(void)
{
    static uint64_t next_time;

    if (likely(!imports_are_wanted()) || devices.unseen_waits || clock_now() < next_time)
        return;
    progress_wait(&(struct pause){SIZE_MAX}, is_pause_over, NULL, 1);
    accel_on_return();
    next_time = imports_are_wanted() ? clock_now() + PAUSE_INTERVAL : 0;
}

bool stream_start(struct handle *handle, const struct gpu_stream *stream, void (*on_first)(void),
                  struct errmsg *err)
{
    bool is_queued;

    accel_prepare(handle);
    pause_for_mappings();
    struct stream_op *op = take_op(stream);

    WITHOUT_LOCK(is_queued = gpus->stream_write(stream, &op->words->opened, op->value, err));
    if (!is_queued) {
        list_append(&op->home->unused, &op->node);
        return false;
    }
    gpu_late_starts++;
    devices.stream_starts++;
    handle->state = HANDLE_ACTIVE;
    handle->stream_use = STREAM_STARTED;
    /* A bound handle has its match queues to itself, and may not know them yet. */
    if (!handle->is_bound)
        reserve_seqs(op, handle->first);
    for (struct declared_sum *sum = handle->sums; sum; sum = sum->next) {
        declared_sum_note_call(sum);
        reserve_seqs(op, sum->schedule.requests);
    }
    enlist(op, handle, on_first);
    return true;
}

/* ---- Waits ---- */

/* A word, and the value that it is to reach. */
struct mark {
    const uint32_t *word; /* NULL for at once */
    uint32_t value;
};

static struct stream_op *op_at(const struct list *node)
{
    return container_of(node, struct stream_op, node);
}

/*
 * When there can first be a copy that no earlier wait takes care of. The kernel is not to spin
 * before that, but only on one stream is the order of starts known.
 */
static struct mark first_need(const struct stream_op *awaited)
{
    struct mark need = {NULL};

    if (gpu_host_starts)
        return need;
    list_for_each(node, &queued.queue) {
        const struct stream_op *op = op_at(node);

        if (op->is_awaited)
            continue;
        if (op->is_launched || op->stream != awaited->stream ||
            !pthread_equal(op->thread, awaited->thread))
            return (struct mark){NULL};
        if (!need.word)
            need = (struct mark){&op->words->opened, op->value};
    }
    return need;
}

/* Without the lock. */
static void serve_on(const struct device *device, enum gpu_queue queue, struct mark from,
                     struct mark until)
{
    struct serve_params params = gpu_copier_params(device);

    params.ended = until.word;
    params.target = until.value;
    if (from.word)
        gpus->await(device->gpu, queue, from.word, from.value);
    gpus->serve(device->gpu, queue, &params);
}

static bool may_have_copies(const struct device *device)
{
    list_for_each(node, &queued.queue)
        if (accel_uses_device(op_at(node)->handle, device))
            return true;
    return gpu_host_starts > 0;
}

/* A kernel reaches only its own GPU's work queue. `living` is that of the wait, or NULL. */
static void serve_everywhere(const struct gpu *living, enum gpu_queue queue, struct mark from,
                             struct mark until)
{
    for (const struct device *device = devices.all; device; device = device->next) {
        if (!device->copier || !gpu_copier_has_kernels(device, &(struct errmsg){""}) ||
            (device->gpu != living && !may_have_copies(device)))
            continue;
        lock_release();
        if (device->gpu == living || gpus->is_alive(device->gpu))
            serve_on(device, queue, from, until);
        lock_acquire();
    }
}

/* The kernel ends with a wait that is queued already, so it holds up nothing that was not. */
void stream_cover_host_start(struct handle *handle)
{
    static struct mark covered;

    for (struct request *each = handle->first; each; each = each->next)
        if (each->upper)
            gpu_request_note_host_start(gpu_request_of(each));
    if (likely(!devices.stream_waits) || !handle->completion.pending)
        return;
    const struct list *node = queued.queue.previous;

    while (!op_at(node)->is_awaited)
        node = node->previous;
    struct mark until = {&op_at(node)->words->ended, op_at(node)->value};

    if (until.word == covered.word && until.value == covered.value)
        return;
    covered = until;
    serve_everywhere(NULL, QUEUE_OUT, (struct mark){NULL}, until);
}

bool stream_wait(struct handle *handle, const struct gpu_stream *stream, void (*on_first)(void),
                 struct errmsg *err)
{
    struct serve_params params = gpu_copier_params(stream->gpu->device);
    bool is_queued = true;

    if (handle->stream_use == STREAM_UNUSED && !handle->last_stream_op) {
        struct stream_op *adopted = take_op(stream); /* for what the host has started */

        adopted->is_launched = true;
        enlist(adopted, handle, on_first);
    }
    devices_await_sync();
    struct stream_op *op = handle->last_stream_op;

    if (op) {
        bool is_new = !op->is_awaited;
        struct mark from = first_need(op);

        devices.stream_waits += is_new;
        op->is_awaited = true;
        params.ended = &op->words->ended;
        params.target = op->value;
        if (is_new)
            serve_everywhere(stream->gpu, QUEUE_KERNELS, from,
                             (struct mark){params.ended, params.target});
        WITHOUT_LOCK(is_queued = gpus->stream_serve(stream, &params, err));
    }
    if (is_queued)
        handle->stream_use = STREAM_AWAITED;
    return is_queued;
}

/* ---- The progress hook ---- */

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
    devices.stream_starts--;
    handle_launch_queued(op->handle);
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
    devices.stream_starts -= !op->is_launched; /* if it is abandoned */
    devices.stream_waits -= op->is_awaited;
    word_store(&op->words->ended, op->value);
    list_remove(&op->node);
    list_append(&op->home->unused, &op->node);
}

static bool is_alone(const struct stream_op *op)
{
    return op->handle->completion.pending == op->handle->stream_op_count;
}

static bool advance(struct hook *hook)
{
    bool moved = false;

    list_for_each_safe(node, &hook->queue) {
        struct stream_op *op = container_of(node, struct stream_op, node);

        if (op->earlier)
            continue;
        if (!op->is_launched && !op->handle->awaits_partners && is_alone(op) &&
            word_load(&op->words->opened) == op->value) {
            launch(op);
            moved = true;
        }
        if (op->is_launched && is_alone(op)) {
            end(op);
            moved = true;
        } else if (op->is_launched || op->handle->awaits_partners) {
            handle_watch(op->handle);
        }
    }
    return moved;
}

void stream_ops_abandon(void)
{
    list_for_each_safe(node, &queued.queue)
        end(container_of(node, struct stream_op, node));
}
