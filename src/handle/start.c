/*
 * Starting a handle, and waiting for it. Sends start in order and so do receives, but the two
 * orders are independent. Nothing may be polled between a request's taking its number and its
 * start.
 */
#include "handle/handle.h"
#include "progress/progress.h"
#include "progress/watchdog.h"
#include "proto/eager.h"
#include "proto/rndv_buffer.h"
#include "proto/rndv_rdma.h"

#include <qmp.h>

/* A receive that is merely a little late should not pay for a second copy. */
#define BUFFER_REQ_DELAY (20 * MICROSECOND)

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

int handle_start_all(struct handle *handle)
{
    /* Receives that have no CTS to send are posted while the sends are on their way. */
    bool sends_first = !(handle->flags & REQUEST_EARLY_CTS);

    handle->ask_time = 0;
    if (handle->flags & REQUEST_RDMA)
        progress_poll();
    if (handle->flags & REQUEST_PREPARES)
        prepare_all(handle);
    for (struct request *each = handle->first; each; each = each->next)
        if (each->is_send || !sends_first)
            start_next(each);
    peers_flush();
    if (!sends_first)
        return QMP_SUCCESS;
    for (struct request *each = handle->first; each; each = each->next)
        if (!each->is_send)
            start_next(each);
    peers_flush();
    return QMP_SUCCESS;
}

static int start_short_send(struct handle *handle)
{
    return eager_send_short(handle->first) ? QMP_SUCCESS : handle_start_all(handle);
}

static int start_short_recv(struct handle *handle)
{
    return eager_post_short(handle->first) ? QMP_SUCCESS : handle_start_all(handle);
}

/* An adapter takes a lone work request sooner than a chain, so the first has its own doorbell. */
static void start_one_way(struct handle *handle, bool is_send)
{
    unsigned count = 0;

    for (struct request *each = handle->first; each; each = each->next) {
        if (each->is_send != is_send)
            continue;
        if (!is_send)
            prepare(each);
        start_next(each);
        if (++count == 1)
            peers_flush();
    }
    peers_flush();
}

/*
 * A first start has to look up its registrations and build its work requests. The first CTS goes
 * ahead of most of that, and by the time that the sends are ready the peer's has probably come.
 */
static int start_for_the_first_time(struct handle *handle)
{
    handle->has_started = true;
    handle->start = handle_start_all;
    handle->ask_time = 0;
    rndv_reg_validate();
    start_one_way(handle, false);
    for (struct request *each = handle->first; each; each = each->next)
        if (each->is_send)
            prepare(each);
    progress_poll();
    start_one_way(handle, true);
    return QMP_SUCCESS;
}

void handle_launch(struct handle *handle)
{
    handle->ask_time = 0;
    if (handle->flags & REQUEST_PREPARES)
        prepare_all(handle);
    for (struct request *each = handle->first; each; each = each->next)
        request_start(each);
    for (struct declared_sum *sum = handle->sums; sum; sum = sum->next)
        declared_sum_start(sum);
    peers_flush();
}

static int start_with_sums(struct handle *handle)
{
    if (handle->flags & REQUEST_RDMA)
        progress_poll();
    for (struct request *each = handle->first; each; each = each->next)
        request_take_seq(each);
    for (const struct declared_sum *sum = handle->sums; sum; sum = sum->next) {
        declared_sum_note_call(sum);
        for (struct request *each = sum->schedule.requests; each; each = each->next)
            request_take_seq(each);
    }
    handle_launch(handle);
    return QMP_SUCCESS;
}

INLINED_WHEN_JOINED void handle_choose_start(struct handle *handle)
{
    bool is_short = handle->first && !handle->merged && eager_declare_short(handle->first);

    handle->short_recv = is_short && !handle->first->is_send ? handle->first : NULL;
    if (is_short)
        handle->start = handle->short_recv ? start_short_recv : start_short_send;
    else if (handle->sums)
        handle->start = start_with_sums;
    else
        handle->start = handle->flags & REQUEST_CACHED && !handle->has_started
                            ? start_for_the_first_time
                            : handle_start_all;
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
        handle->ask_time = now + BUFFER_REQ_DELAY;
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
