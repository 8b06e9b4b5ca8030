/* QDP++'s shift: new memory and a new multiple of two for each face, and nothing before the wait.
 */
#include "pattern.h"

static void shift_field(struct run *run, struct transfer *in, struct transfer *out)
{
    transfer_allocate(run, out);
    transfer_allocate(run, in);
    run_pack(run, out);
    void *parts[2];

    parts[0] = transfer_declare(in);
    parts[1] = transfer_declare(out);
    void *both = calls.declare_multiple(parts, 2);

    calls.start(both);
    calls.wait(both);
    calls.free_handle(both);
    calls.free_msgmem(out->msgmem);
    calls.free_msgmem(in->msgmem);
    run_unpack(run, in);
    transfer_release(in);
    transfer_release(out);
}

static void step(struct run *run)
{
    run->round++;
    for (size_t i = 0; i < run->shift_count; i++)
        shift_field(run, &run->shifts[i].in, &run->shifts[i].out);
}

/* A site has an SU(3) matrix in double precision. */
const struct pattern qdpxx_pattern = {{8, 8, 8, 16}, 144, MEMORY_POOL, .step = step};
