/*
 * QUDA's Dslash. Single handles are declared once, by rank. It starts all receives, then each send,
 * and polls until all are complete, while the GPU computes. Its sums are made on the host.
 */
#include "pattern.h"

#include "bench/device.h"

static enum memory memory_for(const struct options *options)
{
    if (options->memory != MEMORY_POOL && options->memory != MEMORY_STRIDED)
        return (enum memory)options->memory;
    return device_is_present() ? MEMORY_PINNED : MEMORY_MALLOC;
}

static void set_up(struct run *run)
{
    enum memory memory = memory_for(run->options);

    for (struct shift *shift = run->shifts; shift < run->shifts + run->shift_count; shift++) {
        shift->in.buffer.memory = shift->out.buffer.memory = memory;
        transfer_allocate(run, &shift->in);
        transfer_allocate(run, &shift->out);
        transfer_declare(&shift->in);
        transfer_declare(&shift->out);
    }
}

static void poll_all(const struct run *run)
{
    bool is_sent[FACES_MAX] = {false}, has_arrived[FACES_MAX] = {false};

    for (bool is_waiting = true; is_waiting;) {
        is_waiting = false;
        for (size_t i = 0; i < run->shift_count; i++) {
            is_sent[i] = is_sent[i] || calls.is_complete(run->shifts[i].out.handle);
            has_arrived[i] = has_arrived[i] || calls.is_complete(run->shifts[i].in.handle);
            is_waiting |= !is_sent[i] || !has_arrived[i];
        }
    }
}

static void step(struct run *run)
{
    run->round++;
    for (size_t i = 0; i < run->shift_count; i++)
        calls.start(run->shifts[i].in.handle);
    for (size_t i = 0; i < run->shift_count; i++)
        run_pack(run, &run->shifts[i].out);
    for (size_t i = 0; i < run->shift_count; i++)
        calls.start(run->shifts[i].out.handle);
    poll_all(run);
    for (size_t i = 0; i < run->shift_count; i++)
        run_unpack(run, &run->shifts[i].in);
    run_sum(run);
}

static void tear_down(struct run *run)
{
    for (struct shift *shift = run->shifts; shift < run->shifts + run->shift_count; shift++) {
        transfer_undeclare(&shift->in);
        transfer_undeclare(&shift->out);
        transfer_release(&shift->in);
        transfer_release(&shift->out);
    }
}

/* Every other site has a half spinor in double precision. */
const struct pattern quda_pattern = {{32, 32, 32, 32}, 48,   MEMORY_MALLOC, false,
                                     set_up,           step, tear_down};
