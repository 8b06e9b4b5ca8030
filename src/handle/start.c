/*
 * Starting a handle, and waiting for it. Sends start in order and so do receives, but the two
 * orders are independent. Nothing may be polled between a request's taking its number and its
 * start.
 */
#include "handle/handle.h"
#include "handle/linger.h"
#include "progress/progress.h"
#include "progress/watchdog.h"
#include "proto/channel.h"
#include "proto/eager.h"
#include "proto/rndv.h"
#include "proto/rndv_buffer.h"
#include "proto/rndv_rdma.h"

#include <qmp.h>

/* A receive that is merely a little late should not pay for a second copy. */
#define BUFFER_REQ_DELAY (20 * MICROSECOND)

/* Nor should device memory for a way through the host, which costs ten times as much. */
#define BUFFER_REQ_DELAY_ON_GPU (10 * BUFFER_REQ_DELAY)

static inline void prepare(struct request *request)
{
    if (request->flags & REQUEST_PREPARES)
        request->proto->prepare(request);
}

static NOINLINE void prepare_all(const struct handle *handle)
{
    if (handle->flags & REQUEST_CACHED)
        rndv_reg_validate();
    for (struct request *each = handle->first; each; each = each->next)
        prepare(each);
    for (const struct declared_sum *sum = handle->sums; sum; sum = sum->next)
        for (struct request *each = sum->schedule.requests; each; each = each->next)
            prepare(each);
}

static ALWAYS_INLINE void start_next(struct request *request)
{
    request_take_seq(request);
    if (request->proto == &eager_proto)
        eager_start(request);
    else
        request_start(request);
}

static ALWAYS_INLINE void start_one_way(const struct handle *handle, bool is_send)
{
    for (struct request *each = handle->first; each; each = each->next)
        if (each->is_send == is_send)
            start_next(each);
}

/* A CTS goes ahead of all data. Receives without one are posted while the sends are on the way. */
static int start_all(struct handle *handle)
{
    bool sends_first = !(handle->flags & REQUEST_EARLY_CTS);

    handle->ask_time = 0;
    if (handle->flags & REQUEST_PREPARES)
        prepare_all(handle);
    start_one_way(handle, sends_first);
    if (sends_first)
        peers_flush();
    start_one_way(handle, !sends_first);
    peers_flush();
    return QMP_SUCCESS;
}

/* Whether the frame that its start will look for is here already. */
static inline bool has_partner(const struct request *request)
{
    const struct match_queue *queue = request->queue;

    return request->is_send ? seq_find(&queue->unexpected_cts, queue->next_send)
                            : seq_find(&queue->unexpected, queue->next_recv);
}

static int start_with_rdma(struct handle *handle)
{
    linger_begin();
    if (!handle->first || handle->first->next || !has_partner(handle->first))
        progress_drain();
    start_all(handle);
    linger_end();
    return QMP_SUCCESS;
}

static int start_short_send(struct handle *handle)
{
    return eager_send_short(handle->first) ? QMP_SUCCESS : start_all(handle);
}

static int start_short_recv(struct handle *handle)
{
    return eager_post_short(handle->first) ? QMP_SUCCESS : start_all(handle);
}

/*
 * The requests have to look up their registrations and build their work requests. The CTS frames go
 * ahead of most of that. Those of the peer arrive at about the time that the sends are ready, so a
 * send that expects a CTS and has none yet polls first.
 */
static int start_unregistered(struct handle *handle)
{
    handle->ask_time = 0;
    linger_begin();
    progress_drain();
    rndv_reg_validate();
    for (struct request *each = handle->first; each; each = each->next) {
        if (!each->is_send) {
            prepare(each);
            start_next(each);
        }
        if (each == handle->first)
            peers_flush();
    }
    peers_flush();
    for (struct request *each = handle->first; each; each = each->next)
        if (each->is_send)
            prepare(each);
    for (struct request *each = handle->first; each; each = each->next) {
        if (!each->is_send)
            continue;
        if (each->flags & REQUEST_LINGERS && !has_partner(each)) {
            peers_flush(); /* no packet may be open during a poll */
            progress_drain();
        }
        start_next(each);
    }
    peers_flush();
    linger_end();
    return QMP_SUCCESS;
}

void handle_launch(struct handle *handle)
{
    handle->ask_time = 0;
    if (handle->flags & REQUEST_PREPARES)
        prepare_all(handle);
    for (struct request *each = handle->first; each; each = each->next) {
        peer_promote(each->peer);
        request_start(each);
    }
    for (struct declared_sum *sum = handle->sums; sum; sum = sum->next)
        declared_sum_start(sum);
    peers_flush();
}

void handle_launch_queued(struct handle *handle)
{
    for (struct request *each = handle->first; each; each = each->next) {
        if (handle->is_bound)
            request_take_seq(each);
        if (handle->has_started && each->proto != &eager_proto)
            channel_make_persistent(each);
    }
    handle->has_started = true;
    handle_launch(handle);
}

static int start_with_sums(struct handle *handle)
{
    if (handle->flags & REQUEST_RDMA) {
        linger_begin();
        progress_drain();
    }
    for (struct request *each = handle->first; each; each = each->next)
        request_take_seq(each);
    for (struct declared_sum *sum = handle->sums; sum; sum = sum->next) {
        declared_sum_note_call(sum);
        for (struct request *each = sum->schedule.requests; each; each = each->next)
            request_take_seq(each);
    }
    handle_launch(handle);
    if (handle->flags & REQUEST_RDMA)
        linger_end();
    return QMP_SUCCESS;
}

typedef int start_function(struct handle *handle);

static ALWAYS_INLINE start_function *choose_start(struct handle *handle)
{
    if (handle->first && !handle->merged && eager_declare_short(handle->first)) {
        handle->short_recv = handle->first->is_send ? NULL : handle->first;
        return handle->short_recv ? start_short_recv : start_short_send;
    }
    if (handle->sums)
        return start_with_sums;
    return handle->flags & REQUEST_RDMA ? start_with_rdma : start_all;
}

static bool may_put(const struct request *request)
{
    return request->is_send && request->flags & REQUEST_RDMA;
}

/* Only a handle that repeats gains by what this sets up. */
static int start_second(struct handle *handle)
{
    size_t put_bytes = 0;

    for (const struct request *each = handle->first; each; each = each->next)
        if (may_put(each))
            put_bytes += each->layout.bytes;
    for (struct request *each = handle->first; each; each = each->next) {
        peer_promote(each->peer);
        if (each->proto != &eager_proto)
            channel_make_persistent(each);
        if (each->flags & REQUEST_RDMA)
            rndv_reg_plan_ahead(each);
        if (handle->first != handle->last)
            each->flags |= REQUEST_IN_MULTIPLE;
        if (!may_put(each))
            continue;
        if (put_bytes > peer_capabilities(each->peer)->bulk_bytes)
            each->flags |= REQUEST_BULK;
        put_bytes -= each->layout.bytes;
    }
    handle->start = choose_start(handle);
    return handle->start(handle);
}

int handle_start_first(struct handle *handle)
{
    /* One that is moved before each start never comes to its second. */
    for (const struct request *each = handle->first; handle->has_started && each; each = each->next)
        peer_promote(each->peer);
    handle->has_started = true;
    handle->start = start_second;
    if (handle->flags & REQUEST_CACHED && !handle->sums)
        return start_unregistered(handle);
    return choose_start(handle)(handle);
}

INLINED_WHEN_JOINED int handle_start(struct handle *handle)
{
    handle->state = HANDLE_ACTIVE;
    return handle->start(handle);
}

/* While a receive is open, the wait could not end anyway: its sender is probably just behind. */
void handle_watch(void *awaited)
{
    struct handle *handle = awaited;
    uint64_t now = clock_now();

    if (unlikely(watchdog.owes_report) && handle->completion.pending)
        observer.on_stall(&handle->completion);
    if (!handle->ask_time) {
        handle->ask_time =
            now + (handle->flags & REQUEST_ON_GPU ? BUFFER_REQ_DELAY_ON_GPU : BUFFER_REQ_DELAY);
        handle->open_recv = handle->next_to_ask = handle->first;
    }
    if (now < handle->ask_time)
        return;
    handle->ask_time = now + BUFFER_REQ_DELAY;
    for (; handle->open_recv; handle->open_recv = handle->open_recv->next)
        if (!handle->open_recv->is_send && handle->open_recv->state != REQUEST_IDLE)
            return;
    while (handle->next_to_ask && rndv_buffer_ask(handle->next_to_ask))
        handle->next_to_ask = handle->next_to_ask->next;
    peers_flush();
}

static ALWAYS_INLINE bool poll_handle(void *awaited)
{
    struct handle *handle = awaited;

    if (handle->short_recv)
        eager_poll_short(handle->short_recv);
    return !handle->completion.pending;
}

INLINED_WHEN_JOINED void handle_wait(struct handle *handle)
{
    progress_wait(handle, poll_handle, handle_watch, TURNS_PER_HANDLE_WATCH);
}
