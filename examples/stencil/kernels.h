/*
 * The field is a 4-D block of sites with a layer of ghosts around it, axis 0 fastest, and each site
 * has several words. It is of integers, so that any two ways of computing it agree exactly.
 * The kernels and the host share this arithmetic.
 */
#pragma once

#include <qmp_ext.h>
#include <stdint.h>

#ifdef __CUDACC__
#define SHARED __host__ __device__ static inline
#else
#define SHARED static inline
#endif

enum { AXES = 4, FACES = 2 * AXES };

/* A block of threads sends or receives so many words, and pays for one atomic addition. */
enum { WORDS_PER_BLOCK = 1024 };

struct shape {
    int extents[AXES]; /* without the ghosts */
    int words;
};

/* The words of the sites from `low` on, counted with the words fastest. Ghosts are at -1 and the
 * extent. */
struct box {
    int low[AXES], extents[AXES];
};

struct sweep {
    struct shape shape;
    uint64_t from, to;
    int is_interior; /* or else the sites that need a ghost */
};

struct box_copy {
    struct shape shape;
    struct box box;
    uint64_t field, packed;
    int unpacks;
};

/* All faces of one way, for a kernel that has a row of blocks for each. */
struct face_transfer {
    struct shape shape;
    struct box boxes[FACES];
    QMP_device_part_t parts[FACES];
    uint64_t field;
    uint32_t round;
};

/* The words of a face from `first` up to `end`. */
struct share {
    uint64_t first, end;
};

SHARED uint64_t box_words(const struct shape *shape, const struct box *box)
{
    uint64_t words = (uint64_t)shape->words;

    for (int axis = 0; axis < AXES; axis++)
        words *= (uint64_t)box->extents[axis];
    return words;
}

SHARED struct box whole_box(const struct shape *shape)
{
    struct box box = {{0}, {0}};

    for (int axis = 0; axis < AXES; axis++)
        box.extents[axis] = shape->extents[axis];
    return box;
}

/* In words; for `axis` AXES, the length of the field. */
SHARED uint64_t stride_of(const struct shape *shape, int axis)
{
    uint64_t stride = (uint64_t)shape->words;

    for (int faster = 0; faster < axis; faster++)
        stride *= (uint64_t)shape->extents[faster] + 2;
    return stride;
}

/* Where the box's word with this number is in the field. */
SHARED uint64_t locate_word(const struct shape *shape, const struct box *box, uint64_t number,
                            int site[AXES])
{
    uint64_t place = number % (uint64_t)shape->words;

    number /= (uint64_t)shape->words;
    for (int axis = 0; axis < AXES; axis++) {
        site[axis] = box->low[axis] + (int)(number % (uint64_t)box->extents[axis]);
        number /= (uint64_t)box->extents[axis];
        place += (uint64_t)(site[axis] + 1) * stride_of(shape, axis);
    }
    return place;
}

/* Each neighbour has a weight of its own, so a face in the wrong place shows. */
SHARED uint64_t weight_of(int face)
{
    return 2 * (uint64_t)face + 3;
}

SHARED void sweep_word(const struct sweep *sweep, const uint64_t *from, uint64_t *to,
                       uint64_t number)
{
    struct box all = whole_box(&sweep->shape);
    int site[AXES], is_interior = 1;
    uint64_t place = locate_word(&sweep->shape, &all, number, site);

    for (int axis = 0; axis < AXES; axis++)
        is_interior &= site[axis] > 0 && site[axis] < all.extents[axis] - 1;
    if (is_interior != sweep->is_interior)
        return;
    uint64_t sum = from[place];

    for (int axis = 0; axis < AXES; axis++)
        sum += weight_of(2 * axis) * from[place + stride_of(&sweep->shape, axis)] +
               weight_of(2 * axis + 1) * from[place - stride_of(&sweep->shape, axis)];
    to[place] = sum;
}

SHARED void copy_word(const struct box_copy *copy, uint64_t *field, uint64_t *packed,
                      uint64_t number)
{
    int site[AXES];
    uint64_t place = locate_word(&copy->shape, &copy->box, number, site);

    if (copy->unpacks)
        field[place] = packed[number];
    else
        packed[number] = field[place];
}

/* It is empty for a block beyond the end of a short face. */
SHARED struct share share_of(const QMP_device_part_t *part, unsigned block)
{
    uint64_t words = part->bytes / sizeof(uint64_t), first = (uint64_t)block * WORDS_PER_BLOCK;
    struct share share = {first < words ? first : words,
                          first + WORDS_PER_BLOCK < words ? first + WORDS_PER_BLOCK : words};

    return share;
}

SHARED uint64_t place_in_field(const struct face_transfer *transfer, unsigned face, uint64_t number)
{
    int site[AXES];

    return locate_word(&transfer->shape, &transfer->boxes[face], number, site);
}
