/* The baseline: what a program has to do over a library that knows only host memory. */
#include "lattice.h"

#include <stdlib.h>

struct staging {
    struct lattice *lattice;
    CUstream side_stream;
    size_t starts[FACES + 1]; /* of the packed faces; the last is their length */
    CUdeviceptr packed;
    QMP_mem_t *memory;
    char *out, *in;
    QMP_msghandle_t handle;
};

static void *open_staging(struct lattice *lattice)
{
    struct staging *staging = checked(calloc(1, sizeof *staging));
    size_t *starts = staging->starts;
    QMP_msgmem_t faces[FACES], ghosts[FACES];

    for (int face = 0; face < FACES; face++)
        starts[face + 1] =
            starts[face] + sizeof(uint64_t) * box_words(&lattice->shape, &lattice->faces[face]);
    staging->lattice = lattice;
    staging->memory = checked(QMP_allocate_memory(2 * starts[FACES]));
    staging->out = QMP_get_memory_pointer(staging->memory);
    staging->in = staging->out + starts[FACES];
    CUDA(cuStreamCreate(&staging->side_stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuMemHostRegister(staging->out, 2 * starts[FACES], 0));
    CUDA(cuMemAlloc(&staging->packed, starts[FACES]));
    for (int face = 0; face < FACES; face++) {
        size_t bytes = starts[face + 1] - starts[face];

        faces[face] = QMP_declare_msgmem(staging->out + starts[face], bytes);
        ghosts[face] = QMP_declare_msgmem(staging->in + starts[face], bytes);
    }
    staging->handle = declare_halo_of(faces, ghosts);
    return staging;
}

static void copy_faces(const struct staging *staging, bool unpacks)
{
    const struct lattice *lattice = staging->lattice;

    for (int face = 0; face < FACES; face++) {
        struct box_copy copy = {
            lattice->shape, unpacks ? lattice->ghosts[face] : lattice->faces[face],
            lattice->fields[lattice->current], staging->packed + staging->starts[face], unpacks};

        launch_over(lattice->copy_box, box_words(&copy.shape, &copy.box), &copy,
                    staging->side_stream);
    }
}

static void step_by_hand(void *state)
{
    const struct staging *staging = state;
    size_t bytes = staging->starts[FACES];

    CUDA(cuStreamSynchronize(staging->lattice->stream));
    copy_faces(staging, false);
    CUDA(cuMemcpyAsync((uintptr_t)staging->out, staging->packed, bytes, staging->side_stream));
    sweep_interior(staging->lattice);
    CUDA(cuStreamSynchronize(staging->side_stream));
    QMP(QMP_start(staging->handle));
    QMP(QMP_wait(staging->handle));
    CUDA(cuMemcpyAsync(staging->packed, (uintptr_t)staging->in, bytes, staging->side_stream));
    copy_faces(staging, true);
    CUDA(cuStreamSynchronize(staging->side_stream));
    sweep_boundary(staging->lattice);
}

static void close_staging(void *state)
{
    struct staging *staging = state;

    QMP_free_msghandle(staging->handle);
    CUDA(cuMemFree(staging->packed));
    CUDA(cuMemHostUnregister(staging->out));
    CUDA(cuStreamDestroy(staging->side_stream));
    QMP_free_memory(staging->memory);
    free(staging);
}

const struct form by_hand = {"staged by hand", NULL, open_staging, step_by_hand, close_staging};
