/*
 * MILC with HISQ quarks. Each gather has one handle for its receive and one for its send. Only the
 * solver restarts its gathers; five in six are allocated, declared, used once and freed.
 */
#include "pattern.h"

#include <stdlib.h>

enum { DSLASHES = 2, WORK = 4000 };

/*
 * By how much a gather is shorter than a whole face of matrices. The solver's holds three layers of
 * vectors of one parity. The others, of smearing and forces, hold matrices or one layer of vectors.
 */
static const size_t solver_divisor = 2, one_use_divisors[] = {1, 2, 6, 1, 2};

static void gather_declare(const struct run *run, struct shift *gather, const struct shift *face,
                           size_t divisor)
{
    *gather = *face;
    transfer_resize(&gather->in, face->in.buffer.bytes / divisor);
    transfer_resize(&gather->out, face->out.buffer.bytes / divisor);
    transfer_allocate(run, &gather->in);
    transfer_declare(&gather->in);
    transfer_allocate(run, &gather->out);
    transfer_declare(&gather->out);
}

static void gather_start(struct run *run, const struct shift *gather)
{
    calls.start(gather->in.handle);
    run_pack(run, &gather->out);
    calls.start(gather->out.handle);
}

static void gather_wait(struct run *run, const struct shift *gather)
{
    calls.wait(gather->in.handle);
    calls.wait(gather->out.handle);
    run_unpack(run, &gather->in);
}

static void gather_free(const struct shift *gather)
{
    transfer_undeclare(&gather->in);
    transfer_release(&gather->in);
    transfer_undeclare(&gather->out);
    transfer_release(&gather->out);
}

static void dslash(struct run *run)
{
    const struct shift *gathers = run->state;

    run->round++;
    for (size_t i = 0; i < run->shift_count; i++)
        gather_start(run, &gathers[i]);
    run_compute(run, WORK);
    for (size_t i = 0; i < run->shift_count; i++)
        gather_wait(run, &gathers[i]);
}

static void gather_each_face_once(struct run *run, size_t divisor)
{
    struct shift gather;

    run->round++;
    for (size_t i = 0; i < run->shift_count; i++) {
        gather_declare(run, &gather, &run->shifts[i], divisor);
        gather_start(run, &gather);
        run_compute(run, WORK);
        gather_wait(run, &gather);
        gather_free(&gather);
    }
}

static void set_up(struct run *run)
{
    struct shift *gathers = run->state = allocate(run->shift_count, sizeof *gathers);

    for (size_t i = 0; i < run->shift_count; i++)
        gather_declare(run, &gathers[i], &run->shifts[i], solver_divisor);
}

/* An iteration of the solver, which has 1.9 sums on average, and its share of the other gathers. */
static void step(struct run *run)
{
    for (int i = 0; i < DSLASHES; i++)
        dslash(run);
    run_sum(run);
    if (run->step % 10)
        run_sum(run);
    for (int i = 0; i < DSLASHES; i++)
        for (size_t kind = 0; kind < COUNT_OF(one_use_divisors); kind++)
            gather_each_face_once(run, one_use_divisors[kind]);
}

static void tear_down(struct run *run)
{
    struct shift *gathers = run->state;

    for (size_t i = 0; i < run->shift_count; i++)
        gather_free(&gathers[i]);
    free(gathers);
}

/* A site has an SU(3) matrix in double precision. */
const struct pattern milc_pattern = {{6, 6, 6, 6}, 144,  MEMORY_POOL, false,
                                     set_up,       step, tear_down};
