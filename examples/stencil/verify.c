/* Checks of the results, against values that the host works out without any messages. */
#include "lattice.h"

#include <stdlib.h>

enum { CHECKED_STEPS = 2, CHECKS_MAX = 20000 };

static bool none_is_wrong(int wrong)
{
    QMP_sum_int(&wrong);
    return wrong == 0;
}

/* ---- The stencil: the value after a few steps follows from the first values alone ---- */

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
bool verify_stencil(struct lattice *lattice, void (*step)(void *), void *state)
{
    const struct shape *shape = &lattice->shape;
    uint64_t *field = checked(calloc(1, lattice->field_bytes)),
             words_per_site = (uint64_t)shape->words;
    struct box all = whole_box(shape);
    uint64_t words = box_words(shape, &all);
    int site[AXES], wrong = 0;

    for (uint64_t number = 0; number < words; number++) {
        uint64_t place = locate_word(shape, &all, number, site);

        field[place] = first_value(shape, site, number % words_per_site);
    }
    for (int i = 0; i < 2; i++)
        CUDA(cuMemcpyAsync(lattice->fields[i], (uintptr_t)field, lattice->field_bytes,
                           lattice->stream));
    for (int i = 0; i < CHECKED_STEPS; i++)
        step(state);
    CUDA(cuStreamSynchronize(lattice->stream));
    CUDA(cuMemcpy((uintptr_t)field, lattice->fields[lattice->current], lattice->field_bytes));
    for (uint64_t number = 0; number < words; number += words / CHECKS_MAX | 1) {
        uint64_t place = locate_word(shape, &all, number, site);

        wrong += field[place] != value_after(CHECKED_STEPS, shape, site, number % words_per_site);
    }
    free(field);
    return none_is_wrong(wrong);
}

/* ---- The exchange alone ---- */

/* No two words of a run are alike, so one that is stale or misplaced shows. */
static uint64_t face_word(uint64_t serial, int node, int face, int word)
{
    return serial << 48 | (uint64_t)node << 32 | (uint64_t)face << 28 | (uint64_t)word;
}

static int sender_of(int face)
{
    int coordinates[AXES], axis = face / 2, length = QMP_get_logical_dimensions()[axis];

    for (int i = 0; i < AXES; i++)
        coordinates[i] = QMP_get_logical_coordinates()[i];
    coordinates[axis] = (coordinates[axis] + length + (face % 2 ? +1 : -1)) % length;
    return QMP_get_node_number_from(coordinates);
}

static CUdeviceptr start_of(const struct lattice *lattice, int field, const struct box *box)
{
    int site[AXES];

    return lattice->fields[field] + sizeof(uint64_t) * locate_word(&lattice->shape, box, 0, site);
}

bool verify_ghosts(struct lattice *lattice, void (*step)(void *), void *state)
{
    static uint64_t serial;
    int words = lattice->shape.words, node = QMP_get_node_number(), wrong = 0;
    size_t bytes = sizeof(uint64_t) * (size_t)words;
    uint64_t *site = checked(malloc(bytes));

    for (int i = 0; i < CHECKED_STEPS; i++) {
        int field = lattice->current;

        serial++;
        for (int face = 0; face < FACES; face++) {
            for (int word = 0; word < words; word++)
                site[word] = face_word(serial, node, face, word);
            CUDA(cuMemcpyAsync(start_of(lattice, field, &lattice->faces[face]), (uintptr_t)site,
                               bytes, lattice->stream));
            CUDA(cuStreamSynchronize(lattice->stream));
        }
        step(state);
        CUDA(cuStreamSynchronize(lattice->stream));
        for (int face = 0; face < FACES; face++) {
            int sender = sender_of(face);

            CUDA(
                cuMemcpy((uintptr_t)site, start_of(lattice, field, &lattice->ghosts[face]), bytes));
            for (int word = 0; word < words; word++)
                wrong += site[word] != face_word(serial, sender, face, word);
        }
    }
    free(site);
    return none_is_wrong(wrong);
}
