/* What collectives give and cost on the hosts of TEST_HOSTS. */
#include "buffer.h"
#include "placement.h"
#include "tree.h"

#include <stdlib.h>

static bool leads(void)
{
    for (int other = 0; other < rank; other++)
        if (test_host_of(other) == test_host_of(rank))
            return false;
    return true;
}

static uint64_t total_of(uint64_t own)
{
    CHECK_OK(QMP_sum_uint64_t(&own));
    return own;
}

/* The manual works out a large job from these. It has to be the first case. */
TEST(init_on_8_hosts_of_8_ranks_costs_what_the_manual_says)
{
    enum { HOSTS = 8, COUNT_BYTES = 4, RUN_UP_BYTES = 16, RUN_DOWN_BYTES = 12 };
    uint64_t sent = counter("eager_bytes"), children = 0, runs_up = rank ? 1 : 0;

    CHECK_EQUAL(ranks, 64);
    for (int distance = 1; distance < ranks && !(rank & distance); distance *= 2)
        children++;
    if (rank && leads())
        runs_up = (uint64_t)(rank & -rank) / 8;
    CHECK_EQUAL(sent, (rank ? COUNT_BYTES : 0) + runs_up * RUN_UP_BYTES +
                          children * (COUNT_BYTES + HOSTS * RUN_DOWN_BYTES));
    if (leads())
        CHECK_EQUAL(counter("connections"), 7 + HOSTS - 1);
    else
        CHECK_EQUAL(counter("work_requests"), 0);
}

static void check_bits(QMP_comm_t comm, int size, size_t count, bool is_declared)
{
    double *values = test_allocate(count * sizeof *values);

    test_context("%zu values on %d ranks", count, size);
    for (size_t i = 0; i < count; i++)
        values[i] = summand(rank, i % 61);
    if (is_declared) {
        QMP_msghandle_t sum = QMP_comm_declare_sum_double_array(comm, values, (int)count);

        CHECK_OK(QMP_start(sum));
        CHECK_OK(QMP_wait(sum));
        QMP_free_msghandle(sum);
    } else {
        CHECK_OK(QMP_comm_sum_double_array(comm, values, (int)count));
    }
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == (i < 61 ? sum_by_tree(size, i) : values[i % 61]));
    free(values);
}

/* The lengths take every algorithm. */
TEST(sums_have_the_bits_of_the_tree_on_any_number_of_ranks)
{
    static const size_t long_counts[] = {70, 600, 4096, 32771};

    for (int size = 2; size <= ranks; size++) {
        QMP_comm_t first;

        CHECK_OK(QMP_comm_split(QMP_comm_get_default(), rank < size, 0, &first));
        if (rank < size) {
            check_bits(first, size, 1, false);
            check_bits(first, size, 16, size % 2);
            check_bits(first, size, long_counts[size % 4], size % 3 == 0);
        }
        CHECK_OK(QMP_comm_free(first));
    }
}

static void short_sum(void)
{
    double value = 1;

    CHECK_OK(QMP_sum_double(&value));
    CHECK(value == ranks);
}

/* For one rank on each host. */
TEST(a_short_sum_among_64_hosts_takes_three_steps_at_most)
{
    uint64_t before = counter("collective_steps");

    CHECK_EQUAL(ranks, 64);
    short_sum();
    CHECK_EQUAL(counter("collective_steps") - before, transport_is("tcp") ? 3 : 2);
}

/* The quietest of several series, since a rank that is kept waiting probes its connections. */
static uint64_t work_requests_of(void (*collective)(void), int calls)
{
    uint64_t least = UINT64_MAX;

    for (int series = 0; series < 5; series++) {
        uint64_t before = counter("work_requests");

        for (int i = 0; i < calls; i++)
            collective();
        least = min_size(least, counter("work_requests") - before);
    }
    return least;
}

/* TEST_PARTNERS is how many other hosts each meets. */
TEST(a_short_sum_takes_one_work_request_for_each_partner_of_a_host)
{
    enum { SUMS = 50 };
    const char *partners = getenv("TEST_PARTNERS");

    CHECK(partners);
    CHECK_EQUAL(work_requests_of(short_sum, SUMS),
                leads() ? SUMS * strtoull(partners, NULL, 10) : 0);
}

TEST(sums_of_a_few_kinds_in_turn_allocate_nothing)
{
    uint64_t before = 0;

    for (int round = 0; round < 200; round++) {
        double values[20] = {0};

        before = round == 100 ? counter("allocations") : before;
        short_sum();
        for (int count = 2; count <= 20; count++) /* as a multi-shift solver does */
            CHECK_OK(QMP_sum_double_array(values, count));
        CHECK_OK(QMP_max_double(values));
        CHECK_OK(QMP_barrier());
    }
    /* The room for messages that come before their receives may still grow. */
    CHECK(counter("allocations") - before < 10);
}

/* These are too long for their schedules to be kept, and the hosts' subtrees take a sort. */
TEST(longer_sums_on_scattered_ranks_sort_once)
{
    enum { ROUNDS = 200 };
    uint64_t before = 0;

    for (int round = 0; round < 2 * ROUNDS; round++) {
        double values[65] = {0};

        before = round == ROUNDS ? counter("allocations") : before;
        CHECK_OK(QMP_sum_double_array(values, (int)COUNT_OF(values)));
    }
    CHECK(counter("allocations") - before < 10);
}

static uint64_t rdma_bytes(void)
{
    return counter("written_bytes") + counter("read_bytes");
}

/* All its messages between hosts go by RDMA, which nothing within a host does. */
TEST(a_broadcast_and_an_allgather_come_to_each_host_once)
{
    size_t each = 64 * KIB, bytes = each * (size_t)ranks;
    QMP_mem_t *memory = QMP_allocate_memory(bytes);
    char *all = QMP_get_memory_pointer(memory);
    uint64_t other_hosts = total_of(leads()) - 1, before;

    CHECK(other_hosts > 0 && other_hosts + 1 < (uint64_t)ranks);
    for (int root = 0; root < ranks; root += 5) {
        if (rank == root)
            bytes_fill(all, bytes, (uint64_t)root);
        before = rdma_bytes();
        CHECK_OK(QMP_comm_broadcast_from(QMP_comm_get_default(), all, bytes, root));
        CHECK_EQUAL(total_of(rdma_bytes() - before), other_hosts * bytes);
        bytes_check(all, bytes, (uint64_t)root);
    }
    bytes_fill(all + (size_t)rank * each, each, (uint64_t)rank);
    before = rdma_bytes();
    CHECK_OK(QMP_comm_allgather(QMP_comm_get_default(), all, all + (size_t)rank * each, each));
    CHECK_EQUAL(total_of(rdma_bytes() - before), other_hosts * bytes);
    for (int other = 0; other < ranks; other++)
        bytes_check(all + (size_t)other * each, each, (uint64_t)other);
    QMP_free_memory(memory);
}

static void check_alltoall(size_t bytes)
{
    char *out = test_allocate(2 * bytes * (size_t)ranks), *in = out + bytes * (size_t)ranks;

    for (int peer = 0; peer < ranks; peer++)
        bytes_fill(out + (size_t)peer * bytes, bytes, seed_of(rank, (uint64_t)peer));
    CHECK_OK(QMP_comm_alltoall(QMP_comm_get_default(), in, out, (int)bytes));
    for (int peer = 0; peer < ranks; peer++)
        bytes_check(in + (size_t)peer * bytes, bytes, seed_of(peer, (uint64_t)rank));
    free(out);
}

TEST(a_short_alltoall_needs_few_connections)
{
    CHECK(ranks > 49);
    check_alltoall(4);
    check_alltoall(0);
    check_alltoall(511);
    CHECK(counter("connections") <= 48);
    print_highest("connections", counter("connections"));
}

/* A stage then takes several messages. */
TEST(an_alltoall_of_many_ranks_stages_longer_blocks)
{
    CHECK(ranks > 257);
    check_alltoall(8191);
    CHECK(counter("connections") <= 48);
}
