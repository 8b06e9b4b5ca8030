/*
 * Chroma's solver with the C++ Dslash. Four multiples are declared once: the receives and the sends
 * of each way. Both receives start first, and each send has a phase of computation to itself.
 */
#include "pattern.h"

#include <stdlib.h>

/* An iteration applies the even-odd operator and its adjoint, and each has two Dslashes. */
enum { WAYS = 2, DSLASHES = 4, SUMS = 2, WORK_PER_SITE = 12 };

struct multiples {
    void *receives[WAYS], *sends[WAYS];
};

static void set_up(struct run *run)
{
    struct multiples *multiples = run->state = allocate(1, sizeof *multiples);

    for (size_t i = 0; i < run->shift_count; i++)
        transfer_allocate(run, &run->shifts[i].in);
    for (size_t i = 0; i < run->shift_count; i++)
        transfer_allocate(run, &run->shifts[i].out);
    for (size_t way = 0; way < WAYS; way++) {
        void *receives[PARTS_MAX], *sends[PARTS_MAX];
        size_t count = 0;

        for (size_t i = way; i < run->shift_count; i += WAYS, count++) {
            receives[count] = transfer_declare(&run->shifts[i].in);
            sends[count] = transfer_declare(&run->shifts[i].out);
        }
        multiples->sends[way] = calls.declare_multiple(sends, count);
        multiples->receives[way] = calls.declare_multiple(receives, count);
    }
}

static void pack(struct run *run, size_t way)
{
    for (size_t i = way; i < run->shift_count; i += WAYS)
        run_pack(run, &run->shifts[i].out);
}

static void unpack(struct run *run, size_t way)
{
    for (size_t i = way; i < run->shift_count; i += WAYS)
        run_unpack(run, &run->shifts[i].in);
}

static void compute_and_wait(struct run *run, size_t way)
{
    const struct multiples *multiples = run->state;

    run_compute(run, WORK_PER_SITE * run->volume);
    calls.wait(multiples->sends[way]);
    calls.wait(multiples->receives[way]);
}

static void dslash(struct run *run)
{
    const struct multiples *multiples = run->state;

    run->round++;
    calls.start(multiples->receives[0]);
    calls.start(multiples->receives[1]);
    pack(run, 0);
    calls.start(multiples->sends[0]);
    pack(run, 1);
    compute_and_wait(run, 0);
    calls.start(multiples->sends[1]);
    unpack(run, 0);
    compute_and_wait(run, 1);
    unpack(run, 1);
}

static void step(struct run *run)
{
    for (int i = 0; i < DSLASHES; i++)
        dslash(run);
    for (int i = 0; i < SUMS; i++)
        run_sum(run);
}

static void tear_down(struct run *run)
{
    struct multiples *multiples = run->state;

    for (size_t way = 0; way < WAYS; way++) {
        calls.free_handle(multiples->sends[way]);
        calls.free_handle(multiples->receives[way]);
    }
    for (struct shift *shift = run->shifts; shift < run->shifts + run->shift_count; shift++) {
        calls.free_msgmem(shift->out.msgmem);
        calls.free_msgmem(shift->in.msgmem);
        transfer_release(&shift->out);
        transfer_release(&shift->in);
    }
    free(multiples);
}

/* Every other site has a half spinor in double precision. */
const struct pattern chroma_pattern = {{8, 8, 8, 16}, 48,   MEMORY_MALLOC, true,
                                       set_up,        step, tear_down};
