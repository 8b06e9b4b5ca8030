#include "base/clock.h"
#include "bind/mailbox.h"
#include "progress/watchdog.h"

static bool advance_all(struct hook *hook);

/* Polling is asked for by the counts in `devices`. */
static bool is_idle(void)
{
    return true;
}

static struct hook proxied = HOOK_AT(proxied, advance_all, is_idle);

static size_t count_of(const struct mailboxes *mailboxes)
{
    return mailboxes->binding->part_count;
}

void proxy_add(struct mailboxes *mailboxes)
{
    for (struct mailbox *each = mailboxes->all; each < mailboxes->all + count_of(mailboxes); each++)
        if (!each->request->is_send)
            each->farewell = bound_message_start(each->request, false, &each->last_round,
                                                 sizeof each->last_round, &mailboxes->completion);
    mailboxes->binding->users++;
    devices.unseen_waits += mailboxes->is_on_gpu;
    devices.proxies += mailboxes->needs_proxy;
    hook_enqueue(&proxied, &mailboxes->node);
}

/* ---- Moving the slots ---- */

static bool end_slots(struct mailbox *mailbox)
{
    uint32_t *words = mailbox->request->is_send ? mailbox->view.emptied : mailbox->view.filled;
    bool moved = false;

    for (size_t i = 0; i < 2; i++) {
        struct slot *slot = &mailbox->proxied[i];

        if (!slot->is_running || slot->handle->completion.pending)
            continue;
        slot->is_running = false;
        word_store(&words[i], slot->round + 1);
        moved = true;
    }
    return moved;
}

/* A receive that has been freed takes what still comes, so that its sender can finish. */
static bool is_due(const struct mailbox *mailbox, bool is_freed)
{
    uint32_t round = mailbox->next_round;

    if (mailbox->proxied[round % 2].is_running)
        return false;
    if (mailbox->request->is_send)
        return word_has_reached(&mailbox->view.filled[round % 2], round + 1);
    return is_freed || word_has_reached(&mailbox->view.emptied[round % 2], round - 1);
}

static bool move_slots(struct mailbox *mailbox, bool is_freed)
{
    bool moved = end_slots(mailbox);

    for (; !job.is_finalizing && is_due(mailbox, is_freed); moved = true) {
        struct slot *slot = &mailbox->proxied[mailbox->next_round % 2];

        slot->round = mailbox->next_round++;
        slot->is_running = true;
        handle_launch_queued(slot->handle);
        end_slots(mailbox);
    }
    return moved;
}

/* ---- Watching the program's threads ---- */

static void report_stall(const struct mailbox *mailbox, size_t number, uint64_t waited)
{
    const struct request *request = mailbox->request;

    log_warning("no progress for %.0f s: a %s waits in %s for round %u of part %zu, a message of "
                "%zu bytes that rank %d on %s has not %s",
                (double)waited / (double)SECOND, mailbox->device ? "kernel" : "thread",
                request->is_send ? "QMP_device_send_buffer" : "QMP_device_wait",
                mailbox->waiting_seen >> 1, number, mailbox->view.bytes, request->peer->rank,
                request->peer->host, request->is_send ? "made room for" : "made ready");
    watchdog_end_report();
}

/* Reports come at doubling intervals. */
static void watch(struct mailbox *mailbox, size_t number, uint64_t now)
{
    uint32_t waiting = word_load(&mailbox->view.status[QMP_DEVICE_WAITING_]);

    if (word_load(&mailbox->view.status[QMP_DEVICE_OVERRUN_]))
        fatal(QMP_MEMSIZE_ERR,
              "the calls of %s for one round of part %zu add up to more than its %zu bytes",
              mailbox->request->is_send ? "QMP_device_ready" : "QMP_device_release", number,
              mailbox->view.bytes);
    if (waiting != mailbox->waiting_seen) {
        mailbox->waiting_seen = waiting;
        mailbox->waiting_since = now;
        mailbox->report_after = (uint64_t)job.settings.stall_time * MICROSECOND;
    }
    if (!waiting)
        return;
    watchdog_check_peers(now);
    if (mailbox->report_after && now - mailbox->waiting_since >= mailbox->report_after) {
        mailbox->report_after = 2 * (now - mailbox->waiting_since);
        report_stall(mailbox, number, now - mailbox->waiting_since);
    }
}

/* ---- The end ---- */

/* For one that the program has freed: whether nothing more can touch its memory. */
static bool has_ended(struct mailbox *mailbox, struct completion *completion)
{
    const struct slot *slots = mailbox->proxied;

    if (mailbox->request->is_send && !mailbox->farewell && !slots[0].is_running &&
        !slots[1].is_running) {
        mailbox->last_round = mailbox->next_round;
        mailbox->farewell = bound_message_start(mailbox->request, true, &mailbox->last_round,
                                                sizeof mailbox->last_round, completion);
    }
    if (!mailbox->farewell || mailbox->farewell->state != REQUEST_IDLE)
        return false;
    /* What is still running then is a receive for a round that never comes. */
    for (size_t i = 0; i < 2; i++)
        if (slots[i].is_running && serial_before(slots[i].round, mailbox->last_round))
            return false;
    return true;
}

/* No kernel or thread uses them any more, and arrivals announce the rest. */
static void stop_polling(struct mailboxes *mailboxes)
{
    devices.unseen_waits -= mailboxes->is_on_gpu;
    devices.proxies -= mailboxes->needs_proxy;
    mailboxes->is_on_gpu = mailboxes->needs_proxy = false;
}

static void remove_and_destroy(struct mailboxes *mailboxes)
{
    struct binding *binding = mailboxes->binding;

    stop_polling(mailboxes);
    list_remove(&mailboxes->node);
    mailboxes_destroy(mailboxes);
    binding_drop(binding);
}

static bool advance(struct mailboxes *mailboxes, uint64_t now, bool is_watch_due)
{
    bool is_freed = mailboxes->binding->is_freed, is_over = is_freed, moved = false;

    for (size_t i = 0; i < count_of(mailboxes); i++) {
        struct mailbox *mailbox = &mailboxes->all[i];

        moved |= mailbox->proxied[0].handle && move_slots(mailbox, is_freed);
        if (is_watch_due || is_freed)
            watch(mailbox, i, now);
        if (is_freed)
            is_over &= has_ended(mailbox, &mailboxes->completion);
    }
    if (is_freed)
        stop_polling(mailboxes);
    if (is_over)
        remove_and_destroy(mailboxes);
    return moved || is_over;
}

static bool advance_all(struct hook *hook)
{
    static uint64_t next_watch;
    uint64_t now = clock_now();
    bool is_watch_due = now >= next_watch, moved = false;

    if (is_watch_due)
        next_watch = now + WATCHDOG_INTERVAL;
    list_for_each_safe(node, &hook->queue)
        moved |= advance(container_of(node, struct mailboxes, node), now, is_watch_due);
    return moved;
}

void proxy_close(void)
{
    list_for_each_safe(node, &proxied.queue)
        remove_and_destroy(container_of(node, struct mailboxes, node));
}
