/*
 * The Klein-Gordon operator of a charged scalar in a random U(1) field, on a periodic 4-D lattice:
 *
 *     (A f)(x) = (8 + m^2) f(x) - sum over axes of [ U(x) f(x + 1) + conj(U(x - 1)) f(x - 1) ]
 *
 * It is Hermitian and positive. Links and source are functions of a site's place in the whole
 * lattice, so the problem is the same however the lattice is divided.
 */
#pragma once

#include <complex.h>
#include <qmp.h>
#include <stdbool.h>

enum { AXES = 4, WAYS = 2 * AXES };

/* The block of the lattice that one rank holds. */
struct block {
    int lattice[AXES], extents[AXES], origin[AXES];
    double mass;
    size_t sites;
    size_t ghosts[WAYS]; /* where the neighbour's face starts in a field that has a halo */
    size_t sites_with_ghosts;
    size_t (*neighbours)[WAYS];
    double complex (*links)[WAYS];
    size_t *order; /* the interior first, then the sites that need a ghost */
    size_t interior;
};

struct field {
    double complex *values;
    QMP_mem_t *memory;
    QMP_msgmem_t messages[2 * WAYS];
    QMP_msghandle_t halo; /* NULL if no axis is divided, or the operator is never applied to it */
};

/* The part of this rank in the logical topology; or, `alone`, the whole lattice. */
struct block block_create(const int lattice[AXES], double mass, bool alone);
void block_destroy(const struct block *block);

size_t block_global_index(const struct block *block, size_t site);

/* Zeros. */
struct field field_create(const struct block *block, bool has_halo);
void field_destroy(const struct field *field);

void fill_source(const struct block *block, const struct field *source);

/* `in` has a halo. It travels while the interior is computed. */
void apply_operator(const struct block *block, const struct field *out, const struct field *in);
