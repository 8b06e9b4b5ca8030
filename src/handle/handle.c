#include "handle/handle.h"

#include "accel/gpu_request.h"
#include "diag/check.h"

#include <qmp.h>

struct slab handles = SLAB_OF(struct handle);

/* Enough that the finished ones are found faster than new ones come. */
enum { LOOKS_PER_ORPHAN = 2, LOOKS_PER_REAPING = 64 };

static struct handle **orphan_cursor,
    *orphans; /* the cursor is a connection of that chain, or NULL */

struct handle *handle_create_empty(void)
{
    struct handle *handle = slab_take(&handles);

    if (likely(handle))
        *handle = (struct handle){.state = HANDLE_IDLE, .last_consumed = handle};
    return handle;
}

/* For a handle of just this message. */
static enum handle_course course_for(const struct message *message)
{
    const struct layout *layout = &message->layout;

    if (!express_can_send(message->peer, layout->bytes) || !layout_is_contiguous(layout) ||
        message->exposure.region || message->exposure.cache_use)
        return COURSE_GENERAL;
    if (message->is_send)
        return message->is_eager ? COURSE_EXPRESS_SEND : COURSE_GENERAL;
    return COURSE_EXPRESS_RECEIVE;
}

/* A message that uses the cache is taken to be registered, as it soon will be. */
static inline void note_traits(struct handle *handle, const struct message *message)
{
    bool uses_cache = message->exposure.cache_use;

    handle->uses_cache |= uses_cache;
    handle->polls_first |= message->exposure.transfer || uses_cache;
    handle->has_invitations |= message->invites || (uses_cache && !message->is_send);
}

struct handle *handle_create(const struct message_request *request, const struct layout *layout)
{
    struct handle *handle = handle_create_empty();

    if (unlikely(!handle))
        return NULL;
    struct message *message = message_create(request, layout, &handle->completion);

    if (unlikely(!message)) {
        slab_give(&handles, handle);
        return NULL;
    }
    if (request->kind != LANE_PLAIN && unlikely(!message->peer->is_neighbour))
        peer_note_neighbour(message->peer);
    request->comm->users++;
    handle->first = handle->last = message;
    note_traits(handle, message);
    handle->course = (uint8_t)course_for(message);
    return handle;
}

struct handle *handle_create_for_resident(const struct message_request *request,
                                          struct resident *resident)
{
    struct layout staging = resident_staging(resident);
    struct handle *handle = handle_create(request, &staging);

    if (!handle) {
        resident_destroy(resident);
        return NULL;
    }
    resident_attach(resident, handle->first);
    handle->has_residents = true;
    handle->course = COURSE_GENERAL;
    return handle;
}

struct handle *handle_create_for_task(struct task *task)
{
    struct handle *handle = handle_create_empty();

    if (!handle) {
        task_destroy(task);
        return NULL;
    }
    handle->tasks = task;
    task->completion = &handle->completion;
    for (const struct message *message = task->messages; message; message = message->next_part)
        handle->uses_cache |= message->exposure.cache_use;
    return handle;
}

static enum location locate_at(const struct message *message, void *base, struct layout *layout,
                               struct gpu_memory *memory, struct errmsg *err)
{
    *layout = *message_declared_layout(message);
    layout->base = base;
    return device_locate(layout, memory, err);
}

bool handle_move(struct handle *handle, void *const bases[], struct errmsg *err)
{
    void *const *base = bases;
    struct gpu_memory memory;
    struct layout layout;

    for (const struct message *message = handle->first; message; message = message->next_part)
        if (locate_at(message, *base++, &layout, &memory, err) == LOCATION_UNUSABLE)
            return false;
    handle->polls_first = handle->has_invitations = handle->has_residents = false;
    handle->uses_cache = false;
    for (struct message *message = handle->first; message; message = message->next_part) {
        struct resident *resident = NULL;

        if (locate_at(message, *bases++, &layout, &memory, err) == LOCATION_GPU) {
            if (!(resident = resident_create(&layout, &memory, err)))
                fatal(QMP_NOMEM_ERR, "a handle cannot be moved: %s", err->text);
            layout = resident_staging(resident);
        }
        message_move(message, &layout, resident);
        note_traits(handle, message);
        handle->has_residents |= resident != NULL;
    }
    if (handle->first && handle->course != COURSE_GENERAL)
        handle->course =
            (uint8_t)(handle->has_residents ? COURSE_GENERAL : course_for(handle->first));
    return true;
}

static void consume_tasks(struct handle *multiple, struct handle *part)
{
    struct task **end = &multiple->tasks;

    while (*end)
        end = &(*end)->next_part;
    *end = part->tasks;
    part->tasks = NULL;
    for (struct task *task = *end; task; task = task->next_part)
        task->completion = &multiple->completion;
}

void handle_consume(struct handle *multiple, struct handle *part)
{
    if (unlikely(part->tasks))
        consume_tasks(multiple, part);
    for (struct message *message = part->first; message; message = message->next_part)
        message->completion = &multiple->completion;
    if (part->first) {
        *(multiple->last ? &multiple->last->next_part : &multiple->first) = part->first;
        multiple->last = part->last;
    }
    multiple->polls_first |= part->polls_first;
    multiple->has_invitations |= part->has_invitations;
    multiple->has_residents |= part->has_residents;
    multiple->uses_cache |= part->uses_cache;
    multiple->last_consumed->consumed = part;
    multiple->last_consumed = part->last_consumed;
    part->first = part->last = NULL;
    part->state = HANDLE_CONSUMED;
}

void handle_describe_refusal(const struct handle *handle, struct errmsg *err)
{
    const struct message *receive = handle->completion.refused;

    errmsg_set(
        err, "a message of %zu bytes from rank %d on %s is longer than its receive of %zu bytes",
        receive->refused_bytes, receive->peer->rank, receive->peer->host, receive->layout.bytes);
}

void handle_report_unseen_refusal(const struct handle *handle)
{
    struct errmsg refusal;

    handle_describe_refusal(handle, &refusal);
    fatal(QMP_MEMSIZE_ERR, "%s, which nobody has waited for", refusal.text);
}

/* An orphan keeps its communicators, but no longer keeps them open. */
static void set_passive(const struct handle *handle, bool is_passive)
{
    for (const struct message *message = handle->first; message; message = message->next_part)
        comm_set_user_passive(lane_channel(message->lane)->comm, is_passive);
    for (const struct task *task = handle->tasks; task; task = task->next_part)
        comm_set_user_passive(task->comm, is_passive);
}

static void destroy(struct handle *handle)
{
    if (unlikely(handle->completion.refused))
        handle_report_unseen_refusal(handle);
    if (unlikely(handle->state == HANDLE_ORPHANED))
        set_passive(handle, false);
    for (struct message *message = handle->first, *next; message; message = next) {
        struct comm *comm = lane_channel(message->lane)->comm;

        next = message->next_part;
        message_destroy(message);
        comm_drop(comm);
    }
    for (struct task *task = handle->tasks, *next; task; task = next) {
        next = task->next_part;
        task_destroy(task);
    }
    for (struct handle *next; handle; handle = next) {
        next = handle->consumed;
        slab_give(&handles, handle);
    }
}

/* Goes on from where it has left off, until it has seen so many that are still running. */
static void reap_orphans(size_t looks)
{
    if (!orphan_cursor || !*orphan_cursor)
        orphan_cursor = &orphans;
    while (looks && *orphan_cursor) {
        struct handle *orphan = *orphan_cursor;

        if (orphan->completion.pending) {
            orphan_cursor = &orphan->next_orphan;
            looks--;
        } else {
            *orphan_cursor = orphan->next_orphan;
            destroy(orphan);
        }
    }
}

void handle_free(struct handle *handle)
{
    if (unlikely(handle->in_inspection.next))
        inspection_forget(handle);
    if (likely(!handle->completion.pending)) {
        destroy(handle);
        return;
    }
    reap_orphans(LOOKS_PER_ORPHAN);
    set_passive(handle, true);
    handle->state = HANDLE_ORPHANED;
    handle->next_orphan = orphans;
    orphans = handle;
}

void handles_reap_orphans(void)
{
    reap_orphans(LOOKS_PER_REAPING);
}

void handles_close(void)
{
    for (uint32_t i = 0; i < slab_capacity(&handles); i++) {
        struct handle *handle = slab_find(&handles, i);

        if (handle && handle->state != HANDLE_CONSUMED)
            destroy(handle);
    }
    orphans = NULL;
    orphan_cursor = NULL;
}
