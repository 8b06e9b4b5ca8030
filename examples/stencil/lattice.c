/* The fields, the declaration of their halos, and the sweeps over them. */
#include "lattice.h"

#include <stdlib.h>

enum { THREADS_PER_BLOCK = 256 };

extern const unsigned long long stencil_image[];

void lattice_open(struct lattice *lattice)
{
    static CUmodule module;

    if (!module)
        CUDA(cuModuleLoadData(&module, stencil_image));
    CUDA(cuModuleGetFunction(&lattice->sweep_sites, module, "sweep_sites"));
    CUDA(cuModuleGetFunction(&lattice->copy_box, module, "copy_box"));
    CUDA(cuModuleGetFunction(&lattice->send_faces, module, "send_faces"));
    CUDA(cuModuleGetFunction(&lattice->receive_faces, module, "receive_faces"));
    lattice->field_bytes = sizeof(uint64_t) * stride_of(&lattice->shape, AXES);
    /* Memory from cuMemAlloc works too, but a bound handle copies it once more. */
    for (int i = 0; i < 2; i++) {
        lattice->memories[i] = checked(
            QMP_allocate_aligned_memory(lattice->field_bytes, QMP_ALIGN_DEFAULT, QMP_MEM_DEVICE));
        lattice->fields[i] = (uintptr_t)QMP_get_memory_pointer(lattice->memories[i]);
    }
}

void lattice_close(struct lattice *lattice)
{
    for (int i = 0; i < 2; i++)
        QMP_free_memory(lattice->memories[i]);
}

/* ---- Declarations ---- */

/* A row along axis 0 is a block, the rows along axis 1 are a stride, and the rest is an array of
 * those. */
static QMP_msgmem_t declare_box(const struct shape *shape, const struct box *box, CUdeviceptr field)
{
    int count = box->extents[2] * box->extents[3], site[AXES];
    uint64_t words_each = box_words(shape, box) / (uint64_t)count;
    void **bases = checked(calloc((size_t)count, sizeof *bases));
    size_t *blocks = checked(calloc((size_t)count, sizeof *blocks));
    int *rows = checked(calloc((size_t)count, sizeof *rows));
    ptrdiff_t *strides = checked(calloc((size_t)count, sizeof *strides));

    for (int i = 0; i < count; i++) {
        bases[i] = pointer_to(field + sizeof(uint64_t) *
                                          locate_word(shape, box, (uint64_t)i * words_each, site));
        blocks[i] = sizeof(uint64_t) * words_each / (size_t)box->extents[1];
        rows[i] = box->extents[1];
        strides[i] = (ptrdiff_t)(sizeof(uint64_t) * stride_of(shape, 1));
    }
    QMP_msgmem_t msgmem = QMP_declare_strided_array_msgmem(bases, blocks, rows, strides, count);

    free(bases);
    free(blocks);
    free(rows);
    free(strides);
    return msgmem;
}

/* Even faces travel forward. */
QMP_msghandle_t declare_halo_of(QMP_msgmem_t faces[FACES], QMP_msgmem_t ghosts[FACES])
{
    QMP_msghandle_t parts[2 * FACES];

    for (int face = 0; face < FACES; face++) {
        int direction = face % 2 ? -1 : +1;

        parts[face] = QMP_declare_receive_relative(ghosts[face], face / 2, -direction, 0);
        parts[FACES + face] = QMP_declare_send_relative(faces[face], face / 2, direction, 0);
        QMP_free_msgmem(faces[face]);
        QMP_free_msgmem(ghosts[face]);
    }
    return QMP_declare_multiple(parts, 2 * FACES);
}

QMP_msghandle_t declare_halo(const struct lattice *lattice, CUdeviceptr field)
{
    QMP_msgmem_t faces[FACES], ghosts[FACES];

    for (int face = 0; face < FACES; face++) {
        faces[face] = declare_box(&lattice->shape, &lattice->faces[face], field);
        ghosts[face] = declare_box(&lattice->shape, &lattice->ghosts[face], field);
    }
    return declare_halo_of(faces, ghosts);
}

/* ---- Launches ---- */

void launch_grid(CUfunction kernel, unsigned blocks, unsigned rows, void *parameter,
                 CUstream stream)
{
    CUDA(cuLaunchKernel(kernel, blocks, rows, 1, THREADS_PER_BLOCK, 1, 1, 0, stream, &parameter,
                        NULL));
}

void launch_over(CUfunction kernel, uint64_t words, void *parameter, CUstream stream)
{
    launch_grid(kernel, (unsigned)((words + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK), 1,
                parameter, stream);
}

static void sweep(const struct lattice *lattice, bool is_interior)
{
    struct sweep sweep = {lattice->shape, lattice->fields[lattice->current],
                          lattice->fields[!lattice->current], is_interior};
    struct box all = whole_box(&lattice->shape);

    if (!lattice->skips_sweeps)
        launch_over(lattice->sweep_sites, box_words(&lattice->shape, &all), &sweep,
                    lattice->stream);
}

void sweep_interior(const struct lattice *lattice)
{
    sweep(lattice, true);
}

void sweep_boundary(struct lattice *lattice)
{
    sweep(lattice, false);
    lattice->current = !lattice->current;
}
