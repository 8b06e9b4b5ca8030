/* The tests on the faces of a 4-D lattice. A size of LATTICE takes them from the options' lattice.
 */
#pragma once

#include "report.h"

bool halos_fit(const struct options *options, struct errmsg *err);

/* Collectives. They return a row without a test's name, whose size is the largest face's. */
struct row measure_halo(const struct options *options, size_t face_bytes);
struct row measure_overlap(const struct options *options, size_t face_bytes);
struct row measure_declaring(const struct options *options, size_t face_bytes);
struct row measure_churn(const struct options *options, size_t face_bytes);
