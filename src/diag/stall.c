#include "diag/format.h"
#include "diag/observer.h"
#include "handle/handle.h"
#include "progress/watchdog.h"

/* Thousands of ranks may report at once. */
enum { AWAITED_LINES_MAX = 32, OTHER_LINES_MAX = 8 };

struct lines {
    size_t left, left_out;
};

static bool take_line(struct lines *lines)
{
    if (lines->left)
        return lines->left--;
    lines->left_out++;
    return false;
}

static void end_lines(const struct lines *lines)
{
    if (lines->left_out)
        log_warning("  and %zu more", lines->left_out);
}

static void list_request(const struct request *request, const char *owner, struct lines *lines)
{
    struct errmsg text = {""};

    if ((request->state == REQUEST_IDLE && !request->upper) || !take_line(lines))
        return;
    format_request(request, &text);
    format_progress(request, &text);
    log_warning("  %s: %s", owner, text.text);
}

static void list_schedule(const struct schedule *schedule, const char *owner, struct lines *lines)
{
    for (const struct request *each = schedule->requests; each; each = each->next)
        list_request(each, owner, lines);
}

static void list_handle(const struct handle *handle, const char *role, struct lines *lines)
{
    char owner[96];
    size_t part = 0;

    if (handle->is_bound && (handle->awaits_partners || handle->is_for_kernels) && take_line(lines))
        log_warning("  %s handle %p: a partner has not called %s, or is outside QMP", role,
                    (const void *)handle,
                    handle->awaits_partners ? "QMP_bind" : "QMP_get_device_parts");
    for (const struct request *each = handle->first; each; each = each->next) {
        snprintf(owner, sizeof owner, "%s handle %p, part %zu", role, (const void *)handle, part++);
        list_request(each, owner, lines);
    }
    snprintf(owner, sizeof owner, "%s handle %p, a declared sum", role, (const void *)handle);
    for (const struct declared_sum *sum = handle->sums; sum; sum = sum->next)
        list_schedule(&sum->schedule, owner, lines);
}

/* A message that has come in another queue than its receive's is the usual cause. */
static void list_unexpected(struct match_queue *queue, struct lines *lines)
{
    const struct peer *peer = match_queue_owner(queue)->peer;
    struct errmsg text = {""};
    size_t count = 0;

    list_for_each(node, &queue->unexpected)
        count++;
    if (!count || !take_line(lines))
        return;
    uint8_t coll_op =
        container_of(queue->unexpected.next, struct unexpected, match.node)->frame->coll_op;

    format_match_queue(queue, &text);
    if (coll_op != COLL_OP_NONE)
        errmsg_append(&text, ", the first for %s", coll_op_name(coll_op));
    log_warning("  without a receive: %zu unexpected message%s from rank %d on %s, in %s", count,
                count == 1 ? "" : "s", peer->rank, peer->host, text.text);
}

static const struct handle *handle_with(const struct completion *completion)
{
    for (uint32_t i = 0; i < slab_capacity(&handles); i++) {
        const struct handle *handle = slab_find(&handles, i);

        if (handle && &handle->completion == completion)
            return handle;
    }
    return NULL;
}

static void list_awaited(const struct completion *awaited)
{
    const struct handle *handle = handle_with(awaited);
    const struct schedule *schedule = container_of(awaited, struct schedule, completion);
    struct lines lines = {AWAITED_LINES_MAX};

    log_warning("no progress for %.0f s while waiting %s%s",
                (double)watchdog.quiet / (double)SECOND, handle ? "for a handle" : "in ",
                handle ? "" : coll_op_name(schedule->coll_op));
    if (handle)
        list_handle(handle, "awaited", &lines);
    else
        list_schedule(schedule, "awaited", &lines);
    end_lines(&lines);
}

void stall_report(const struct completion *awaited)
{
    struct lines others = {OTHER_LINES_MAX}, unexpected = {OTHER_LINES_MAX};

    watchdog.owes_report = false;
    list_awaited(awaited);
    for (uint32_t i = 0; i < slab_capacity(&handles); i++) {
        const struct handle *handle = slab_find(&handles, i);

        if (handle && &handle->completion != awaited && handle->completion.pending)
            list_handle(handle, "another", &others);
    }
    end_lines(&others);
    list_for_each(each, &comms)
        list_for_each(node, &container_of(each, struct comm, in_job)->peers)
            for (size_t kind = 0; kind < MATCH_KINDS; kind++)
                list_unexpected(&container_of(node, struct comm_peer, in_comm)->queues[kind],
                                &unexpected);
    end_lines(&unexpected);
    watchdog_end_report();
}
