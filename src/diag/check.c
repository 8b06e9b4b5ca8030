#include "diag/check.h"

#include "base/heap.h"
#include "diag/checksum.h"
#include "diag/format.h"

enum { LEAKS_LISTED_MAX = 8 };

static struct list inspected = LIST_EMPTY_AT(inspected);

struct piece {
    uintptr_t start, end;
    const struct message *message;
};

/* Only counts them while `all` is NULL. */
struct pieces_in_use {
    struct piece *all;
    size_t count;
};

static bool has_room_for_data(const struct message *message)
{
    return !message->is_send && message->layout.bytes;
}

static struct piece hull_of(const struct message *message)
{
    const struct layout *layout = message_declared_layout(message);
    struct extent extent = layout_extent(layout);

    return (struct piece){(uintptr_t)address_at(layout->base, extent.low),
                          (uintptr_t)address_at(layout->base, extent.high), message};
}

static void add_blocks(const struct message *message, struct pieces_in_use *pieces)
{
    const struct layout *layout = message_declared_layout(message);
    struct iter cursor = iter_begin(layout);
    size_t count = layout_block_count(layout), bytes;

    for (size_t i = 0; pieces->all && i < count; i++) {
        uintptr_t start = (uintptr_t)iter_next_block(&cursor, &bytes);

        pieces->all[pieces->count + i] = (struct piece){start, start + bytes, message};
    }
    pieces->count += count;
}

/* The handle's receives, and the active ones that lie among them. */
static void gather(const struct handle *handle, struct pieces_in_use *pieces)
{
    struct piece hull = {UINTPTR_MAX, 0};

    for (const struct message *each = handle->first; each; each = each->next_part) {
        if (!has_room_for_data(each))
            continue;
        hull.start = min_size(hull.start, hull_of(each).start);
        hull.end = max_size(hull.end, hull_of(each).end);
        add_blocks(each, pieces);
    }
    if (!pieces->count)
        return;
    list_for_each(node, &inspected)
        for (const struct message *each = container_of(node, struct handle, in_inspection)->first;
             each; each = each->next_part)
            if (has_room_for_data(each) && hull_of(each).start < hull.end &&
                hull.start < hull_of(each).end)
                add_blocks(each, pieces);
}

static int by_start(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

static void describe_overlap(const struct piece *first, const struct piece *second,
                             struct errmsg *err)
{
    errmsg_set(err, "QMP_CHECK has found that two active receives overlap at %p: the ",
               (void *)second->start);
    describe_message(first->message, err);
    errmsg_append(err, ", and the ");
    describe_message(second->message, err);
}

static bool receives_are_apart(const struct handle *handle, struct errmsg *err)
{
    struct pieces_in_use counted = {0};

    gather(handle, &counted);
    if (counted.count < 2)
        return true;
    struct pieces_in_use pieces = {heap_allocate(counted.count, sizeof *pieces.all)};
    size_t next = 1;

    if (!pieces.all) {
        log_warning("QMP_CHECK is out of memory, and has not looked for overlapping receives");
        return true;
    }
    gather(handle, &pieces);
    qsort(pieces.all, pieces.count, sizeof *pieces.all, by_start);
    while (next < pieces.count && pieces.all[next - 1].end <= pieces.all[next].start)
        next++;
    if (next < pieces.count)
        describe_overlap(&pieces.all[next - 1], &pieces.all[next], err);
    free(pieces.all);
    return next >= pieces.count;
}

/* The CPU must not read a buffer on a GPU. */
static uint32_t sum_if_sent_from_host(const struct message *message)
{
    return message->is_send && !message->resident
               ? checksum_of_layout(0, &message->layout, message->layout.bytes)
               : 0;
}

bool inspection_begin(struct handle *handle, struct errmsg *err)
{
    if (!receives_are_apart(handle, err))
        return false;
    for (struct message *message = handle->first; message; message = message->next_part)
        message->sum_at_start = sum_if_sent_from_host(message);
    list_append(&inspected, &handle->in_inspection);
    return true;
}

bool inspection_end(struct handle *handle, struct errmsg *err)
{
    if (!handle->in_inspection.next)
        return true;
    inspection_forget(handle);
    for (const struct message *message = handle->first; message; message = message->next_part) {
        if (message->sum_at_start == sum_if_sent_from_host(message))
            continue;
        errmsg_set(err,
                   "QMP_CHECK has found a buffer changed between start and wait: that of the ");
        describe_message(message, err);
        return false;
    }
    return true;
}

void inspection_forget(struct handle *handle)
{
    if (handle->in_inspection.next)
        list_remove(&handle->in_inspection);
    handle->in_inspection.next = NULL;
}

static void describe_leak(const struct handle *handle)
{
    struct errmsg text = {""};

    if (handle->first) {
        errmsg_append(&text, "%s",
                      handle->first->next_part ? "a multiple that begins with the " : "the ");
        describe_message(handle->first, &text);
    } else {
        errmsg_append(&text, "%s", handle->tasks ? "a declared sum" : "an empty multiple");
    }
    log_warning("  handle %p%s: %s", (const void *)handle,
                handle->state == HANDLE_ACTIVE ? ", still active" : "", text.text);
}

static const struct handle *leak_at(uint32_t index)
{
    const struct handle *handle = slab_find(&handles, index);

    return handle && handle->state <= HANDLE_ACTIVE ? handle : NULL;
}

void inspection_report_leaks(void)
{
    size_t count = 0, listed = 0;

    for (uint32_t i = 0; i < slab_capacity(&handles); i++)
        count += leak_at(i) != NULL;
    if (count)
        log_warning("QMP_CHECK has found %zu handle%s not freed before QMP_finalize_msg_passing",
                    count, count == 1 ? "" : "s");
    for (uint32_t i = 0; i < slab_capacity(&handles); i++)
        if (leak_at(i) && listed++ < LEAKS_LISTED_MAX)
            describe_leak(leak_at(i));
}
