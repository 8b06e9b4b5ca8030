#include "bind/graph.h"

#include "accel/accel.h"
#include "base/clock.h"
#include "base/heap.h"
#include "bind/binding.h"
#include "device/gpu_copy.h"
#include "progress/progress.h"
#include "progress/watchdog.h"

#include <qmp.h>

/* The driver tells of a graph's end some time after the program has destroyed it. */
#define GRAPH_END_PATIENCE SECOND

/* It lasts while any graph has the handle. */
struct replay {
    struct binding *binding;
    struct block *block;
    struct graph_counts *counts;
    uint32_t launched;
    bool is_running;
    _Atomic uint32_t graphs; /* and one while a call is adding to one */
    struct gpu_stream last_start;
    struct list node;
};

static bool advance_all(struct hook *hook);

static struct hook replays = HOOK_AT(replays, advance_all);

/* ---- Capture ---- */

static bool check(const struct handle *handle, const struct gpu_stream *stream, struct errmsg *err)
{
    if (!handle->is_bound)
        return errmsg_set(err, "an exchange cannot be captured in a graph unless its handle is "
                               "bound: call QMP_bind on both sides first");
    for (const struct device *device = devices.all; device; device = device->next)
        if (device->gpu != stream->gpu && accel_uses_device(handle, device))
            return errmsg_set(err, "a handle with a buffer on GPU %s cannot be captured on GPU %s",
                              device->gpu->name, stream->gpu->name);
    return true;
}

static struct replay *create(struct binding *binding, struct device *device, struct errmsg *err)
{
    struct replay *replay = heap_allocate(1, sizeof *replay);

    if (!replay) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    devices_begin_sync();
    replay->block = device_allocate_pinned(device, sizeof *replay->counts, err);
    devices_end_sync();
    if (!replay->block) {
        free(replay);
        return NULL;
    }
    replay->binding = binding;
    replay->counts = (void *)replay->block->data;
    *replay->counts = (struct graph_counts){.started = FIRST_SERIAL, .ended = FIRST_SERIAL};
    replay->launched = FIRST_SERIAL;
    binding->users++;
    devices.unseen_waits++;
    hook_enqueue(&replays, &replay->node);
    return binding->replay = replay;
}

/* All that synchronizes is done now, since no replay could do it. */
static struct replay *add_to_graph(struct handle *handle, const struct gpu_stream *stream,
                                   void (*on_first)(void), struct errmsg *err)
{
    bool is_counted;

    if (!check(handle, stream, err))
        return NULL;
    binding_await(handle->binding);
    accel_prepare(handle);
    accel_synchronize();
    struct replay *replay = handle->binding->replay;

    if (!replay && !(replay = create(handle->binding, stream->gpu->device, err)))
        return NULL;
    on_first();
    atomic_fetch_add_explicit(&replay->graphs, 1, memory_order_relaxed);
    WITHOUT_LOCK(is_counted = gpus->count_graph(stream, &replay->graphs, err));
    atomic_fetch_sub_explicit(&replay->graphs, 1, memory_order_relaxed);
    return is_counted ? replay : NULL;
}

bool graph_start(struct handle *handle, const struct gpu_stream *stream, void (*on_first)(void),
                 struct errmsg *err)
{
    struct replay *replay = add_to_graph(handle, stream, on_first, err);
    bool is_captured = false;

    if (replay) {
        replay->last_start = *stream;
        WITHOUT_LOCK(is_captured = gpus->stream_count_start(stream, replay->counts, err));
    }
    return is_captured;
}

bool graph_wait(struct handle *handle, const struct gpu_stream *stream, void (*on_first)(void),
                struct errmsg *err)
{
    if (handle->state == HANDLE_ACTIVE && handle->stream_use != STREAM_AWAITED)
        return errmsg_set(err, "a wait cannot be captured for a start that was not");
    struct replay *replay = add_to_graph(handle, stream, on_first, err);
    struct serve_params params = gpu_copier_params(stream->gpu->device);
    bool is_captured;

    if (!replay)
        return false;
    /* Nothing would keep the wait from reading the count before the start has raised it. */
    if (replay->last_start.capture_id == stream->capture_id &&
        replay->last_start.handle != stream->handle)
        return errmsg_set(err, "a wait has to be captured on the same stream as its start");
    params.started = &replay->counts->started;
    params.ended = &replay->counts->ended;
    WITHOUT_LOCK(is_captured = gpus->stream_serve(stream, &params, err));
    return is_captured;
}

/* ---- Replay ---- */

static void retire(struct replay *replay)
{
    replay->binding->replay = NULL;
    binding_drop(replay->binding);
    devices.unseen_waits--;
    list_remove(&replay->node);
}

static bool has_no_graphs(struct replay *replay)
{
    return !atomic_load_explicit(&replay->graphs, memory_order_acquire);
}

static void launch(struct replay *replay)
{
    struct handle *handle = replay->binding->handle;

    if (!accel_is_prepared(handle))
        fatal(QMP_BAD_MEMORY, "a graph has started a handle whose buffer on a GPU has been freed");
    replay->launched++;
    replay->is_running = true;
    handle->completion.pending++;
    handle_launch_queued(handle);
}

/* Starts that are queued on streams count as pending before they run. */
static bool advance(struct replay *replay)
{
    struct handle *handle = replay->binding->handle;
    bool is_last_look = has_no_graphs(replay), moved = false;

    if (!replay->is_running && word_load(&replay->counts->started) == replay->launched) {
        if (is_last_look) {
            retire(replay);
            device_free(replay->block);
            free(replay);
        }
        return false;
    }
    if ((moved = !replay->is_running && handle->completion.pending == handle->stream_op_count))
        launch(replay);
    if (!replay->is_running || handle->completion.pending > handle->stream_op_count + 1) {
        watchdog.has_waited = true;
        handle_watch(handle);
        return moved;
    }
    /* Nothing can be returned to a graph, which would go on with a stale halo. */
    if (handle->completion.truncated)
        handle_report_unseen_truncation(handle);
    handle->completion.pending--;
    replay->is_running = false;
    word_store(&replay->counts->ended, replay->launched);
    return true;
}

static bool advance_all(struct hook *hook)
{
    bool moved = false;

    list_for_each_safe(node, &hook->queue)
        moved |= advance(container_of(node, struct replay, node));
    return moved;
}

struct graph_end {
    const struct binding *binding;
    uint64_t deadline;
};

static bool has_ended(void *awaited)
{
    const struct graph_end *end = awaited;

    return !end->binding->replay || clock_now() > end->deadline;
}

bool graph_await_end(const struct handle *handle)
{
    progress_wait(&(struct graph_end){handle->binding, clock_now() + GRAPH_END_PATIENCE}, has_ended,
                  NULL, 1);
    return !handle->binding->replay;
}

void graphs_close(void)
{
    /* The driver still counts in these, and their graphs still use the pinned words. */
    static struct list outliving = LIST_EMPTY_AT(outliving);

    list_for_each_safe(node, &replays.queue) {
        struct replay *replay = container_of(node, struct replay, node);

        word_store(&replay->counts->is_closed, true);
        retire(replay);
        list_append(&outliving, &replay->node);
    }
}
