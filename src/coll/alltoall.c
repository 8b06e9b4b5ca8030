/*
 * Long blocks go straight to their ranks. Short ones go in stages, by Bruck's algorithm, which
 * moves each about (log N) / 2 times, but needs 2 log N connections and messages, and not N.
 */
#include "coll/check.h"
#include "mem/allocator.h"

/* Up to so many ranks, all blocks go straight. */
enum { DIRECT_RANKS_MAX = 32 };

/* Among more ranks than stay connected, opening a connection for a block costs far more. */
enum { STAGED_BYTES_MAX = 512, CONNECTED_RANKS_MAX = 256, UNCONNECTED_STAGED_BYTES_MAX = 8192 };

/* How many sends, and as many receives, go straight in one round. */
enum { DIRECT_ROUND = 16 };

/* Of one message of a stage. */
#define PACKED_BYTES_MAX MIB

static int rank_at(const struct comm *comm, int64_t ahead)
{
    return (int)(((int64_t)comm->rank + comm->size + ahead) % comm->size);
}

static struct span block_of(const struct comm *comm, const char *all, size_t bytes, int64_t ahead)
{
    return (struct span){address_at(all, (ptrdiff_t)((size_t)rank_at(comm, ahead) * bytes)), bytes};
}

/*
 * Every rank's k-th send goes k places ahead, so no rank is everybody's target at once. Each round
 * is a schedule of its own, so that memory does not grow with the job.
 */
static void exchange_directly(struct comm *comm, char *receive, const char *send, size_t bytes)
{
    struct step steps[2 * DIRECT_ROUND + 2];

    for (int64_t first = 0; first < comm->size; first += DIRECT_ROUND) {
        struct schedule schedule = schedule_in(steps, comm, COLL_ALLTOALL);

        for (int64_t ahead = first; ahead < comm->size && ahead < first + DIRECT_ROUND; ahead++) {
            schedule_send(&schedule, rank_at(comm, ahead), block_of(comm, send, bytes, ahead));
            schedule_recv(&schedule, rank_at(comm, -ahead), block_of(comm, receive, bytes, -ahead));
        }
        schedule_wait(&schedule);
        schedule_run(&schedule);
    }
}

/* The next number that has this bit. */
static int64_t next_with(int64_t number, int64_t bit)
{
    return (number + 1) | bit;
}

/*
 * A block that is to go k places ahead moves in each stage whose distance is a bit of k. On every
 * rank it rests in the place of the block from k places behind, which it is when it has arrived.
 */
static void run_stage(struct comm *comm, char *blocks, size_t bytes, int64_t distance,
                      struct span out, char *in)
{
    for (int64_t first = distance, end = first; first < comm->size; first = end) {
        struct step steps[4];
        struct schedule schedule = schedule_in(steps, comm, COLL_ALLTOALL);
        size_t packed = 0;

        for (; end < comm->size && packed + bytes <= out.bytes; end = next_with(end, distance)) {
            if (bytes)
                memcpy(out.start + packed, block_of(comm, blocks, bytes, -end).start, bytes);
            packed += bytes;
        }
        schedule_set_algorithm(&schedule, COLL_SEGMENTED);
        schedule_send(&schedule, rank_at(comm, distance), (struct span){out.start, packed});
        schedule_recv(&schedule, rank_at(comm, -distance), (struct span){in, packed});
        schedule_wait(&schedule);
        schedule_run(&schedule);
        for (size_t done = 0; done < packed; done += bytes, first = next_with(first, distance))
            memcpy(block_of(comm, blocks, bytes, -first).start, in + done, bytes);
    }
}

static void exchange_in_stages(struct comm *comm, char *receive, const char *send, size_t bytes)
{
    size_t room = min_size((size_t)comm->size / 2 * bytes, PACKED_BYTES_MAX);
    struct block *scratch = scratch_allocate(2 * room);

    if (!scratch)
        coll_out_of_memory(COLL_ALLTOALL);
    for (int64_t ahead = 0; bytes && ahead < comm->size; ahead++)
        memcpy(block_of(comm, receive, bytes, -ahead).start,
               block_of(comm, send, bytes, ahead).start, bytes);
    for (int64_t distance = 1; distance < comm->size; distance *= 2)
        run_stage(comm, receive, bytes, distance, (struct span){scratch->data, room},
                  scratch->data + room);
    scratch_free(scratch);
}

void coll_alltoall(struct comm *comm, char *receive, const char *send, size_t bytes)
{
    size_t longest_staged =
        comm->size > CONNECTED_RANKS_MAX ? UNCONNECTED_STAGED_BYTES_MAX : STAGED_BYTES_MAX;

    coll_note_call(comm, COLL_ALLTOALL, bytes, 0);
    if (comm->size > DIRECT_RANKS_MAX && bytes <= longest_staged)
        exchange_in_stages(comm, receive, send, bytes);
    else
        exchange_directly(comm, receive, send, bytes);
}
