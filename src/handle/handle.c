#include "handle/handle.h"

#include <qmp.h>

struct slab handles = SLAB_OF(struct handle);

/* Enough that the completed ones are found faster than new ones come. */
enum { CHECKS_PER_FREE = 2, CHECKS_PER_TICK = 64 };

enum { DECLARATIONS_OF_A_HALO = 16 };

static struct handle *freed, **next_to_check; /* the second is a link of that chain, or NULL */

struct handle *handle_create_empty(void)
{
    struct handle *handle = slab_take(&handles);

    if (unlikely(!handle))
        return NULL;
    /* Field by field, since compilers clear the whole with a slow string instruction. */
    handle->completion = (struct completion){0};
    handle->start = handle_start_first;
    handle->short_recv = handle->first = handle->last = NULL;
    handle->sums = NULL;
    handle->state = HANDLE_IDLE;
    handle->stream_use = STREAM_UNUSED;
    handle->status = QMP_SUCCESS;
    handle->flags = 0;
    handle->has_started = handle->is_bound = false;
    handle->awaits_partners = handle->is_for_kernels = false;
    handle->merged = NULL;
    handle->last_merged = handle;
    handle->ask_time = 0;
    handle->last_stream_op = NULL;
    handle->stream_op_count = 0;
    handle->in_check = (struct list){0};
    return handle;
}

/* A receive that uses the cache is taken to be registered, as it soon will be. */
void handle_update(struct handle *handle)
{
    handle->flags = 0;
    for (const struct request *each = handle->first; each; each = each->next) {
        bool may_send_cts = each->flags & REQUEST_CACHED && each->is_programs_recv;

        handle->flags |= each->flags;
        if (may_send_cts)
            handle->flags |= REQUEST_EARLY_CTS;
    }
    if (likely(!handle->awaits_partners))
        handle->start = handle_start_first;
    handle->short_recv = NULL;
}

/* Some programs declare each face anew and by rank. File I/O does so too, but with short messages.
 */
static bool is_for_halo(const struct request *request)
{
    return request->queue->id % MATCH_KINDS != MATCH_PLAIN ||
           (request->flags & REQUEST_RDMA &&
            ++request->peer->rdma_declarations >= DECLARATIONS_OF_A_HALO);
}

struct handle *handle_create(const struct request_params *params, const struct layout *layout)
{
    struct handle *handle = handle_create_empty();

    if (unlikely(!handle))
        return NULL;
    struct request *request = request_create(params, layout, &handle->completion);

    if (unlikely(!request)) {
        slab_give(&handles, handle);
        return NULL;
    }
    if (unlikely(!params->peer->is_promoted) && is_for_halo(request))
        peer_promote(params->peer);
    request_comm(request)->users++;
    handle->first = handle->last = request;
    handle_update(handle);
    return handle;
}

struct handle *handle_create_for_sum(struct declared_sum *sum)
{
    struct handle *handle = sum ? handle_create_empty() : NULL;

    if (!handle) {
        if (sum)
            declared_sum_destroy(sum);
        return NULL;
    }
    handle->sums = sum;
    sum->completion = &handle->completion;
    for (const struct request *each = sum->schedule.requests; each; each = each->next)
        handle->flags =
            (uint16_t)(handle->flags | (each->flags & (REQUEST_CACHED | REQUEST_PREPARES)));
    return handle;
}

static void merge_sums(struct handle *multiple, struct handle *part)
{
    struct declared_sum **end = &multiple->sums;

    while (*end)
        end = &(*end)->next;
    *end = part->sums;
    part->sums = NULL;
    for (struct declared_sum *sum = *end; sum; sum = sum->next)
        sum->completion = &multiple->completion;
}

void handle_merge(struct handle *multiple, struct handle *part)
{
    if (unlikely(part->sums))
        merge_sums(multiple, part);
    for (struct request *each = part->first; each; each = each->next)
        each->completion = &multiple->completion;
    if (part->first) {
        *(multiple->last ? &multiple->last->next : &multiple->first) = part->first;
        multiple->last = part->last;
    }
    multiple->flags |= part->flags;
    multiple->last_merged->merged = part;
    multiple->last_merged = part->last_merged;
    part->first = part->last = NULL;
    part->state = HANDLE_MERGED;
}

void handle_describe_truncation(const struct handle *handle, struct errmsg *err)
{
    const struct request *recv = handle->completion.truncated;

    if (handle->completion.truncated_coll_op != COLL_OP_NONE)
        errmsg_set(err,
                   "a receive that is not bound has met the QMP_bind of a send on rank %d on %s",
                   recv->peer->rank, recv->peer->host);
    else
        errmsg_set(
            err,
            "a message of %zu bytes from rank %d on %s is longer than its receive of %zu bytes",
            handle->completion.truncated_bytes, recv->peer->rank, recv->peer->host,
            recv->layout.bytes);
}

void handle_report_unseen_truncation(const struct handle *handle)
{
    struct errmsg err;

    handle_describe_truncation(handle, &err);
    fatal(QMP_MEMSIZE_ERR, "%s, which nobody has waited for", err.text);
}

/* One that was freed while active keeps its communicators, but no longer keeps them open. */
static void set_passive(const struct handle *handle, bool is_passive)
{
    for (const struct request *each = handle->first; each; each = each->next)
        comm_set_user_passive(request_comm(each), is_passive);
    for (const struct declared_sum *sum = handle->sums; sum; sum = sum->next)
        comm_set_user_passive(sum->schedule.comm, is_passive);
}

INLINED_WHEN_JOINED void handle_destroy(struct handle *handle)
{
    if (unlikely(handle->completion.truncated))
        handle_report_unseen_truncation(handle);
    if (unlikely(handle->state == HANDLE_FREED))
        set_passive(handle, false);
    for (struct request *request = handle->first, *next; request; request = next) {
        struct comm *comm = request_comm(request);

        next = request->next;
        request_destroy(request);
        comm_drop(comm);
    }
    for (struct declared_sum *sum = handle->sums, *next; sum; sum = next) {
        next = sum->next;
        declared_sum_destroy(sum);
    }
    for (struct handle *next; handle; handle = next) {
        next = handle->merged;
        slab_give(&handles, handle);
    }
}

/* Goes on from where it has left off, until it has seen so many that are still running. */
static void destroy_completed(size_t checks)
{
    if (!next_to_check || !*next_to_check)
        next_to_check = &freed;
    while (checks && *next_to_check) {
        struct handle *handle = *next_to_check;

        if (handle->completion.pending) {
            next_to_check = &handle->next_freed;
            checks--;
        } else {
            *next_to_check = handle->next_freed;
            handle_destroy(handle);
        }
    }
}

void handle_free(struct handle *handle)
{
    if (likely(!handle->completion.pending)) {
        handle_destroy(handle);
        return;
    }
    destroy_completed(CHECKS_PER_FREE);
    set_passive(handle, true);
    handle->state = HANDLE_FREED;
    handle->next_freed = freed;
    freed = handle;
}

void handles_tick(UNUSED uint64_t now)
{
    destroy_completed(CHECKS_PER_TICK);
}

void handles_close(void)
{
    for (uint32_t i = 0; i < slab_capacity(&handles); i++) {
        struct handle *handle = slab_find(&handles, i);

        if (handle && handle->state != HANDLE_MERGED)
            handle_destroy(handle);
    }
    freed = NULL;
    next_to_check = NULL;
}
