/*
 * QDP/C's shift. It sends a face from where it lies in the field, as a strided array, and receives
 * it into new memory. Both are declared for one use, as a pair.
 */
#include "pattern.h"

/*
 * A field has its even sites and then its odd ones, each with X fastest. So a face is in runs of
 * half the sites of the faster axes, and a face across X is in single sites.
 */
static void cut_into_blocks(const struct run *run, struct shift *shift)
{
    struct buffer *in = &shift->in.buffer, *out = &shift->out.buffer;
    size_t axis = (size_t)shift->out.peer.axis, faster_sites = 1;

    for (size_t faster = 0; faster < axis; faster++)
        faster_sites *= run->lattice[faster];
    size_t block_sites = max_size(faster_sites / 2, 1);
    size_t stride_sites = max_size(faster_sites * run->lattice[axis] / 2, 1);
    size_t blocks = run->volume / run->lattice[axis] / block_sites;
    size_t block = out->bytes / blocks;

    if (blocks < 2 || !block)
        return;
    in->blocks = out->blocks = blocks;
    in->block = out->block = block;
    in->bytes = out->bytes = blocks * block;
    out->gap = (stride_sites / block_sites - 1) * block;
}

static void set_up(struct run *run)
{
    for (struct shift *shift = run->shifts; shift < run->shifts + run->shift_count; shift++) {
        cut_into_blocks(run, shift);
        transfer_allocate(run, &shift->out);
    }
}

static void shift_field(struct run *run, struct transfer *in, struct transfer *out)
{
    run_pack(run, out); /* as the operation that has computed the field */
    transfer_allocate(run, in);
    void *receive = transfer_declare(in);
    void *pair = calls.declare_pair(receive, transfer_declare(out));

    calls.start(pair);
    calls.wait(pair);
    run_unpack(run, in);
    calls.free_handle(pair);
    calls.free_msgmem(in->msgmem);
    calls.free_msgmem(out->msgmem);
    transfer_release(in);
}

static void step(struct run *run)
{
    run->round++;
    for (size_t i = 0; i < run->shift_count; i++)
        shift_field(run, &run->shifts[i].in, &run->shifts[i].out);
}

static void tear_down(struct run *run)
{
    for (size_t i = 0; i < run->shift_count; i++)
        transfer_release(&run->shifts[i].out);
}

/* A site has an SU(3) matrix in double precision. */
const struct pattern qdpc_pattern = {{8, 8, 8, 16}, 144,  MEMORY_POOL, false,
                                     set_up,        step, tear_down};
