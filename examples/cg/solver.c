/*
 * Conjugate gradient in the pipelined form of Ghysels and Vanroose. It has one global sum in each
 * iteration, and the operator's next application does not depend on it, so the two overlap.
 */
#include "solver.h"

#include <math.h>

#if defined(QMP_RELEASE) && !defined(WITHOUT_EXTENSIONS)
#include <qmp_ext.h>
#endif

enum { ITERATIONS_MAX = 10000 };

struct sum {
    double values[2];
    bool alone;
    QMP_msghandle_t handle; /* NULL if the sum blocks */
};

#ifdef QMP_EXT_H_INCLUDED
const bool sums_overlap = true;
#define declare_sum QMP_declare_sum_double_array
#else
const bool sums_overlap = false;
#define declare_sum(values, count) NULL
#endif

static void sum_start(struct sum *sum)
{
    if (sum->handle)
        QMP_start(sum->handle);
}

static void sum_wait(struct sum *sum)
{
    if (sum->handle)
        QMP_wait(sum->handle);
    else if (!sum->alone)
        QMP_sum_double_array(sum->values, 2);
}

static double real_product(double complex a, double complex b)
{
    return creal(a) * creal(b) + cimag(a) * cimag(b);
}

/* The names are those of the literature: w = A r, q = A w, s = A p, and z = A s. */
struct vectors {
    struct field r, w, q, p, s, z;
};

/* One pass over the sites, which also takes this rank's part of the next sum. */
static void update(const struct block *block, const struct vectors *v, double complex *x,
                   double alpha, double beta, double products[2])
{
    double complex *r = v->r.values, *w = v->w.values;
    double complex *p = v->p.values, *s = v->s.values, *z = v->z.values;

    products[0] = products[1] = 0;
    for (size_t i = 0; i < block->sites; i++) {
        z[i] = v->q.values[i] + beta * z[i];
        s[i] = w[i] + beta * s[i];
        p[i] = r[i] + beta * p[i];
        x[i] += alpha * p[i];
        r[i] -= alpha * s[i];
        w[i] -= alpha * z[i];
        products[0] += real_product(r[i], r[i]);
        products[1] += real_product(r[i], w[i]);
    }
}

static int iterate(const struct block *block, const struct vectors *v, const struct field *x,
                   double tolerance, struct sum *sum)
{
    double alpha = 0, last_square = 0, goal = 0;
    int iteration = 0;

    fill_source(block, &v->r);
    apply_operator(block, &v->w, &v->r);
    update(block, v, x->values, 0, 0, sum->values);
    for (; iteration < ITERATIONS_MAX; iteration++) {
        sum_start(sum);
        apply_operator(block, &v->q, &v->w);
        sum_wait(sum);
        double square = sum->values[0], beta = iteration ? square / last_square : 0;

        goal = iteration ? goal : tolerance * tolerance * square;
        if (!(square > goal))
            break;
        alpha = square / (sum->values[1] - (iteration ? beta * square / alpha : 0));
        last_square = square;
        update(block, v, x->values, alpha, beta, sum->values);
    }
    return iteration;
}

static double true_residual(const struct block *block, const struct vectors *v,
                            const struct field *x, struct sum *sum)
{
    fill_source(block, &v->r);
    apply_operator(block, &v->q, x);
    sum->values[0] = sum->values[1] = 0;
    for (size_t i = 0; i < block->sites; i++) {
        double complex left = v->r.values[i] - v->q.values[i];

        sum->values[0] += real_product(left, left);
        sum->values[1] += real_product(v->r.values[i], v->r.values[i]);
    }
    sum_start(sum);
    sum_wait(sum);
    return sqrt(sum->values[0] / sum->values[1]);
}

struct outcome solve(const struct block *block, const struct field *x, double tolerance, bool alone)
{
    struct vectors v = {field_create(block, true),  field_create(block, true),
                        field_create(block, false), field_create(block, false),
                        field_create(block, false), field_create(block, false)};
    const struct field *const all[] = {&v.r, &v.w, &v.q, &v.p, &v.s, &v.z};
    struct sum sum = {.alone = alone};
    struct outcome outcome;

    if (!alone) {
        sum.handle = declare_sum(sum.values, 2);
        QMP_barrier();
    }
    double start = QMP_time();

    outcome.iterations = iterate(block, &v, x, tolerance, &sum);
    outcome.seconds = QMP_time() - start;
    outcome.residual = true_residual(block, &v, x, &sum);
    if (sum.handle)
        QMP_free_msghandle(sum.handle);
    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++)
        field_destroy(all[i]);
    return outcome;
}
