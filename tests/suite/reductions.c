/* The other reductions, and the collectives that move whole buffers. */
#include "buffer.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Makes the default communicator this rank alone, or puts the usual one back. */
static QMP_status_t toggle_default(QMP_status_t status)
{
    static QMP_comm_t alone, usual;

    if (!alone) {
        usual = QMP_comm_get_default();
        CHECK_OK(QMP_comm_split(usual, rank, 0, &alone));
    }
    CHECK_OK(QMP_comm_set_default(QMP_comm_get_default() == usual ? alone : usual));
    return status;
}

/* Round 0 runs the plain form. Round 1 runs the comm_ form, with a default that would be wrong. */
#define REDUCE(name, ...)                                                               \
    CHECK_OK(round ? (toggle_default(QMP_SUCCESS),                                      \
                      toggle_default(QMP_comm_##name(QMP_comm_get_job(), __VA_ARGS__))) \
                   : QMP_##name(__VA_ARGS__))

TEST(sums_of_every_type)
{
    for (int round = 0; round < 2; round++) {
        int total = ranks * (ranks + 1) / 2, small = -1 - rank, most = INT_MAX;
        uint64_t wide = (UINT64_C(1) << 60) + (uint64_t)rank + 1;
        unsigned long bits = 3UL << rank;
        float floats[] = {1, (float)rank + 1};
        double one = rank + 1, doubles[] = {1, rank + 1};
        long double precise = 1 + LDBL_EPSILON * 16 * (rank + 1), longs[] = {1, precise};

        REDUCE(sum_int, &small);
        REDUCE(sum_int, &most);
        REDUCE(sum_uint64_t, &wide);
        REDUCE(xor_ulong, &bits);
        REDUCE(sum_float_array, floats, 2);
        REDUCE(sum_double, &one);
        REDUCE(sum_double_array, doubles, 2);
        REDUCE(sum_long_double, &precise);
        REDUCE(sum_long_double_array, longs, 2);
        CHECK(small == -total && (unsigned)most == (unsigned)ranks * INT_MAX);
        CHECK(wide == ((uint64_t)ranks << 60) + (uint64_t)total && bits == (1UL << ranks | 1));
        CHECK(floats[0] == (float)ranks && floats[1] == (float)total);
        CHECK(one == total && doubles[0] == ranks && doubles[1] == total);
        CHECK(precise == ranks + LDBL_EPSILON * 16 * total && longs[1] == precise &&
              longs[0] == ranks);
    }
}

/* In the narrow type, each of the small parts would be lost against the 1. */
TEST(sum_float_and_sum_double_extended_round_once)
{
    for (int round = 0; round < 2; round++) {
        float narrow = rank ? FLT_EPSILON * 7 / 16 : 1;
        double wide = rank ? DBL_EPSILON * 7 / 16 : 1;

        REDUCE(sum_float, &narrow);
        REDUCE(sum_double_extended, &wide);
        CHECK(narrow == (float)(1 + (double)FLT_EPSILON * 7 / 16 * (ranks - 1)));
        CHECK(wide == (double)(1 + (long double)DBL_EPSILON * 7 / 16 * (ranks - 1)));
    }
}

TEST(extremes)
{
    for (int round = 0; round < 2; round++) {
        int place = (rank + ranks / 2) % ranks;
        float high = (float)place - 9, low = high;
        double higher = place - 9, lower = higher;

        REDUCE(max_float, &high);
        REDUCE(min_float, &low);
        REDUCE(max_double, &higher);
        REDUCE(min_double, &lower);
        CHECK(high == (float)ranks - 10 && low == -9 && higher == ranks - 10 && lower == -9);
        higher = lower = rank == round * (ranks - 1) ? NAN : 1;
        REDUCE(max_double, &higher);
        REDUCE(min_double, &lower);
        CHECK(isnan(higher) && isnan(lower));
    }
}

struct matrix {
    uint64_t at[2][2];
};

static size_t matrix_count;

/* It asks for the rank, as clients' functions do. */
static void multiply(void *inout, void *in)
{
    struct matrix *left = inout;
    const struct matrix *right = in;

    CHECK_EQUAL(QMP_comm_get_node_number(QMP_comm_get_job()), rank);
    for (size_t m = 0; m < matrix_count; m++) {
        struct matrix product;

        for (int i = 0; i < 4; i++)
            product.at[i / 2][i % 2] = left[m].at[i / 2][0] * right[m].at[0][i % 2] +
                                       left[m].at[i / 2][1] * right[m].at[1][i % 2];
        left[m] = product;
    }
}

static void draw_matrices(struct matrix *matrices, int of_rank)
{
    uint64_t state = seed_of(of_rank, 0);

    for (size_t i = 0; i < 4 * matrix_count; i++)
        matrices[i / 4].at[i / 2 % 2][i % 2] = random_next(&state);
}

TEST(a_binary_reduction_keeps_rank_order_and_whole_buffers)
{
    static const size_t counts[] = {1, 9, 600, 3000};

    for (size_t which = 0; which < COUNT_OF(counts); which++) {
        size_t bytes = (matrix_count = counts[which]) * sizeof(struct matrix), round = which % 2;
        struct matrix *own = test_allocate(bytes), *expected = test_allocate(bytes);

        draw_matrices(expected, 0);
        for (int other = 1; other < ranks; other++) {
            draw_matrices(own, other);
            multiply(expected, own);
        }
        draw_matrices(own, rank);
        REDUCE(binary_reduction, own, bytes, multiply);
        CHECK(memcmp(own, expected, bytes) == 0);
        free(own);
        free(expected);
    }
}

TEST(broadcasts_from_every_root)
{
    for (int root = 0; root < ranks; root++) {
        for (size_t bytes = 7; bytes < MIB; bytes *= 10001) {
            struct buffer data =
                buffer_create_exactly((enum memory)(root % MEMORIES), CONTIGUOUS, bytes);

            if (rank == root)
                buffer_fill(&data, seed_of(root, bytes));
            CHECK_OK(QMP_comm_broadcast_from(QMP_comm_get_default(),
                                             data.storage + data.blocks[0].offset, bytes, root));
            buffer_check(&data, seed_of(root, bytes), bytes);
            buffer_destroy(&data);
        }
    }
}

TEST(allgather_and_alltoall)
{
    static const size_t lengths[] = {0, 3, 1000, 20001};
    QMP_comm_t comm = QMP_comm_get_default();

    for (size_t which = 0; which < COUNT_OF(lengths); which++) {
        size_t bytes = lengths[which], total = bytes * (size_t)ranks;
        char *out = test_allocate(total), *in = test_allocate(total);
        char *own = which % 2 ? out : in + (size_t)rank * bytes;

        test_context("%zu bytes", bytes);
        bytes_fill(own, bytes, seed_of(rank, 0));
        CHECK_OK(QMP_comm_allgather(comm, in, own, bytes));
        for (int peer = 0; peer < ranks; peer++) {
            bytes_check(in + (size_t)peer * bytes, bytes, seed_of(peer, 0));
            bytes_fill(out + (size_t)peer * bytes, bytes, seed_of(rank, (uint64_t)peer + 1));
        }
        CHECK_OK(QMP_comm_alltoall(comm, in, out, (int)bytes));
        for (int peer = 0; peer < ranks; peer++)
            bytes_check(in + (size_t)peer * bytes, bytes, seed_of(peer, (uint64_t)rank + 1));
        free(out);
        free(in);
    }
}

/* What a receiver fetches from private memory counts there, and so only towards the average. */
struct traffic {
    uint64_t own, fetched;
};

static struct traffic traffic_so_far(void)
{
    uint64_t single = counter("single_copy_bytes");

    return (struct traffic){counter("eager_bytes") + counter("chunked_bytes") +
                                counter("mapped_bytes") - single + counter("written_bytes"),
                            single + counter("read_bytes")};
}

static void check_traffic_since(struct traffic before, size_t limit)
{
    struct traffic now = traffic_so_far();
    uint64_t own = now.own - before.own, all = own + now.fetched - before.fetched;

    CHECK_OK(QMP_sum_uint64_t(&all));
    CHECK(ranks != 8 || (own <= limit && all <= 8 * limit));
}

/* Sent whole at each distance, 8 ranks would move three times the length, and the root as much. */
TEST(long_collectives_move_a_small_multiple_of_their_data)
{
    size_t bytes = 256 * KIB;
    double *values = test_allocate(bytes);
    struct traffic before = traffic_so_far();

    CHECK_OK(QMP_broadcast(values, bytes));
    check_traffic_since(before, 2 * bytes);
    before = traffic_so_far();
    CHECK_OK(QMP_sum_double_array(values, (int)(bytes / sizeof *values)));
    check_traffic_since(before, 2 * bytes);
    free(values);
}
