/* The three forms that start and wait for a handle, while the interior is swept. */
#include "lattice.h"

#include <stdlib.h>

/* A handle names its buffers, so each field has one. */
struct halos {
    struct lattice *lattice;
    QMP_msghandle_t handles[2];
    CUgraphExec graphs[2];
};

static void *open_halos(struct lattice *lattice)
{
    struct halos *halos = checked(calloc(1, sizeof *halos));

    halos->lattice = lattice;
    for (int i = 0; i < 2; i++)
        halos->handles[i] = declare_halo(lattice, lattice->fields[i]);
    return halos;
}

static void close_halos(void *state)
{
    struct halos *halos = state;

    for (int i = 0; i < 2; i++)
        QMP_free_msghandle(halos->handles[i]);
    free(halos);
}

/* ---- From the host, as with a CUDA-aware MPI ---- */

static void step_from_host(void *state)
{
    const struct halos *halos = state;
    struct lattice *lattice = halos->lattice;
    QMP_msghandle_t halo = halos->handles[lattice->current];

    CUDA(cuStreamSynchronize(lattice->stream));
    QMP(QMP_start(halo));
    sweep_interior(lattice);
    QMP(QMP_wait(halo));
    sweep_boundary(lattice);
}

const struct form from_host = {"from the host", NULL, open_halos, step_from_host, close_halos};

/* ---- On the stream: the host only queues work ---- */

static void step_on_stream(void *state)
{
    const struct halos *halos = state;
    struct lattice *lattice = halos->lattice;
    QMP_msghandle_t halo = halos->handles[lattice->current];

    QMP(QMP_start_on_stream(halo, lattice->stream));
    sweep_interior(lattice);
    QMP(QMP_wait_on_stream(halo, lattice->stream));
    sweep_boundary(lattice);
}

const struct form on_stream = {"on the stream", "stream over host", open_halos, step_on_stream,
                               close_halos};

/* ---- As a graph: the same step is captured once, with a bound handle ---- */

/* The fields alternate, so each has a graph. The two captures leave the same field current. */
static void *open_graphs(struct lattice *lattice)
{
    struct halos *halos = open_halos(lattice);

    for (int i = 0; i < 2; i++)
        QMP(QMP_bind(halos->handles[i]));
    for (int i = 0; i < 2; i++) {
        CUgraphExec *executable = &halos->graphs[lattice->current];
        CUgraph graph;

        CUDA(cuStreamBeginCapture(lattice->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        step_on_stream(halos);
        CUDA(cuStreamEndCapture(lattice->stream, &graph));
        CUDA(cuGraphInstantiateWithFlags(executable, graph, 0));
        CUDA(cuGraphDestroy(graph));
    }
    return halos;
}

static void step_as_graph(void *state)
{
    const struct halos *halos = state;
    struct lattice *lattice = halos->lattice;

    CUDA(cuGraphLaunch(halos->graphs[lattice->current], lattice->stream));
    lattice->current = !lattice->current;
}

static void close_graphs(void *state)
{
    struct halos *halos = state;

    for (int i = 0; i < 2; i++)
        CUDA(cuGraphExecDestroy(halos->graphs[i]));
    close_halos(halos);
}

const struct form as_graph = {"as a graph", "graph over host", open_graphs, step_as_graph,
                              close_graphs};
