/*
 * Two ranks start a halo, and make no further call. Without a progress thread, the data still has
 * to move, however the starts are grouped and whichever rank is first.
 */
#include "../strict/inject.h"
#include "outside.h"

#include <stdlib.h>
#include <unistd.h>

enum { FACES = 4, PARTS = 2 * FACES, WARM_UP_ROUNDS = 6 };

enum grouping {
    ONE_MULTIPLE,
    RECEIVES_THEN_SENDS, /* two multiples, as Chroma has */
    SENDS_THEN_RECEIVES,
    SINGLES,      /* the receives first, as QUDA has */
    SINGLE_PAIRS, /* a receive and then a send, with new handles for each round, as MILC has */
    GROUPINGS
};

struct halo {
    enum grouping grouping;
    struct buffer buffers[PARTS]; /* of the receives, and then the sends */
    QMP_msghandle_t handles[PARTS];
    int handle_count;
    uint64_t round;
};

static void declare_handles(struct halo *halo)
{
    QMP_msghandle_t parts[PARTS];
    bool sends_first = halo->grouping == SENDS_THEN_RECEIVES;

    for (int i = 0; i < PARTS; i++) {
        int place = halo->grouping == SINGLE_PAIRS ? i % FACES * 2 + i / FACES
                    : sends_first                  ? (i + FACES) % PARTS
                                                   : i;

        parts[place] = (i < FACES ? QMP_declare_receive_from
                                  : QMP_declare_send_to)(halo->buffers[i].msgmem, next_rank, 0);
    }
    halo->handle_count = halo->grouping == ONE_MULTIPLE ? 1 : halo->grouping < SINGLES ? 2 : PARTS;
    int each = PARTS / halo->handle_count;

    for (int i = 0, first = 0; i < halo->handle_count; i++, first += each)
        halo->handles[i] = each == 1 ? parts[i] : QMP_declare_multiple(&parts[first], each);
}

static void free_handles(const struct halo *halo)
{
    for (int i = 0; i < halo->handle_count; i++)
        QMP_free_msghandle(halo->handles[i]);
}

static uint64_t seed_for(const struct halo *halo, int sender, int face)
{
    return seed_of(sender, halo->round * FACES + (uint64_t)face);
}

static void halo_fill(struct halo *halo)
{
    halo->round++;
    for (int face = 0; face < FACES; face++)
        buffer_fill(&halo->buffers[FACES + face], seed_for(halo, rank, face));
    if (halo->grouping == SINGLE_PAIRS) {
        free_handles(halo);
        declare_handles(halo);
    }
    CHECK_OK(QMP_barrier());
}

static void halo_start(const struct halo *halo)
{
    for (int i = 0; i < halo->handle_count; i++)
        CHECK_OK(QMP_start(halo->handles[i]));
}

static void halo_wait(struct halo *halo)
{
    CHECK_OK(QMP_wait_all(halo->handles, halo->handle_count));
    for (int face = 0; face < FACES; face++)
        buffer_check(&halo->buffers[face], seed_for(halo, next_rank, face), halo->buffers->bytes);
}

static struct halo halo_create(enum grouping grouping, enum memory memory, enum shape shape,
                               size_t bytes)
{
    struct halo halo = {grouping};

    CHECK(ranks == 2 && counter("worker_visits") == 0);
    for (int i = 0; i < PARTS; i++)
        halo.buffers[i] = buffer_create(memory, shape, bytes);
    declare_handles(&halo);
    for (int round = 0; round < WARM_UP_ROUNDS; round++) {
        halo_fill(&halo);
        halo_start(&halo);
        halo_wait(&halo);
    }
    return halo;
}

static void halo_destroy(struct halo *halo)
{
    free_handles(halo);
    for (int i = 0; i < PARTS; i++)
        buffer_destroy(&halo->buffers[i]);
}

/* ---- In real time, by looking at the buffers ---- */

static void check_arrival(struct halo *halo, enum shape shape)
{
    struct buffer expected = buffer_create(HEAP, shape, halo->buffers->bytes);

    for (int face = 0; face < FACES; face++) {
        buffer_fill(&expected, seed_for(halo, next_rank, face));
        CHECK(comes_to_look_like(halo->buffers[face].storage, expected.storage,
                                 expected.storage_bytes, TIMEOUT_MS));
    }
    meet_outside();
    halo_wait(halo);
    buffer_destroy(&expected);
}

/* After it, what the other rank has posted before it has arrived. */
static void meet_and_settle(void)
{
    meet_outside();
    usleep(100000);
}

TEST(the_later_rank_moves_both_directions)
{
    for (unsigned mix = 0; mix < 3 * GROUPINGS; mix++) {
        enum grouping grouping = mix / 3;
        enum memory memory = mix % 3 == 1 && grouping != SINGLE_PAIRS ? HEAP : POOL;
        enum shape shape = mix % 3 == 2 ? LONG_REVERSED : CONTIGUOUS;
        struct halo halo = halo_create(grouping, memory, shape, 36 * KIB);
        bool is_late = rank == (int)mix % 2;

        test_context("grouping %d, memory %d, shape %d", grouping, memory, shape);
        halo_fill(&halo);
        meet_outside();
        if (!is_late)
            halo_start(&halo);
        meet_and_settle();
        if (is_late)
            halo_start(&halo);
        check_arrival(&halo, shape);
        halo_destroy(&halo);
    }
}

/* A rank that is always late never opens channels, and its announcements take several packets. */
static void open_all_channels(struct halo *halo)
{
    for (int round = 0; round < 2 * ranks; round++) {
        halo_fill(halo);
        meet_outside();
        if (rank == round / 2)
            halo_start(halo);
        meet_and_settle();
        if (rank != round / 2)
            halo_start(halo);
        halo_wait(halo);
    }
}

/* Each has looked for the other's announcements before either sends its own. */
TEST(ranks_whose_announcements_cross_launch_their_own_sends)
{
    for (unsigned mix = 0; mix < 3; mix++) {
        enum shape shape = mix == 2 ? LONG_STRIDED : CONTIGUOUS;
        struct halo halo = halo_create(ONE_MULTIPLE, mix == 1 ? HEAP : POOL, shape, 24 * KIB);

        open_all_channels(&halo);
        uint64_t written = counter("written_bytes");

        test_context("mix %u", mix);
        halo_fill(&halo);
        meet_and_settle();
        inject_around_next_packet(meet_outside, meet_and_settle);
        halo_start(&halo);
        CHECK_EQUAL(counter("written_bytes") - written, FACES * halo.buffers->bytes);
        check_arrival(&halo, shape);
        halo_destroy(&halo);
    }
}

/* ---- In the virtual time of the fabric model, by the counters ---- */

static double wire_seconds(void)
{
    const char *nanoseconds = getenv("FABRIC_WIRE_NS");

    CHECK(nanoseconds);
    return strtod(nanoseconds, NULL) * 1e-9;
}

/* With the doorbells and the landings. */
static double round_trip(void)
{
    return 2 * wire_seconds() + 1.2e-6;
}

static void compute(double seconds)
{
    for (double end = QMP_time() + seconds; QMP_time() < end;)
        continue;
}

static uint64_t launched_bytes(void)
{
    return counter("written_bytes") + counter("read_bytes");
}

TEST(all_data_is_launched_whatever_the_skew)
{
    for (enum grouping grouping = 0; grouping < GROUPINGS; grouping++) {
        struct halo halo = halo_create(grouping, POOL, CONTIGUOUS, 12 * KIB);

        for (int step = 0; step < 80; step++) {
            uint64_t launched = launched_bytes();
            double skew = round_trip() * step / 20;

            test_context("grouping %d, rank %d is %.2f us late", grouping, step % 2, skew * 1e6);
            halo_fill(&halo);
            compute(rank == step % 2 ? skew : 0);
            halo_start(&halo);
            launched = launched_bytes() - launched;
            compute(10 * round_trip());
            halo_wait(&halo);
            CHECK_OK(QMP_sum_uint64_t(&launched));
            CHECK_EQUAL(launched, PARTS * halo.buffers->bytes);
        }
        halo_destroy(&halo);
    }
}

TEST(a_packed_face_does_not_hold_up_the_others)
{
    struct halo halo = halo_create(ONE_MULTIPLE, POOL, CONTIGUOUS, 12 * KIB);

    free_handles(&halo);
    buffer_destroy(halo.buffers);
    halo.buffers[0] = buffer_create(POOL, SHORT_STRIDED, 12 * KIB);
    declare_handles(&halo);
    for (int round = 0; round < 40; round++) {
        halo_fill(&halo);
        uint64_t launched = launched_bytes();

        halo_start(&halo);
        CHECK_EQUAL(launched_bytes() - launched, (FACES - 1) * halo.buffers->bytes);
        halo_wait(&halo);
    }
    halo_destroy(&halo);
}

/* With far more blocks than READs may be outstanding. One direction after the other takes twice as
 * long. */
TEST(a_late_rank_keeps_both_directions_busy)
{
    struct halo halo = halo_create(ONE_MULTIPLE, POOL, LONG_REVERSED, 768 * KIB);
    double one_way = FACES * (double)halo.buffers->bytes * 8 / 100e9;

    halo_fill(&halo);
    compute(rank * 10 * round_trip());
    double start = QMP_time();
    uint64_t read = counter("read_bytes");

    halo_start(&halo);
    halo_wait(&halo);
    CHECK(rank == 0 || (counter("read_bytes") > read && QMP_time() - start < 1.5 * one_way));
    halo_destroy(&halo);
}

struct cost {
    uint64_t lingers;
    double seconds;
};

/* Of rank 0's starts, in the last of several rounds in which rank 1 is far behind. */
static struct cost cost_of_being_early(enum grouping grouping, enum shape shape, size_t bytes)
{
    struct halo halo = halo_create(grouping, POOL, shape, bytes);
    struct cost cost;

    test_context("grouping %d, shape %d, %zu bytes", grouping, shape, bytes);
    for (int round = 0; round < WARM_UP_ROUNDS; round++) {
        halo_fill(&halo);
        compute(rank * 50 * round_trip());
        cost = (struct cost){counter("lingers"), QMP_time()};
        halo_start(&halo);
        cost = (struct cost){counter("lingers") - cost.lingers, QMP_time() - cost.seconds};
        halo_wait(&halo);
    }
    halo_destroy(&halo);
    return cost;
}

TEST(a_halo_lingers_once_and_for_about_a_round_trip)
{
    for (enum grouping grouping = 0; grouping < GROUPINGS; grouping++) {
        struct cost cost = cost_of_being_early(grouping, CONTIGUOUS, 12 * KIB);

        CHECK_EQUAL(cost.lingers, rank == 0);
        CHECK(cost.seconds < 1.25 * round_trip() + 1.5e-6 + PARTS * 0.2e-6);
    }
}

TEST(a_start_does_not_linger_for_data_that_has_gone_or_needs_the_cpu)
{
    CHECK_EQUAL(cost_of_being_early(ONE_MULTIPLE, CONTIGUOUS, 1536).lingers, 0);
    CHECK_EQUAL(cost_of_being_early(ONE_MULTIPLE, SHORT_STRIDED, 12 * KIB).lingers, 0);
}
