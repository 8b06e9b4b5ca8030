/* User objects. Their destructors run late, on one shared thread. */
#include "internal.h"

#include <limits.h>
#include <stdlib.h>

#define DESTRUCTOR_DELAY (2 * MILLISECOND)

struct CUuserObject_st {
    struct object object;
    CUhostFn destroy;
    void *argument;
    uint64_t of_program, of_graphs; /* references */
    uint64_t due;
    CUuserObject next_unreferenced;
};

static CUuserObject unreferenced, *unreferenced_end = &unreferenced;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;

static void *run_destructors(void *unused)
{
    become_mock_thread("mock-destructor", "the destructor of a user object");
    for (;;) {
        pthread_mutex_lock(&driver_mutex);
        while (!unreferenced)
            pthread_cond_wait(&news, &driver_mutex);
        CUuserObject object = unreferenced;

        if (!(unreferenced = object->next_unreferenced))
            unreferenced_end = &unreferenced;
        pthread_mutex_unlock(&driver_mutex);
        uint64_t now = clock_now();

        if (now < object->due)
            sleep_for(object->due - now);
        object->destroy(object->argument);
    }
    return unused;
}

static void destroy_if_unreferenced(CUuserObject object)
{
    static bool has_thread;

    if (object->of_program || object->of_graphs)
        return;
    if (!has_thread)
        start_thread(run_destructors, NULL);
    has_thread = true;
    object->object.is_dead = true;
    object->due = clock_now() + DESTRUCTOR_DELAY;
    *unreferenced_end = object;
    unreferenced_end = &object->next_unreferenced;
    pthread_cond_signal(&news);
}

static struct reference *add_reference(struct reference *others, CUuserObject object,
                                       unsigned count)
{
    struct reference *reference = allocate_zeroed(sizeof *reference);

    *reference = (struct reference){object, count, others};
    object->of_graphs += count;
    return reference;
}

struct reference *copy_references(const struct reference *references)
{
    struct reference *copies = NULL;

    for (; references; references = references->next)
        copies = add_reference(copies, references->object, references->count);
    return copies;
}

void release_references(struct reference *references)
{
    for (struct reference *next; references; references = next) {
        next = references->next;
        references->object->of_graphs -= references->count;
        destroy_if_unreferenced(references->object);
        free(references);
    }
}

static CUresult check_count(unsigned count)
{
    return count && count <= INT_MAX ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static void take_from_program(const struct call *call, CUuserObject object, unsigned count)
{
    if (count > object->of_program)
        undefined("%s gives up references that its caller does not own", call->name);
    object->of_program -= count;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
CUresult cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy, unsigned count,
                            unsigned flags)
{
    ENTER(cuUserObjectCreate);
    TRY(check_count(count));
    if (!destroy || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        return CUDA_ERROR_INVALID_VALUE;
    *object = create_object(USER_OBJECT, NULL, sizeof **object);
    (*object)->destroy = destroy;
    (*object)->argument = argument;
    (*object)->of_program = count;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    ENTER(cuUserObjectRelease);
    TRY(check_object(&call, object, USER_OBJECT));
    TRY(check_count(count));
    take_from_program(&call, object, count);
    destroy_if_unreferenced(object);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    ENTER(cuGraphRetainUserObject);
    TRY(check_object(&call, graph, GRAPH));
    TRY(check_object(&call, object, USER_OBJECT));
    TRY(check_count(count));
    if (flags & ~(unsigned)CU_GRAPH_USER_OBJECT_MOVE)
        return CUDA_ERROR_INVALID_VALUE;
    if (flags)
        take_from_program(&call, object, count);
    graph->contents.references = add_reference(graph->contents.references, object, count);
    return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
