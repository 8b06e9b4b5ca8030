/*
 * Hardware queues. Each has a thread that runs its operations strictly in order, whichever streams
 * they are of, and lets each wait a while first. After a failure it drops them.
 */
#include "internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DELAY (40 * MICROSECOND)

enum { DEPTH = 256 };

static size_t operations_queued;

struct operation *copy_operation(const struct operation *operation)
{
    size_t parameter_bytes = operation->type == LAUNCH ? operation->bytes : 0;
    struct {
        struct operation operation;
        max_align_t parameter[];
    } *copy = allocate_zeroed(sizeof *copy + parameter_bytes);

    copy->operation = *operation;
    copy->operation.next = NULL;
    if (parameter_bytes)
        copy->operation.parameter = memcpy(copy->parameter, operation->parameter, parameter_bytes);
    return &copy->operation;
}

static const char *name_of(const struct operation *operation)
{
    static const char *const names[] = {[MARK] = "an event",
                                        [COPY] = "a copy",
                                        [FILL] = "a memset",
                                        [WRITE] = "cuStreamWriteValue32",
                                        [WAIT] = "cuStreamWaitValue32",
                                        [REPLAY] = "a graph"};

    if (operation->node)
        operation = operation->node;
    return operation->type == LAUNCH ? kernel_name(operation) : names[operation->type];
}

bool is_reached(struct point point)
{
    return !point.queue || point.queue->done >= point.number;
}

static _Atomic uint32_t *word_of(const struct operation *operation)
{
    if (!allocation_at(operation->to))
        undefined("the word of %s has been freed or unpinned", name_of(operation));
    return (void *)reach(operation->to, sizeof(uint32_t));
}

static bool is_satisfied(const struct operation *wait)
{
    return (int32_t)(*word_of(wait) - wait->value) >= 0;
}

static void run_wait(CUcontext context, const struct operation *wait)
{
    for (uint64_t since = clock_now(); !context->has_failed && !is_satisfied(wait);) {
        pthread_mutex_unlock(&driver_mutex);
        pause_since(since, name_of(wait));
        pthread_mutex_lock(&driver_mutex);
    }
}

static void run_transfer(const struct operation *operation)
{
    char *to = reach(operation->to, operation->bytes);
    const char *from = operation->type == COPY ? reach(operation->from, operation->bytes) : NULL;

    pthread_mutex_unlock(&driver_mutex);
    if (from)
        memcpy(to, from, operation->bytes);
    else
        memset(to, (int)operation->value, operation->bytes);
    pthread_mutex_lock(&driver_mutex);
}

static void run(CUcontext context, const struct operation *operation)
{
    if (context->has_failed)
        return;
    if (operation->type == COPY || operation->type == FILL) {
        run_transfer(operation);
    } else if (operation->type == WRITE) {
        *word_of(operation) = operation->value;
    } else if (operation->type == WAIT) {
        run_wait(context, operation);
    } else if (operation->type == LAUNCH) {
        pthread_mutex_unlock(&driver_mutex);
        run_kernel(operation);
        pthread_mutex_lock(&driver_mutex);
    }
}

static void await_turn(CUcontext context, const struct operation *operation)
{
    struct call wait = {"cuStreamWaitEvent"};
    uint64_t now = clock_now();

    if (now < operation->due) {
        pthread_mutex_unlock(&driver_mutex);
        sleep_for(operation->due - now);
        pthread_mutex_lock(&driver_mutex);
    }
    while (!context->has_failed && !is_reached(operation->after))
        await_change(&wait, "another queue");
}

static void *run_queue(void *argument)
{
    struct queue *queue = argument;

    become_mock_thread("mock-queue", "a kernel");
    pthread_mutex_lock(&driver_mutex);
    for (;;) {
        while (!queue->first)
            pthread_cond_wait(&queue->news, &driver_mutex);
        struct operation *operation = queue->first;

        await_turn(queue->context, operation);
        run(queue->context, operation);
        for (; operation->node; operation->node = operation->node->next)
            run(queue->context, operation->node);
        if (operation->executable)
            release_executable(operation->executable);
        queue->first = operation->next;
        queue->done++;
        operations_queued--;
        free(operation);
        announce_change();
    }
    return NULL;
}

static CUresult await_room(struct call *call, const struct queue *queue)
{
    if (queue->queued - queue->done < DEPTH)
        return CUDA_SUCCESS;
    TRY(lock_for_step(call, queue->context, FULL_QUEUE));
    while (queue->queued - queue->done >= DEPTH)
        await_change(call, "room in a full queue");
    return check_context(queue->context);
}

CUresult append_operation(struct call *call, CUstream stream, const struct operation *operation)
{
    struct queue *queue = stream->queue;

    if (!queue->context) {
        queue->context = stream->object.context;
        pthread_cond_init(&queue->news, NULL);
        start_thread(run_queue, queue);
    }
    TRY(await_room(call, queue));
    struct operation *copy = copy_operation(operation);

    copy->due = clock_now() + DELAY;
    *(queue->first ? &queue->last->next : &queue->first) = copy;
    queue->last = copy;
    stream->last = (struct point){queue, ++queue->queued};
    operations_queued++;
    mock_counts.launches += copy->type == LAUNCH;
    for (const struct operation *node = copy->node; node; node = node->next)
        mock_counts.launches += node->type == LAUNCH;
    pthread_cond_signal(&queue->news);
    return CUDA_SUCCESS;
}

void await_point(struct call *call, struct point point, const char *what)
{
    while (!is_reached(point))
        await_change(call, what);
}

void drain(struct call *call, CUcontext context)
{
    struct point ends[QUEUES_MAX];

    for (size_t i = 0; i < QUEUES_MAX; i++)
        ends[i] = (struct point){&context->queues[i], context->queues[i].queued};
    for (size_t i = 0; i < QUEUES_MAX; i++)
        await_point(call, ends[i], "all queued work of the context");
}

bool has_queued_work(void)
{
    return operations_queued > 0;
}

static bool waits_for_host(const struct operation *operation)
{
    if (operation->type == WAIT)
        return has_trait("no_calls_behind_waits") && !is_satisfied(operation);
    return operation->type == LAUNCH && kernel_waits_for_host(operation);
}

static const char *first_that_waits_for_host(const struct queue *queue)
{
    for (const struct operation *queued = queue->first; queued; queued = queued->next) {
        if (waits_for_host(queued))
            return name_of(queued);
        for (const struct operation *node = queued->node; node; node = node->next)
            if (waits_for_host(node))
                return name_of(node);
    }
    return NULL;
}

const char *work_that_waits_for_host(void)
{
    const char *name = NULL;

    for (size_t device = 0; device < DEVICES; device++)
        for (size_t i = 0; i < QUEUES_MAX && !name && !primaries[device].has_failed; i++)
            name = first_that_waits_for_host(&primaries[device].queues[i]);
    return name;
}

void print_queues(void)
{
    for (size_t device = 0; device < DEVICES; device++) {
        for (size_t i = 0; i < QUEUES_MAX; i++) {
            const struct queue *queue = &primaries[device].queues[i];

            if (queue->first)
                fprintf(stderr, "  queue %zu of GPU %zu is at %s, with %" PRIu64 " behind it\n", i,
                        device, name_of(queue->first), queue->queued - queue->done - 1);
        }
    }
}
