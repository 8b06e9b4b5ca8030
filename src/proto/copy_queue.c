#include "proto/copy_queue.h"

#include "base/counters.h"
#include "proto/proto.h"

#include <pthread.h>
#include <stdatomic.h>

/* Small enough that a waiting program still finds some to take. */
enum { BUNDLE_MAX = 4 };

struct chore {
    struct list in_running; /* or among the unused */
    struct list in_queue;
    struct message *message;
    const char *region;
    struct copy copy;
    atomic_bool is_done;
    struct vector runs[ANNOUNCED_RUNS_MAX];
};

static struct queue {
    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    struct list chores;
    atomic_size_t length; /* relaxed: only a hint, which spares an idle worker the mutex */
} queues[WORKERS_MAX];

static struct chore all[MAPPINGS_KEPT_MAX];
static struct list unused = LIST_EMPTY_AT(unused);
static size_t queue_count, next_queue;
static void (*tell)(size_t queue);

struct chores chores = {.running = LIST_EMPTY_AT(chores.running)};

/* Again after a start of workers that has failed, which may have left chores behind. */
void chores_open(size_t count, void (*on_work)(size_t queue))
{
    tell = on_work;
    for (size_t i = 0; !queue_count && i < COUNT_OF(all); i++)
        list_append(&unused, &all[i].in_running);
    for (; queue_count < count; queue_count++) {
        pthread_mutex_init(&queues[queue_count].mutex, NULL);
        list_init(&queues[queue_count].chores);
    }
}

static void keep_mapped(const struct chore *chore, bool keep)
{
    const struct peer *peer = chore->message->peer;

    if (peer->transport->keep_mapped)
        peer->transport->keep_mapped(peer->conn, chore->region, keep);
}

bool chore_submit(struct message *message, const struct copy *copy, const char *region,
                  size_t run_count)
{
    if (list_is_empty(&unused))
        return false;
    struct chore *chore = container_of(unused.next, struct chore, in_running);
    struct iter *theirs = message->is_send ? &chore->copy.to : &chore->copy.from;
    struct queue *queue = &queues[next_queue];

    list_remove(&chore->in_running);
    list_append(&chores.running, &chore->in_running);
    chore->message = message;
    chore->region = region;
    chore->copy = *copy;
    theirs->vector = memcpy(chore->runs, theirs->vector, run_count * sizeof(struct vector));
    atomic_store_explicit(&chore->is_done, false, memory_order_relaxed);
    keep_mapped(chore, true);
    message->state = MESSAGE_TRANSFERRING;
    counter_add(COUNTER_DEFERRED_BYTES, copy->bytes);

    pthread_mutex_lock(&queue->mutex);
    list_append(&queue->chores, &chore->in_queue);
    atomic_fetch_add_explicit(&queue->length, 1, memory_order_relaxed);
    pthread_mutex_unlock(&queue->mutex);
    tell(next_queue);
    next_queue = (next_queue + 1) % queue_count;
    return true;
}

static size_t run_some(struct queue *queue, size_t most)
{
    struct chore *bundle[BUNDLE_MAX];
    size_t count = 0;

    if (!atomic_load_explicit(&queue->length, memory_order_relaxed))
        return 0;
    pthread_mutex_lock(&queue->mutex);
    for (; count < most && !list_is_empty(&queue->chores); count++) {
        bundle[count] = container_of(queue->chores.next, struct chore, in_queue);
        list_remove(&bundle[count]->in_queue);
    }
    atomic_fetch_sub_explicit(&queue->length, count, memory_order_relaxed);
    pthread_mutex_unlock(&queue->mutex);
    for (size_t i = 0; i < count; i++) {
        copy_run(&bundle[i]->copy);
        /* Release: who sees the flag sees the data, and may use the chore again. */
        atomic_store_explicit(&bundle[i]->is_done, true, memory_order_release);
    }
    return count;
}

size_t chores_run_bundle(size_t queue)
{
    return run_some(&queues[queue], BUNDLE_MAX);
}

bool chores_advance(void)
{
    bool ended = false;

    for (size_t i = 0; !chores.is_delegating && i < queue_count && !run_some(&queues[i], 1); i++)
        continue;
    list_for_each_safe(node, &chores.running) {
        struct chore *chore = container_of(node, struct chore, in_running);

        /* Acquire: pairs with the release in run_some. */
        if (!atomic_load_explicit(&chore->is_done, memory_order_acquire))
            continue;
        keep_mapped(chore, false);
        if (chore->message->is_send)
            send_on_copied(chore->message);
        else
            receive_on_fetched(chore->message);
        list_remove(node);
        list_append(&unused, node);
        ended = true;
    }
    return ended;
}
