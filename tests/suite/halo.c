/* The 4-D exchange. On axes of extent 1 and 2, several faces go to one peer in one match queue. */
#include "buffer.h"

#include <string.h>

enum { AXES = 4, FACES = 2 * AXES };

struct halo {
    struct buffer out[FACES], in[FACES];
    QMP_msghandle_t all;
};

static int direction_of(int face)
{
    return face % 2 ? -1 : +1;
}

/* Worked out from the numbering that the API promises, and not asked of the library. */
static int source_of(int face)
{
    const int *extents = job_grid();
    int axis = face / 2, step = 1;

    for (int i = 0; i < axis; i++)
        step *= extents[i];
    int place = rank / step % extents[axis];

    return rank + ((place - direction_of(face) + extents[axis]) % extents[axis] - place) * step;
}

/* Sends and receives are nested multiples, and a `dir` of 0 counts as negative. */
static void halo_declare(struct halo *halo, enum memory memory, enum shape shape, size_t bytes)
{
    QMP_msghandle_t sends[FACES], receives[FACES];

    job_grid();
    for (int face = FACES - 1; face >= 0; face--) {
        int forward = direction_of(face) > 0;

        halo->out[face] = buffer_create(memory, shape, bytes);
        halo->in[face] = buffer_create(memory, CONTIGUOUS, bytes);
        sends[face] =
            QMP_declare_send_relative(halo->out[face].msgmem, face / 2, forward ? 7 : -1, 0);
        receives[face] = QMP_declare_receive_relative(halo->in[face].msgmem, face / 2, !forward, 0);
    }
    QMP_msghandle_t both[] = {QMP_declare_multiple(receives, FACES),
                              QMP_declare_multiple(sends, FACES)};

    halo->all = QMP_declare_send_recv_pairs(both, 2);
    CHECK(halo->all);
}

static void halo_run(const struct halo *halo, uint64_t round)
{
    for (int face = 0; face < FACES; face++)
        buffer_fill(&halo->out[face], seed_of(rank, round * FACES + (uint64_t)face));
    CHECK_OK(QMP_start(halo->all));
    if (round % 3)
        CHECK_OK(QMP_wait(halo->all));
    else
        while (!QMP_is_complete(halo->all))
            ;
    for (int face = 0; face < FACES; face++)
        buffer_check(&halo->in[face], seed_of(source_of(face), round * FACES + (uint64_t)face),
                     halo->in[face].bytes);
}

static void halo_free(struct halo *halo)
{
    for (int face = 0; face < FACES; face++) {
        buffer_destroy(&halo->out[face]);
        buffer_destroy(&halo->in[face]);
    }
    QMP_free_msghandle(halo->all);
}

static const struct {
    enum memory memory;
    enum shape shape;
    size_t bytes;
    uint64_t rounds;
} faces[] = {
    {POOL, CONTIGUOUS, 96, 60},        {POOL, CONTIGUOUS, 6 * KIB, 12},
    {HEAP, CONTIGUOUS, 6 * KIB, 6},    {POOL, CONTIGUOUS, 48 * KIB, 4},
    {HEAP, CONTIGUOUS, 48 * KIB, 3},   {POOL, SHORT_STRIDED, 48 * KIB, 2},
    {POOL, LONG_STRIDED, 48 * KIB, 2}, {POOL, CONTIGUOUS, 288 * KIB, 2},
};

TEST(halo_declared_once)
{
    for (size_t i = 0; i < COUNT_OF(faces); i++) {
        struct halo halo;

        test_context("faces %zu", i);
        halo_declare(&halo, faces[i].memory, faces[i].shape, faces[i].bytes);
        for (uint64_t round = 0; round < faces[i].rounds; round++)
            halo_run(&halo, round);
        halo_free(&halo);
    }
}

TEST(halo_declared_every_time)
{
    for (size_t i = 0; i < COUNT_OF(faces); i++) {
        for (uint64_t round = 0; round < faces[i].rounds; round++) {
            struct halo halo;

            test_context("faces %zu", i);
            halo_declare(&halo, faces[i].memory, faces[i].shape, faces[i].bytes);
            halo_run(&halo, round);
            halo_free(&halo);
        }
    }
}

/* Axis 2 has extent 1 and axis 1 extent 2 or 1, in all the usual jobs. */
TEST(the_three_kinds_of_match_queue_are_separate)
{
    enum { PLUS, MINUS, PLAIN, KINDS };

    for (int axis = 1; axis <= 2; axis++) {
        if (job_grid()[axis] > 2)
            continue;
        int peer = source_of(2 * axis);
        struct buffer out[KINDS], in[KINDS];

        for (int kind = 0; kind < KINDS; kind++) {
            out[kind] = buffer_create(POOL, CONTIGUOUS, 40);
            in[kind] = buffer_create(POOL, CONTIGUOUS, 40);
            buffer_fill(&out[kind], seed_of(rank, (uint64_t)kind));
        }
        QMP_msghandle_t all[] = {
            QMP_declare_send_relative(out[PLUS].msgmem, axis, +1, 0),
            QMP_declare_send_relative(out[MINUS].msgmem, axis, -1, 0),
            QMP_declare_send_to(out[PLAIN].msgmem, peer, 0),
            QMP_declare_receive_from(in[PLAIN].msgmem, peer, 0),
            QMP_declare_receive_relative(in[MINUS].msgmem, axis, +1, 0),
            QMP_declare_receive_relative(in[PLUS].msgmem, axis, -1, 0),
        };

        for (size_t i = 0; i < COUNT_OF(all); i++)
            CHECK_OK(QMP_start(all[i]));
        CHECK_OK(QMP_wait_all(all, COUNT_OF(all)));
        for (size_t i = 0; i < COUNT_OF(all); i++)
            QMP_free_msghandle(all[i]);
        for (int kind = 0; kind < KINDS; kind++) {
            buffer_check(&in[kind], seed_of(peer, (uint64_t)kind), 40);
            buffer_destroy(&out[kind]);
            buffer_destroy(&in[kind]);
        }
    }
}
