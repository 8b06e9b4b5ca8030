/* A 4-D stencil whose interior overlaps the halo exchange, in three ways. */
#include "stencil.h"

#include <stdlib.h>
#include <string.h>

enum { THREADS_PER_BLOCK = 256, CHECKED_STEPS = 2, CHECKS_MAX = 20000 };

extern const unsigned long long stencil_image[];

struct stencil {
    struct shape shape;
    size_t field_bytes;
    CUstream stream, side_stream;
    CUfunction sweep, copy_box;
    CUdeviceptr fields[2];
    QMP_msghandle_t halos[2];
    int current;

    /* For the baseline: all outgoing faces, and then all incoming ones. */
    size_t face_starts[FACES + 1];
    CUdeviceptr packed;
    char *on_host;
    QMP_msghandle_t host_halo;
};

/* Even faces travel forward. */
static struct box face_box(const struct shape *shape, int face, bool is_ghost)
{
    struct box box = whole_box(shape);
    int axis = face / 2, last = shape->extents[axis] - 1;

    box.low[axis] = face % 2 ? (is_ghost ? last + 1 : 0) : (is_ghost ? -1 : last);
    box.extents[axis] = 1;
    return box;
}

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

/* Takes the msgmems: those to send, and then those to receive. */
static QMP_msghandle_t declare_halo(QMP_msgmem_t msgmems[2 * FACES])
{
    QMP_msghandle_t parts[2 * FACES];

    for (int face = 0; face < FACES; face++) {
        int direction = face % 2 ? -1 : +1;

        parts[face] = QMP_declare_receive_relative(msgmems[FACES + face], face / 2, -direction, 0);
        parts[FACES + face] = QMP_declare_send_relative(msgmems[face], face / 2, direction, 0);
        QMP_free_msgmem(msgmems[face]);
        QMP_free_msgmem(msgmems[FACES + face]);
    }
    return QMP_declare_multiple(parts, 2 * FACES);
}

static void launch(CUfunction kernel, uint64_t threads, void *parameter, CUstream stream)
{
    unsigned blocks = (unsigned)((threads + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK);

    CUDA(
        cuLaunchKernel(kernel, blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0, stream, &parameter, NULL));
}

static void sweep(struct stencil *stencil, bool is_interior)
{
    struct sweep sweep = {stencil->shape, stencil->fields[stencil->current],
                          stencil->fields[!stencil->current], is_interior};
    struct box all = whole_box(&stencil->shape);

    launch(stencil->sweep, box_words(&stencil->shape, &all), &sweep, stencil->stream);
    stencil->current ^= !is_interior;
}

/* ---- The three ways ---- */

/* The host only queues work. */
static void step_on_stream(void *subject)
{
    struct stencil *stencil = subject;

    QMP_start_on_stream(stencil->halos[stencil->current], stencil->stream);
    sweep(stencil, true);
    QMP_wait_on_stream(stencil->halos[stencil->current], stencil->stream);
    sweep(stencil, false);
}

static void step_from_host(void *subject)
{
    struct stencil *stencil = subject;

    CUDA(cuStreamSynchronize(stencil->stream));
    QMP_start(stencil->halos[stencil->current]);
    sweep(stencil, true);
    QMP_wait(stencil->halos[stencil->current]);
    sweep(stencil, false);
}

static void copy_faces(const struct stencil *stencil, bool unpacks)
{
    for (int face = 0; face < FACES; face++) {
        struct box_copy copy = {stencil->shape, face_box(&stencil->shape, face, unpacks),
                                stencil->fields[stencil->current],
                                stencil->packed + stencil->face_starts[face], unpacks};

        launch(stencil->copy_box, box_words(&copy.shape, &copy.box), &copy, stencil->side_stream);
    }
}

/* What a program has to do over a library that knows only host memory. */
static void step_by_hand(void *subject)
{
    struct stencil *stencil = subject;
    size_t bytes = stencil->face_starts[FACES];

    CUDA(cuStreamSynchronize(stencil->stream));
    copy_faces(stencil, false);
    CUDA(cuMemcpyAsync((uintptr_t)stencil->on_host, stencil->packed, bytes, stencil->side_stream));
    sweep(stencil, true);
    CUDA(cuStreamSynchronize(stencil->side_stream));
    QMP_start(stencil->host_halo);
    QMP_wait(stencil->host_halo);
    CUDA(cuMemcpyAsync(stencil->packed, (uintptr_t)stencil->on_host + bytes, bytes,
                       stencil->side_stream));
    copy_faces(stencil, true);
    CUDA(cuStreamSynchronize(stencil->side_stream));
    sweep(stencil, false);
}

/* ---- Verification: the value after a few steps follows from the first values alone ---- */

static uint64_t first_value(const struct shape *shape, const int site[AXES], uint64_t word)
{
    for (int axis = 0; axis < AXES; axis++) {
        int length = shape->extents[axis] * QMP_get_logical_dimensions()[axis];
        int global = QMP_get_logical_coordinates()[axis] * shape->extents[axis] + site[axis];

        word = (word ^ word >> 29) * UINT64_C(0xbf58476d1ce4e5b9) +
               (uint64_t)((global + CHECKED_STEPS * length) % length) + 1;
    }
    return word;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as there are steps
static uint64_t value_after(int steps, const struct shape *shape, int site[AXES], uint64_t word)
{
    if (!steps)
        return first_value(shape, site, word);
    uint64_t sum = value_after(steps - 1, shape, site, word);

    for (int face = 0; face < FACES; face++) {
        site[face / 2] += face % 2 ? -1 : +1;
        sum += weight_of(face) * value_after(steps - 1, shape, site, word);
        site[face / 2] -= face % 2 ? -1 : +1;
    }
    return sum;
}

/* Every word of a small field, and an even sample of a large one. */
static bool verify(struct stencil *stencil, void (*step)(void *))
{
    const struct shape *shape = &stencil->shape;
    uint64_t *field = checked(calloc(1, stencil->field_bytes)),
             words_per_site = (uint64_t)shape->words;
    struct box all = whole_box(shape);
    uint64_t words = box_words(shape, &all);
    int site[AXES], wrong = 0;

    for (uint64_t number = 0; number < words; number++) {
        uint64_t place = locate_word(shape, &all, number, site);

        field[place] = first_value(shape, site, number % words_per_site);
    }
    for (int i = 0; i < 2; i++)
        CUDA(cuMemcpyAsync(stencil->fields[i], (uintptr_t)field, stencil->field_bytes,
                           stencil->stream));
    for (int i = 0; i < CHECKED_STEPS; i++)
        step(stencil);
    CUDA(cuStreamSynchronize(stencil->stream));
    CUDA(cuMemcpy((uintptr_t)field, stencil->fields[stencil->current], stencil->field_bytes));
    for (uint64_t number = 0; number < words; number += words / CHECKS_MAX | 1) {
        uint64_t place = locate_word(shape, &all, number, site);

        wrong += field[place] != value_after(CHECKED_STEPS, shape, site, number % words_per_site);
    }
    free(field);
    QMP_sum_int(&wrong);
    return wrong == 0;
}

/* ---- Set-up ---- */

static void declare_fields(struct stencil *stencil)
{
    QMP_msgmem_t msgmems[2 * FACES];

    for (int i = 0; i < 2; i++) {
        CUDA(cuMemAlloc(&stencil->fields[i], stencil->field_bytes));
        for (int part = 0; part < 2 * FACES; part++) {
            struct box box = face_box(&stencil->shape, part % FACES, part >= FACES);

            msgmems[part] = declare_box(&stencil->shape, &box, stencil->fields[i]);
        }
        stencil->halos[i] = declare_halo(msgmems);
    }
}

static QMP_mem_t *declare_baseline(struct stencil *stencil)
{
    size_t *starts = stencil->face_starts;
    QMP_msgmem_t msgmems[2 * FACES];

    for (int face = 0; face < FACES; face++) {
        struct box box = face_box(&stencil->shape, face, false);

        starts[face + 1] = starts[face] + sizeof(uint64_t) * box_words(&stencil->shape, &box);
    }
    QMP_mem_t *memory = checked(QMP_allocate_memory(2 * starts[FACES]));

    stencil->on_host = QMP_get_memory_pointer(memory);
    CUDA(cuMemHostRegister(stencil->on_host, 2 * starts[FACES], 0));
    CUDA(cuMemAlloc(&stencil->packed, starts[FACES]));
    for (int part = 0; part < 2 * FACES; part++)
        msgmems[part] = QMP_declare_msgmem(stencil->on_host + starts[part % FACES] +
                                               (part >= FACES ? starts[FACES] : 0),
                                           starts[part % FACES + 1] - starts[part % FACES]);
    stencil->host_halo = declare_halo(msgmems);
    return memory;
}

bool run_stencils(const struct shape *shape, int steps, CUstream stream)
{
    static const struct {
        const char *name;
        void (*step)(void *);
    } ways[] = {{"stencil, on the stream", step_on_stream},
                {"stencil, from the host", step_from_host},
                {"stencil, staged by hand", step_by_hand}};
    struct stencil stencil = {*shape, sizeof(uint64_t) * stride_of(shape, AXES), stream};
    bool is_right = true;
    CUmodule module;

    CUDA(cuStreamCreate(&stencil.side_stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuModuleLoadData(&module, stencil_image));
    CUDA(cuModuleGetFunction(&stencil.sweep, module, "sweep_sites"));
    CUDA(cuModuleGetFunction(&stencil.copy_box, module, "copy_box"));
    declare_fields(&stencil);
    QMP_mem_t *host_memory = declare_baseline(&stencil);

    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        bool is_verified = verify(&stencil, ways[i].step);

        print_row(ways[i].name, time_steps(ways[i].step, &stencil, steps, stream),
                  is_verified ? "us, verified" : "us, WRONG");
        is_right &= is_verified;
    }
    for (int i = 0; i < 2; i++) {
        QMP_free_msghandle(stencil.halos[i]);
        CUDA(cuMemFree(stencil.fields[i]));
    }
    QMP_free_msghandle(stencil.host_halo);
    CUDA(cuMemFree(stencil.packed));
    CUDA(cuMemHostUnregister(stencil.on_host));
    QMP_free_memory(host_memory);
    return is_right;
}
