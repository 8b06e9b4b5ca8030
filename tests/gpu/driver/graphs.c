/* Graphs. A replay is one operation of its stream's queue, which runs the nodes as captured. */
#include "internal.h"

#include <stdlib.h>

struct CUgraphExec_st {
    struct object object;
    struct contents contents;
    struct point last_launch;
    unsigned holders; /* the handle, and each launch in flight */
};

CUgraph create_graph(CUcontext context)
{
    CUgraph graph = create_object(GRAPH, NULL, sizeof *graph);

    graph->contents.context_id = context->id;
    graph->is_being_captured = true;
    return graph;
}

struct operation *add_node(struct contents *contents, const struct operation *operation)
{
    struct operation *node = copy_operation(operation);

    *(contents->first ? &contents->last->next : &contents->first) = node;
    return contents->last = node;
}

static void clear(struct contents *contents)
{
    for (struct operation *node = contents->first, *next; node; node = next) {
        next = node->next;
        free(node);
    }
    release_references(contents->references);
    *contents = (struct contents){0};
}

void destroy_graph(CUgraph graph)
{
    graph->object.is_dead = true;
    clear(&graph->contents);
}

void release_executable(CUgraphExec executable)
{
    if (!--executable->holders)
        clear(&executable->contents);
}

static void check_not_reset(const struct call *call, const struct contents *contents)
{
    for (size_t i = 0; i < DEVICES; i++)
        if (primaries[i].is_active && primaries[i].id == contents->context_id)
            return;
    undefined("%s is given a graph whose context has been destroyed", call->name);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own
/* Since CUDA 12, cuGraphInstantiate is a macro for this. */
CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph graph, unsigned long long flags)
{
    ENTER(cuGraphInstantiateWithFlags);
    TRY(check_object(&call, graph, GRAPH));
    check_not_reset(&call, &graph->contents);
    if (flags & ~(unsigned long long)(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                                      CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY))
        return CUDA_ERROR_INVALID_VALUE;
    CUgraphExec executable = create_object(EXECUTABLE, NULL, sizeof *executable);

    executable->holders = 1;
    executable->contents.context_id = graph->contents.context_id;
    executable->contents.references = copy_references(graph->contents.references);
    for (const struct operation *node = graph->contents.first; node; node = node->next)
        add_node(&executable->contents, node);
    *result = executable;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    ENTER(cuGraphLaunch);
    TRY(check_object(&call, executable, EXECUTABLE));
    TRY(resolve_stream(&call, &stream));
    check_not_reset(&call, &executable->contents);
    if (stream->capture)
        return invalidate_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    executable->holders++;
    CUresult result =
        submit(&call, stream,
               &(struct operation){REPLAY, executable->last_launch, .executable = executable,
                                   .node = executable->contents.first});

    if (result)
        release_executable(executable);
    else
        executable->last_launch = stream->last;
    return result;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER(cuGraphDestroy);
    TRY(check_object(&call, graph, GRAPH));
    if (graph->is_being_captured)
        return CUDA_ERROR_ILLEGAL_STATE;
    destroy_graph(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    ENTER(cuGraphExecDestroy);
    TRY(check_object(&call, executable, EXECUTABLE));
    executable->object.is_dead = true;
    release_executable(executable);
    return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
