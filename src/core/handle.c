#include "core/handle.h"

struct slab handles = SLAB_OF(struct handle);

static struct handle *orphans;

struct handle *handle_create_empty(void)
{
    struct handle *handle = slab_take(&handles);

    if (likely(handle))
        *handle = (struct handle){.state = HANDLE_IDLE, .last_consumed = handle};
    return handle;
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
    request->comm->users++;
    handle->first = handle->last = message;
    handle->polls_first = message->exposure.transfer != NULL;
    return handle;
}

void handle_consume(struct handle *multiple, struct handle *part)
{
    for (struct message *message = part->first; message; message = message->next_part)
        message->completion = &multiple->completion;
    if (part->first) {
        *(multiple->last ? &multiple->last->next_part : &multiple->first) = part->first;
        multiple->last = part->last;
    }
    multiple->polls_first |= part->polls_first;
    multiple->last_consumed->consumed = part;
    multiple->last_consumed = part->last_consumed;
    part->first = part->last = NULL;
    part->state = HANDLE_CONSUMED;
}

static void destroy(struct handle *handle)
{
    for (struct message *message = handle->first, *next; message; message = next) {
        struct comm *comm = lane_channel(message->lane)->comm;

        next = message->next_part;
        message_destroy(message);
        comm_drop(comm);
    }
    for (struct handle *next; handle; handle = next) {
        next = handle->consumed;
        slab_give(&handles, handle);
    }
}

void handle_free(struct handle *handle)
{
    if (likely(!handle->completion.pending)) {
        destroy(handle);
        return;
    }
    handle->state = HANDLE_ORPHANED;
    handle->next_orphan = orphans;
    orphans = handle;
}

void handles_reap_orphans(void)
{
    for (struct handle **place = &orphans; *place;) {
        struct handle *orphan = *place;

        if (orphan->completion.pending) {
            place = &orphan->next_orphan;
        } else {
            *place = orphan->next_orphan;
            destroy(orphan);
        }
    }
}

void handles_close(void)
{
    for (uint32_t i = 0; i < slab_capacity(&handles); i++) {
        struct handle *handle = slab_find(&handles, i);

        if (handle && handle->state != HANDLE_CONSUMED)
            destroy(handle);
    }
    orphans = NULL;
}
