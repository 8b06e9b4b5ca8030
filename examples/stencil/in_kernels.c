/* The form in which kernels send and receive, through qmp_device.h. They are in kernels.cu. */
#include "lattice.h"

#include <stdlib.h>

struct transfers {
    struct lattice *lattice;
    QMP_msghandle_t handle;
    struct face_transfer out, in;
    unsigned blocks; /* for the longest face */
};

/* The handle's buffers only give the lengths and the GPU, so one handle serves both fields. */
static void *open_transfers(struct lattice *lattice)
{
    struct transfers *transfers = checked(calloc(1, sizeof *transfers));
    QMP_device_part_t parts[2 * FACES];

    transfers->lattice = lattice;
    transfers->handle = declare_halo(lattice, lattice->fields[0]);
    QMP(QMP_bind(transfers->handle));
    QMP(QMP_get_device_parts(transfers->handle, parts, 2 * FACES));

    transfers->out.shape = transfers->in.shape = lattice->shape;
    for (int face = 0; face < FACES; face++) {
        uint64_t words = box_words(&lattice->shape, &lattice->faces[face]);
        unsigned blocks = (unsigned)((words + WORDS_PER_BLOCK - 1) / WORDS_PER_BLOCK);

        transfers->in.boxes[face] = lattice->ghosts[face];
        transfers->in.parts[face] = parts[face];
        transfers->out.boxes[face] = lattice->faces[face];
        transfers->out.parts[face] = parts[FACES + face];
        if (blocks > transfers->blocks)
            transfers->blocks = blocks;
    }
    return transfers;
}

/* The sends are queued first: behind a kernel that waits, they might never run. */
static void step_in_kernels(void *state)
{
    struct transfers *transfers = state;
    struct lattice *lattice = transfers->lattice;

    transfers->out.field = transfers->in.field = lattice->fields[lattice->current];
    launch_grid(lattice->send_faces, transfers->blocks, FACES, &transfers->out, lattice->stream);
    sweep_interior(lattice);
    launch_grid(lattice->receive_faces, transfers->blocks, FACES, &transfers->in, lattice->stream);
    sweep_boundary(lattice);
    transfers->out.round++;
    transfers->in.round++;
}

static void close_transfers(void *state)
{
    struct transfers *transfers = state;

    QMP_free_msghandle(transfers->handle);
    free(transfers);
}

const struct form in_kernels = {"in kernels", "kernels over host", open_transfers, step_in_kernels,
                                close_transfers};
