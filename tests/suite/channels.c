/* Handles that repeat leave their headers with the peer, in a ring that later ones overwrite. */
#include "buffer.h"

enum { BYTES = 12 * KIB, FACES_MAX = 200 };

struct shift {
    struct buffer out[FACES_MAX], in[FACES_MAX];
    QMP_msghandle_t sends, receives;
    int count;
};

static uint64_t exchanges;

/* Headers have several lengths, by the layout and by whether the buffer has a key. */
static void shift_declare(struct shift *shift, int count, uint64_t *rng)
{
    static const enum shape shapes[] = {CONTIGUOUS, CONTIGUOUS, LONG_STRIDED, SHORT_STRIDED};
    QMP_msghandle_t sends[FACES_MAX], receives[FACES_MAX];

    shift->count = count;
    for (int i = 0; i < count; i++) {
        shift->out[i] = buffer_create(POOL, shapes[random_below(rng, 4)], BYTES);
        shift->in[i] = buffer_create(POOL, shapes[random_below(rng, 4)], BYTES);
        sends[i] = QMP_declare_send_to(shift->out[i].msgmem, next_rank, 0);
        receives[i] = QMP_declare_receive_from(shift->in[i].msgmem, previous_rank, 0);
    }
    shift->sends = QMP_declare_multiple(sends, count);
    shift->receives = QMP_declare_multiple(receives, count);
}

static void shift_run(struct shift *shift, int rounds)
{
    while (rounds--) {
        uint64_t first = ++exchanges * FACES_MAX;

        for (int i = 0; i < shift->count; i++)
            buffer_fill(&shift->out[i], seed_of(rank, first + (uint64_t)i));
        CHECK_OK(QMP_start(shift->receives));
        CHECK_OK(QMP_start(shift->sends));
        CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){shift->sends, shift->receives}, 2));
        for (int i = 0; i < shift->count; i++)
            buffer_check(&shift->in[i], seed_of(previous_rank, first + (uint64_t)i), BYTES);
    }
}

static void shift_free(struct shift *shift)
{
    QMP_free_msghandle(shift->sends);
    QMP_free_msghandle(shift->receives);
    for (int i = 0; i < shift->count; i++) {
        buffer_destroy(&shift->out[i]);
        buffer_destroy(&shift->in[i]);
    }
}

/* The ring wraps some twenty times, and so now and then just at the end of a header. */
TEST(a_handle_outlives_many_others_that_repeat)
{
    static struct shift lasting, passing;
    uint64_t rng = 1;

    shift_declare(&lasting, 3, &rng);
    for (int phase = 0; phase < 100; phase++) {
        test_context("phase %d", phase);
        shift_run(&lasting, 1);
        shift_declare(&passing, 24, &rng);
        shift_run(&passing, 3);
        shift_free(&passing);
    }
    shift_free(&lasting);
}

TEST(more_messages_repeat_than_a_peer_keeps_headers_for)
{
    static struct shift many;
    uint64_t rng = 2;

    shift_declare(&many, FACES_MAX, &rng);
    shift_run(&many, 4);
    shift_free(&many);
}
