/*
 * QIO writes a file through the first rank. That rank tells each other in turn to send, and then
 * gets a row of its sites, one at a time. Every message is declared for one use, and waited for.
 */
#include "pattern.h"

#include <stdlib.h>

enum { WRITER = 0, SIGNAL_BYTES = 4 };

static void message_allocate(const struct run *run, struct shift *message, size_t bytes)
{
    transfer_resize(&message->in, bytes);
    transfer_resize(&message->out, bytes);
    transfer_allocate(run, &message->in);
    transfer_allocate(run, &message->out);
}

static void message_release(const struct shift *message)
{
    transfer_release(&message->in);
    transfer_release(&message->out);
}

/* There are no faces here: the only shift is that of a site, and the state is the signal. */
static void set_up(struct run *run)
{
    struct shift *site = run->shifts, *signal = run->state = allocate(1, sizeof *signal);

    run->shift_count = 1;
    site->out.peer.rank = ranks.count - 1;
    *signal = *site;
    message_allocate(run, site, run->size == LATTICE ? run->site_bytes : run->size);
    message_allocate(run, signal, SIGNAL_BYTES);
}

/* The receive starts first, so that a job of one rank can be both ends. */
static void route(struct run *run, const struct shift *message, int from, int to)
{
    struct transfer in = message->in, out = message->out;

    in.peer.rank = from;
    out.peer.rank = to;
    run->round++;
    if (ranks.own == to)
        calls.start(transfer_declare(&in));
    if (ranks.own == from) {
        run_pack(run, &out);
        calls.start(transfer_declare(&out));
        calls.wait(out.handle);
        transfer_undeclare(&out);
    }
    if (ranks.own == to) {
        calls.wait(in.handle);
        transfer_undeclare(&in);
        run_unpack(run, &in);
    }
}

static void step(struct run *run)
{
    for (int owner = ranks.count > 1; owner < ranks.count; owner++) {
        route(run, run->state, WRITER, owner);
        for (size_t site = 0; site < run->lattice[0]; site++)
            route(run, run->shifts, owner, WRITER);
    }
}

static void tear_down(struct run *run)
{
    message_release(run->shifts);
    message_release(run->state);
    free(run->state);
}

/* A site has four SU(3) matrices in double precision. */
const struct pattern qio_pattern = {{8, 8, 8, 16}, 576,  MEMORY_MALLOC, false,
                                    set_up,        step, tear_down};
