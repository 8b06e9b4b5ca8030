#include "accel/stream.h"

#include "accel/ipc_cache.h"
#include "accel/progress.h"
#include "job/job.h"
#include "mem/segment.h"

#include <qmp.h>
#include <stdatomic.h>

enum { RUNS_MAX = GPU_FLAGS / 2 };

_Static_assert((int)GPU_QUEUE_DEPTH_MAX <= RUNS_MAX, "each run has two signals");

/* The number that a message will have in a run that has not been launched. */
struct reservation {
    struct ticket gate;
    struct message *message;
    struct list in_run;
};

static struct slab reservations = SLAB_OF(struct reservation), records = SLAB_OF(struct stream_run);
static struct list unused = LIST_EMPTY_AT(unused);
static size_t record_count;

struct list stream_runs = LIST_EMPTY_AT(stream_runs);

static COLD _Noreturn void out_of_memory(void)
{
    fatal(QMP_NOMEM_ERR, "out of memory for a start on a stream");
}

struct stream_run *stream_run_take(void)
{
    struct stream_run *run;

    while (list_is_empty(&unused) && record_count == (size_t)job.settings.gpu_queue_depth)
        progress_turn();
    if (!list_is_empty(&unused)) {
        run = container_of(unused.next, struct stream_run, node);
        list_remove(&run->node);
    } else if ((run = slab_take(&records))) {
        *run = (struct stream_run){&gpus->flags()[record_count],
                                   &gpus->flags()[RUNS_MAX + record_count]};
        record_count++;
    } else {
        out_of_memory();
    }
    run->value++;
    list_init(&run->reservations);
    return run;
}

void stream_run_give(struct stream_run *run)
{
    list_append(&unused, &run->node);
}

static void reserve_numbers(struct stream_run *run, struct message *first)
{
    for (struct message *message = first; message; message = message->next_part) {
        struct reservation *reservation = slab_take(&reservations);

        if (!reservation)
            out_of_memory();
        reservation->message = message;
        reservation->gate.number = lane_take_number(message->lane, message->is_send);
        ticket_insert(&message->lane->gated[message->is_send], &reservation->gate);
        list_append(&run->reservations, &reservation->in_run);
    }
}

static void enlist(struct stream_run *run, struct handle *handle)
{
    run->handle = handle;
    run->later = NULL;
    if ((run->earlier = handle->last_run))
        run->earlier->later = run;
    handle->last_run = run;
    handle->run_count++;
    handle->completion.pending++; /* so that the host's waits cover it */
    device_work.has_begun = true;
    list_append(&stream_runs, &run->node);
    segments_defer_release = true;
}

void stream_run_queue(struct stream_run *run, struct handle *handle)
{
    run->is_launched = false;
    device_work.late_starts++;
    handle->state = HANDLE_ACTIVE;
    reserve_numbers(run, handle->first);
    for (struct task *task = handle->tasks; task; task = task->next_part) {
        task_log_call(task);
        reserve_numbers(run, task->messages);
    }
    enlist(run, handle);
}

void stream_run_adopt(struct stream_run *run, struct handle *handle)
{
    run->is_launched = true;
    enlist(run, handle);
}

static void launch(struct stream_run *run)
{
    list_for_each_safe(node, &run->reservations) {
        struct reservation *reservation = container_of(node, struct reservation, in_run);

        reservation->message->ticket.number = reservation->gate.number;
        list_remove(&reservation->gate.node);
        slab_give(&reservations, reservation);
    }
    run->is_launched = true;
    device_work.late_starts--;
    handle_launch(run->handle);
}

static void end(struct stream_run *run)
{
    struct handle *handle = run->handle;

    /* Nothing can be returned to a stream, which would go on with a stale halo. */
    if (handle->completion.refused)
        handle_report_unseen_refusal(handle);
    if (run->later)
        run->later->earlier = NULL;
    else
        handle->last_run = NULL;
    handle->run_count--;
    handle->completion.pending--;
    /* Release: what the stream does next sees what was received into host memory. */
    atomic_store_explicit(run->ended, run->value, memory_order_release);
    list_remove(&run->node);
    stream_run_give(run);
}

bool stream_runs_advance(void)
{
    bool moved = false;

    list_for_each_safe(node, &stream_runs) {
        struct stream_run *run = container_of(node, struct stream_run, node);

        if (run->earlier)
            continue;
        /* Acquire: the stream fences before it writes, so its earlier work is visible. */
        if (!run->is_launched &&
            atomic_load_explicit(run->opened, memory_order_acquire) == run->value) {
            launch(run);
            moved = true;
        }
        if (run->is_launched && run->handle->completion.pending == run->handle->run_count) {
            end(run);
            moved = true;
        } else if (run->is_launched) {
            handle_plead(run->handle);
        }
    }
    if (moved && list_is_empty(&stream_runs)) {
        device_memory_let_go();
        sharing_has_work = true;
    }
    return moved;
}

void stream_runs_abandon(void)
{
    list_for_each_safe(node, &stream_runs)
        end(container_of(node, struct stream_run, node));
    device_memory_let_go();
}
