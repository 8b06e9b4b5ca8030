/* The handles that the mock has given out. */
#include "internal.h"

static struct object *objects;

void *create_object(enum object_kind kind, CUcontext context, size_t bytes)
{
    struct object *object = allocate_zeroed(bytes);

    *object = (struct object){kind, false, context, objects};
    return objects = object;
}

CUresult check_object(const struct call *call, const void *handle, enum object_kind kind)
{
    static const char *const names[] = {
        [STREAM] = "a stream",          [EVENT] = "an event", [MODULE] = "a module",
        [FUNCTION] = "a function",      [GRAPH] = "a graph",  [EXECUTABLE] = "an executable graph",
        [USER_OBJECT] = "a user object"};
    struct object **place = &objects;

    while (*place && *place != handle)
        place = &(*place)->next;
    struct object *found = *place;

    if (!found || found->kind != kind)
        return kind >= GRAPH ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    if (found->is_dead)
        undefined("%s is given %s that has been destroyed", call->name, names[kind]);
    /* Moving it to the front keeps the dead ones out of the way. */
    *place = found->next;
    found->next = objects;
    objects = found;
    return CUDA_SUCCESS;
}

void kill_objects(CUcontext context)
{
    for (struct object *object = objects; object; object = object->next)
        object->is_dead |= object->context == context;
}
