/* A node's part of the lattice, and the forms in which its halo can be exchanged. */
#pragma once

#include "stencil.h"

/* A step reads the current field and writes the other, which then becomes the current one. */
struct lattice {
    struct shape shape;
    struct box faces[FACES], ghosts[FACES]; /* a face lands in the neighbour's ghost of its index */
    bool skips_sweeps;                      /* so that a step is the exchange alone */
    CUstream stream;

    size_t field_bytes;
    QMP_mem_t *memories[2];
    CUdeviceptr fields[2];
    int current;
    CUfunction sweep_sites, copy_box, send_faces, receive_faces;
};

/* What `open` returns is given to the other two. The stream is empty at `open` and `close`. */
struct form {
    const char *name;
    const char *ratio_name; /* of its speed over that from the host, or NULL */
    void *(*open)(struct lattice *lattice);
    void (*step)(void *state);
    void (*close)(void *state);
};

extern const struct form from_host, on_stream, as_graph, in_kernels, by_hand;

/* ---- lattice.c ---- */

/* The caller has set the members up to `stream`. */
void lattice_open(struct lattice *lattice);
void lattice_close(struct lattice *lattice);

/* A multiple of the receives and then the sends, each in the order of the faces. */
QMP_msghandle_t declare_halo(const struct lattice *lattice, CUdeviceptr field);

/* The same for other buffers. It takes the msgmems. */
QMP_msghandle_t declare_halo_of(QMP_msgmem_t faces[FACES], QMP_msgmem_t ghosts[FACES]);

void launch_grid(CUfunction kernel, unsigned blocks, unsigned rows, void *parameter,
                 CUstream stream);

/* With a thread for each word. */
void launch_over(CUfunction kernel, uint64_t words, void *parameter, CUstream stream);

/* The interior needs no ghosts. The boundary ends the step. */
void sweep_interior(const struct lattice *lattice);
void sweep_boundary(struct lattice *lattice);

/* ---- verify.c: each makes a few steps, and returns whether all nodes have the right values ----
 */

bool verify_stencil(struct lattice *lattice, void (*step)(void *), void *state);

/* For a lattice that skips the sweeps, and whose faces and ghosts are single sites. */
bool verify_ghosts(struct lattice *lattice, void (*step)(void *), void *state);
