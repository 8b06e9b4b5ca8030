#include "proto/copy_queue.h"

#include "base/counters.h"
#include "proto/rndv.h"

#include <pthread.h>
#include <stdatomic.h>

/* Small enough that a waiting program still finds some to take. */
enum { BATCH_MAX = 4 };

struct copy_job {
    struct list in_running; /* or among the unused */
    struct list in_queue;
    struct request *request;
    const char *region;
    struct copy copy;
    atomic_bool is_done;
    struct vector vectors[RNDV_VECTORS_MAX];
};

static struct queue {
    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    struct list jobs;
    atomic_size_t length; /* relaxed: only a hint, which spares an idle thread the mutex */
} queues[WORKERS_MAX];

static bool advance(struct hook *hook);

static struct copy_job all[MAPPINGS_KEPT_MAX];
static struct list unused = LIST_EMPTY_AT(unused);
static struct hook running = HOOK_AT(running, advance);
static size_t queue_count, next_queue;
static void (*notify)(size_t queue);

bool copy_queue_is_offloading;

/* Again after a start of threads that has failed, which may have left jobs behind. */
void copy_queues_open(size_t count, void (*on_work)(size_t queue))
{
    notify = on_work;
    for (size_t i = 0; !queue_count && i < COUNT_OF(all); i++)
        list_append(&unused, &all[i].in_running);
    for (; queue_count < count; queue_count++) {
        pthread_mutex_init(&queues[queue_count].mutex, NULL);
        list_init(&queues[queue_count].jobs);
    }
}

static void keep_mapped(const struct copy_job *each, bool keep)
{
    const struct peer *peer = each->request->peer;

    if (peer->transport->keep_mapped)
        peer->transport->keep_mapped(peer->conn, each->region, keep);
}

bool copy_queue_submit(struct request *request, const struct copy *copy, const char *region,
                       size_t vector_count)
{
    if (list_is_empty(&unused))
        return false;
    struct copy_job *added = container_of(unused.next, struct copy_job, in_running);
    struct iter *theirs = request->is_send ? &added->copy.to : &added->copy.from;
    struct queue *queue = &queues[next_queue];

    request_set_state(request, REQUEST_MATCHED, RNDV_TRANSFERRING);
    list_remove(&added->in_running);
    hook_enqueue(&running, &added->in_running);
    added->request = request;
    added->region = region;
    added->copy = *copy;
    theirs->vector = memcpy(added->vectors, theirs->vector, vector_count * sizeof(struct vector));
    atomic_store_explicit(&added->is_done, false, memory_order_relaxed);
    keep_mapped(added, true);
    counter_add(COUNTER_DEFERRED_BYTES, copy->bytes);

    pthread_mutex_lock(&queue->mutex);
    list_append(&queue->jobs, &added->in_queue);
    atomic_fetch_add_explicit(&queue->length, 1, memory_order_relaxed);
    pthread_mutex_unlock(&queue->mutex);
    notify(next_queue);
    next_queue = (next_queue + 1) % queue_count;
    return true;
}

static size_t run_some(struct queue *queue, size_t most)
{
    struct copy_job *batch[BATCH_MAX];
    size_t count = 0;

    if (!atomic_load_explicit(&queue->length, memory_order_relaxed))
        return 0;
    pthread_mutex_lock(&queue->mutex);
    for (; count < most && !list_is_empty(&queue->jobs); count++) {
        batch[count] = container_of(queue->jobs.next, struct copy_job, in_queue);
        list_remove(&batch[count]->in_queue);
    }
    atomic_fetch_sub_explicit(&queue->length, count, memory_order_relaxed);
    pthread_mutex_unlock(&queue->mutex);
    for (size_t i = 0; i < count; i++) {
        struct copy *copy = &batch[i]->copy;

        iter_copy(&copy->to, &copy->from, copy->bytes, copy->style);
        /* Release: who sees the flag sees the data, and may use the job again. */
        atomic_store_explicit(&batch[i]->is_done, true, memory_order_release);
    }
    return count;
}

size_t copy_queue_run_batch(size_t queue)
{
    return run_some(&queues[queue], BATCH_MAX);
}

static bool advance(struct hook *hook)
{
    bool ended = false;

    for (size_t i = 0; !copy_queue_is_offloading && i < queue_count && !run_some(&queues[i], 1);
         i++)
        continue;
    list_for_each_safe(node, &hook->queue) {
        struct copy_job *each = container_of(node, struct copy_job, in_running);

        /* Acquire: pairs with the release in run_some. */
        if (!atomic_load_explicit(&each->is_done, memory_order_acquire))
            continue;
        keep_mapped(each, false);
        (each->request->is_send ? rndv_send_put_fin : rndv_send_fin)(each->request);
        list_remove(node);
        list_append(&unused, node);
        ended = true;
    }
    return ended;
}
