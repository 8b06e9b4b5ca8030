/* Starting a handle, and waiting for it. */
#include "accel/gpu_request.h"
#include "base/clock.h"
#include "diag/stall.h"
#include "handle/handle.h"
#include "proto/rndv_rdma.h"

#include <qmp.h>

/* A receive that is merely a little late should not pay for a second copy. */
#define PLEA_DELAY (20 * MICROSECOND)

static void expose_all(const struct handle *handle)
{
    if (handle->first)
        expose_at_start(handle->first);
    for (const struct task *task = handle->tasks; task; task = task->next_part)
        expose_at_start(task->messages);
}

void handle_launch(struct handle *handle)
{
    handle->plea_time = 0;
    if (handle->uses_cache)
        expose_all(handle);
    for (struct message *message = handle->first; message; message = message->next_part)
        if (message->resident)
            resident_prepare(message);
    for (struct message *message = handle->first; message; message = message->next_part) {
        handle->completion.pending++;
        (message->resident ? resident_start : message_launch)(message);
    }
    for (struct task *task = handle->tasks; task; task = task->next_part)
        task_start(task);
    peers_flush();
}

static void take_numbers(struct message *first)
{
    for (struct message *message = first; message; message = message->next_part)
        message_take_number(message);
}

static NOINLINE void start_slowly(struct handle *handle)
{
    take_numbers(handle->first);
    for (struct task *task = handle->tasks; task; task = task->next_part) {
        task_log_call(task);
        take_numbers(task->messages);
    }
    handle_launch(handle);
}

static inline void start_part(struct handle *handle, struct message *message)
{
    handle->completion.pending++;
    message_start(message);
}

static void start_receives_at_once(struct handle *handle, bool is_valid)
{
    unsigned count = 0;

    for (struct message *message = handle->first; message; message = message->next_part) {
        if (message->is_send)
            continue;
        expose_anew(message, is_valid);
        start_part(handle, message);
        if (++count == 1)
            peers_flush();
    }
    peers_flush();
}

/* By the time that they are ready, the peer's first invitation has probably come. */
static void start_sends_at_once(struct handle *handle, bool is_valid)
{
    unsigned count = 0;

    for (struct message *message = handle->first; message; message = message->next_part)
        if (message->is_send)
            expose_anew(message, is_valid);
    progress_listen();
    for (struct message *message = handle->first; message; message = message->next_part) {
        if (!message->is_send)
            continue;
        start_part(handle, message);
        if (++count == 1)
            peers_flush();
    }
    peers_flush();
}

/*
 * A handle's first start has to look up its registrations and build its work requests. The first
 * invitation and the first put go ahead of most of that, so that the wire is busy meanwhile. An
 * adapter takes a lone request sooner than a chain.
 */
static NOINLINE int start_for_the_first_time(struct handle *handle)
{
    bool is_valid = regcache_validate();

    handle->has_run = true;
    start_receives_at_once(handle, is_valid);
    start_sends_at_once(handle, is_valid);
    return QMP_SUCCESS;
}

/* Receives start in order, like sends, but the two orders are independent. */
int handle_start_generally(struct handle *handle)
{
    handle->plea_time = 0;
    if (handle->uses_cache && !handle->has_run && !handle->tasks && !handle->has_residents)
        return start_for_the_first_time(handle);
    if (handle->polls_first)
        progress_listen();
    if (unlikely(handle->tasks || handle->has_residents)) {
        start_slowly(handle);
        return QMP_SUCCESS;
    }
    if (handle->uses_cache)
        expose_at_start(handle->first);
    /* Receives that have nothing to announce are posted while the sends are on their way. */
    bool sends_first = !handle->has_invitations;

    for (struct message *message = handle->first; message; message = message->next_part)
        if (message->is_send || !sends_first)
            start_part(handle, message);
    peers_flush();
    if (!sends_first)
        return QMP_SUCCESS;
    for (struct message *message = handle->first; message; message = message->next_part)
        if (!message->is_send)
            start_part(handle, message);
    peers_flush();
    return QMP_SUCCESS;
}

NOINLINE int handle_start_express_send(struct handle *handle)
{
    const struct message *send = handle->first;
    size_t bytes = send->layout.bytes;

    if (unlikely(
            !peer_allows(send->peer, bytes) || !list_is_empty(&send->lane->invites) ||
            !express_send(send->peer, send->lane, TAG_PROGRAM, layout_start(&send->layout), bytes)))
        return handle_start_generally(handle);
    job.unsettled++;
    return QMP_SUCCESS;
}

int handle_start_express_receive(struct handle *handle)
{
    struct message *receive = handle->first;

    if (unlikely(!list_is_empty(&receive->lane->arrivals)))
        return handle_start_generally(handle);
    handle->completion.pending++;
    receive_post_next(receive);
    return QMP_SUCCESS;
}

/* While a receive is open, the wait could not end anyway: its sender is probably just behind. */
void handle_plead(struct handle *handle)
{
    uint64_t now = clock_now();

    if (unlikely(vigil.owes_report) && handle->completion.pending)
        stall_report_handle(handle);
    if (!handle->plea_time) {
        handle->plea_time = now + PLEA_DELAY;
        handle->open_receive = handle->next_to_plead = handle->first;
    }
    if (now < handle->plea_time)
        return;
    handle->plea_time = now + PLEA_DELAY;
    for (; handle->open_receive; handle->open_receive = handle->open_receive->next_part)
        if (!handle->open_receive->is_send && handle->open_receive->state != MESSAGE_IDLE)
            return;
    while (handle->next_to_plead && send_plead(handle->next_to_plead))
        handle->next_to_plead = handle->next_to_plead->next_part;
    peers_flush();
}

void handle_wait_in_turns(struct handle *handle)
{
    for (unsigned turns = 1; handle->completion.pending; turns++) {
        if (unlikely(turns % TURNS_PER_PLEA == 0))
            handle_plead(handle);
        progress_turn();
        if (handle->course == COURSE_EXPRESS_RECEIVE)
            handle_listen(handle);
    }
}
