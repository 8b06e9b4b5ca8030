#include "diag/stall.h"

#include "base/clock.h"
#include "diag/format.h"
#include "match/unexpected.h"

/* Thousands of ranks may report at once. */
enum { AWAITED_LINES_MAX = 32, OTHER_LINES_MAX = 8 };

struct budget {
    size_t left, left_out;
};

static bool take_line(struct budget *budget)
{
    if (budget->left)
        return budget->left--;
    budget->left_out++;
    return false;
}

static void close_budget(const struct budget *budget)
{
    if (budget->left_out)
        log_warning("  and %zu more", budget->left_out);
}

static void list_message(const struct message *message, const char *owner, struct budget *budget)
{
    struct errmsg text = {""};

    if (!message || (message->state == MESSAGE_IDLE && !message->resident) || !take_line(budget))
        return;
    describe_message(message, &text);
    describe_progress(message, &text);
    log_warning("  %s: %s", owner, text.text);
}

static void list_handle(const struct handle *handle, const char *role, struct budget *budget)
{
    char owner[96];
    size_t part = 0;

    for (const struct message *message = handle->first; message; message = message->next_part) {
        snprintf(owner, sizeof owner, "%s handle %p, part %zu", role, (const void *)handle, part++);
        list_message(message, owner, budget);
    }
    snprintf(owner, sizeof owner, "%s handle %p, a declared sum", role, (const void *)handle);
    for (const struct task *task = handle->tasks; task; task = task->next_part)
        for (const struct message *message = task->messages; message; message = message->next_part)
            list_message(message, owner, budget);
}

/* A message that has come on another lane than its receive's is the usual cause. */
static void list_arrivals(struct lane *lane, struct budget *budget)
{
    const struct peer *peer = lane_channel(lane)->peer;
    struct errmsg text = {""};
    size_t count = 0;

    list_for_each(node, &lane->arrivals)
        count++;
    if (!count || !take_line(budget))
        return;
    uint8_t tag = container_of(lane->arrivals.next, struct parked, ticket.node)->frame->tag;

    describe_lane(lane, &text);
    if (tag != TAG_PROGRAM)
        errmsg_append(&text, ", the first for %s", call_name(tag));
    log_warning("  without a receive: %zu message%s from rank %d on %s, on %s", count,
                count == 1 ? "" : "s", peer->rank, peer->host, text.text);
}

static void begin(const char *what)
{
    vigil.owes_report = false;
    log_warning("no progress for %.0f s while waiting %s", (double)vigil.quiet / (double)SECOND,
                what);
}

static void end(const struct handle *awaited)
{
    struct budget others = {OTHER_LINES_MAX}, arrivals = {OTHER_LINES_MAX};

    for (uint32_t i = 0; i < slab_capacity(&handles); i++) {
        const struct handle *handle = slab_find(&handles, i);

        if (handle && handle != awaited && handle->completion.pending)
            list_handle(handle, "another", &others);
    }
    close_budget(&others);
    list_for_each(each, &comms)
        list_for_each(node, &container_of(each, struct comm, in_job)->channels)
            for (size_t kind = 0; kind < LANE_KINDS; kind++)
                list_arrivals(&container_of(node, struct channel, in_comm)->lanes[kind], &arrivals);
    close_budget(&arrivals);
    vigil_end_report();
}

void stall_report_handle(const struct handle *awaited)
{
    struct budget budget = {AWAITED_LINES_MAX};

    begin("for a handle");
    list_handle(awaited, "awaited", &budget);
    close_budget(&budget);
    end(awaited);
}

void stall_report_collective(const struct message *send, const struct message *receive)
{
    const struct message *either = receive ? receive : send;
    struct budget budget = {AWAITED_LINES_MAX};
    struct errmsg what;

    errmsg_set(&what, "in %s", call_name(either->tag));
    begin(what.text);
    list_message(receive, "awaited", &budget);
    list_message(send, "awaited", &budget);
    end(NULL);
}
