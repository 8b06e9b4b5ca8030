#include "diag/check.h"

#include "accel/accel.h"
#include "base/heap.h"
#include "diag/checksum.h"
#include "diag/format.h"
#include "diag/observer.h"

enum { LEAKS_LISTED_MAX = 8 };

static struct list checked = LIST_EMPTY_AT(checked);

struct byte_range {
    uintptr_t start, end;
    const struct request *request;
};

/* Only counts them while `all` is NULL. */
struct ranges_in_use {
    struct byte_range *all;
    size_t count;
};

static bool has_room_for_data(const struct request *request)
{
    return !request->is_send && request->layout.bytes;
}

static struct byte_range hull_of(const struct request *request)
{
    const struct layout *layout = accel_declared_layout(request);
    struct extent extent = layout_extent(layout);

    return (struct byte_range){(uintptr_t)address_at(layout->base, extent.low),
                               (uintptr_t)address_at(layout->base, extent.high), request};
}

static void add_blocks(const struct request *request, struct ranges_in_use *ranges)
{
    const struct layout *layout = accel_declared_layout(request);
    struct iter iter = iter_begin(layout);
    size_t count = layout_block_count(layout), bytes;

    for (size_t i = 0; ranges->all && i < count; i++) {
        uintptr_t start = (uintptr_t)iter_next_block(&iter, &bytes);

        ranges->all[ranges->count + i] = (struct byte_range){start, start + bytes, request};
    }
    ranges->count += count;
}

/* The handle's receives, and the active ones that lie among them. */
static void gather(const struct handle *handle, struct ranges_in_use *ranges)
{
    struct byte_range hull = {UINTPTR_MAX, 0};

    for (const struct request *each = handle->first; each; each = each->next) {
        if (!has_room_for_data(each))
            continue;
        hull.start = min_size(hull.start, hull_of(each).start);
        hull.end = max_size(hull.end, hull_of(each).end);
        add_blocks(each, ranges);
    }
    if (!ranges->count)
        return;
    list_for_each(node, &checked)
        for (const struct request *each = container_of(node, struct handle, in_check)->first; each;
             each = each->next)
            if (has_room_for_data(each) && hull_of(each).start < hull.end &&
                hull.start < hull_of(each).end)
                add_blocks(each, ranges);
}

static int by_start(const void *left, const void *right)
{
    const struct byte_range *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

static void describe_overlap(const struct byte_range *first, const struct byte_range *second,
                             struct errmsg *err)
{
    errmsg_set(err, "QMP_CHECK has found that two active receives overlap at %p: the ",
               (void *)second->start);
    format_request(first->request, err);
    errmsg_append(err, ", and the ");
    format_request(second->request, err);
}

static bool receives_are_apart(const struct handle *handle, struct errmsg *err)
{
    struct ranges_in_use counted = {0};

    gather(handle, &counted);
    if (counted.count < 2)
        return true;
    struct ranges_in_use ranges = {heap_allocate(counted.count, sizeof *ranges.all)};
    size_t next = 1;

    if (!ranges.all) {
        log_warning("QMP_CHECK is out of memory, and has not looked for overlapping receives");
        return true;
    }
    gather(handle, &ranges);
    qsort(ranges.all, ranges.count, sizeof *ranges.all, by_start);
    while (next < ranges.count && ranges.all[next - 1].end <= ranges.all[next].start)
        next++;
    if (next < ranges.count)
        describe_overlap(&ranges.all[next - 1], &ranges.all[next], err);
    free(ranges.all);
    return next >= ranges.count;
}

/* The CPU must not read a buffer on a GPU. */
static uint32_t sum_if_sent_from_host(const struct request *request)
{
    return request->is_send && !request->upper
               ? checksum_of_layout(0, &request->layout, request->layout.bytes)
               : 0;
}

bool check_start(struct handle *handle, struct errmsg *err)
{
    if (!receives_are_apart(handle, err))
        return false;
    for (struct request *request = handle->first; request; request = request->next)
        notes_of(request)->sum_at_start = sum_if_sent_from_host(request);
    list_append(&checked, &handle->in_check);
    return true;
}

bool check_wait(struct handle *handle, struct errmsg *err)
{
    if (!handle->in_check.next)
        return true;
    check_forget(handle);
    for (const struct request *request = handle->first; request; request = request->next) {
        if (notes_of(request)->sum_at_start == sum_if_sent_from_host(request))
            continue;
        errmsg_set(err,
                   "QMP_CHECK has found a buffer changed between start and wait: that of the ");
        format_request(request, err);
        return false;
    }
    return true;
}

void check_forget(struct handle *handle)
{
    if (handle->in_check.next)
        list_remove(&handle->in_check);
    handle->in_check.next = NULL;
}

static void describe_leak(const struct handle *handle)
{
    struct errmsg text = {""};

    if (handle->first) {
        errmsg_append(&text, "%s",
                      handle->first->next ? "a multiple that begins with the " : "the ");
        format_request(handle->first, &text);
    } else {
        errmsg_append(&text, "%s", handle->sums ? "a declared sum" : "an empty multiple");
    }
    log_warning("  handle %p%s: %s", (const void *)handle,
                handle->state == HANDLE_ACTIVE ? ", still active" : "", text.text);
}

static const struct handle *leak_at(uint32_t index)
{
    const struct handle *handle = slab_find(&handles, index);

    return handle && handle->state <= HANDLE_ACTIVE ? handle : NULL;
}

void check_report_leaks(void)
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
