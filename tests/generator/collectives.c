#include "generator.h"
#include "tree.h"

#include <stdlib.h>

static int term(uint64_t seed, int member, size_t index)
{
    return (int)((mix(seed, member) + index * 7919) % 2001) - 1000;
}

static int sum_of_terms(const struct group *group, uint64_t seed, size_t index)
{
    int sum = 0;

    for (int i = 0; i < group->size; i++)
        sum += term(seed, group->members[i], index);
    return sum;
}

void terms_fill(double values[], size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        values[i] = term(seed, rank, i);
}

void sums_check(const struct group *group, const double values[], size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == sum_of_terms(group, seed, i));
}

static void barrier(struct group *group, UNUSED uint64_t seed, UNUSED size_t bytes)
{
    CHECK_OK(QMP_comm_barrier(group->comm));
}

static void broadcast(struct group *group, uint64_t seed, size_t bytes)
{
    int root = (int)(seed % (uint64_t)group->size);
    char *data = test_allocate(bytes);

    if (group->own == root)
        bytes_fill(data, bytes, seed);
    CHECK_OK(QMP_comm_broadcast_from(group->comm, data, bytes, root));
    bytes_check(data, bytes, seed);
    free(data);
}

static void sum_doubles(struct group *group, uint64_t seed, size_t bytes)
{
    size_t count = bytes / sizeof(double);
    QMP_mem_t *memory = QMP_allocate_memory(bytes);
    double *values = QMP_get_memory_pointer(memory);

    terms_fill(values, count, seed);
    CHECK_OK(QMP_comm_sum_double_array(group->comm, values, (int)count));
    sums_check(group, values, count, seed);
    QMP_free_memory(memory);
}

/* These do depend on the order. */
static void sum_fractions(struct group *group, uint64_t seed, size_t bytes)
{
    enum { PERIOD = 7 };
    size_t count = bytes / sizeof(double), first = seed % 1000;
    double *values = test_allocate(bytes);

    for (size_t i = 0; i < count; i++)
        values[i] = summand(group->own, first + i % PERIOD);
    CHECK_OK(QMP_comm_sum_double_array(group->comm, values, (int)count));
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == (i < PERIOD ? sum_by_tree(group->size, first + i) : values[i % PERIOD]));
    free(values);
}

static void sum_floats(struct group *group, uint64_t seed, size_t bytes)
{
    size_t count = bytes / sizeof(float);
    float *values = test_allocate(bytes);

    for (size_t i = 0; i < count; i++)
        values[i] = (float)term(seed, rank, i);
    CHECK_OK(QMP_comm_sum_float_array(group->comm, values, (int)count));
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == (float)sum_of_terms(group, seed, i));
    free(values);
}

static void single_values(struct group *group, uint64_t seed, UNUSED size_t bytes)
{
    int whole = term(seed, rank, 0), highest = whole;
    long double wide = whole;
    double maximum = whole;
    unsigned long bits = mix(seed, rank), all_bits = 0;

    CHECK_OK(QMP_comm_sum_int(group->comm, &whole));
    CHECK_OK(QMP_comm_sum_long_double(group->comm, &wide));
    CHECK_OK(QMP_comm_max_double(group->comm, &maximum));
    CHECK_OK(QMP_comm_xor_ulong(group->comm, &bits));
    for (int i = 0; i < group->size; i++) {
        int its = term(seed, group->members[i], 0);

        highest = its > highest ? its : highest;
        all_bits ^= mix(seed, group->members[i]);
    }
    CHECK(whole == sum_of_terms(group, seed, 0) && wide == whole);
    CHECK(maximum == highest && bits == all_bits);
}

/* Maps x to ax + b. Composing them is associative, and shows any change of order. */
struct line {
    uint64_t a, b;
};

static void compose(void *first_and_result, void *second)
{
    struct line *f = first_and_result, *g = second;

    *f = (struct line){g->a * f->a, g->a * f->b + g->b};
}

static struct line line_of(uint64_t seed, int member)
{
    return (struct line){mix(seed, member) | 1, mix(~seed, member)};
}

static void binary_reduction(struct group *group, uint64_t seed, UNUSED size_t bytes)
{
    struct line own = line_of(seed, rank), expected = {1, 0};

    CHECK_OK(QMP_comm_binary_reduction(group->comm, &own, sizeof own, compose));
    for (int i = 0; i < group->size; i++) {
        struct line next = line_of(seed, group->members[i]);

        compose(&expected, &next);
    }
    CHECK(own.a == expected.a && own.b == expected.b);
}

static void allgather(struct group *group, uint64_t seed, size_t bytes)
{
    size_t size = (size_t)group->size, each = bytes / size;
    char *all = test_allocate(bytes + each);

    bytes_fill(all + bytes, each, mix(seed, group->own));
    CHECK_OK(QMP_comm_allgather(group->comm, all, all + bytes, each));
    for (size_t i = 0; i < size; i++)
        bytes_check(all + i * each, each, mix(seed, (int64_t)i));
    free(all);
}

static void alltoall(struct group *group, uint64_t seed, size_t bytes)
{
    size_t size = (size_t)group->size, each = bytes / size;
    char *in = test_allocate(2 * bytes), *out = in + bytes;

    for (size_t i = 0; i < size; i++)
        bytes_fill(out + i * each, each, mix(mix(seed, group->own), (int64_t)i));
    CHECK_OK(QMP_comm_alltoall(group->comm, in, out, (int)each));
    for (size_t i = 0; i < size; i++)
        bytes_check(in + i * each, each, mix(mix(seed, (int64_t)i), group->own));
    free(in);
}

void run_collective(struct group *group)
{
    static void (*const kinds[])(struct group * group, uint64_t seed, size_t bytes) = {
        barrier,       broadcast,        sum_doubles, sum_floats, sum_fractions,
        single_values, binary_reduction, allgather,   alltoall};
    size_t kind = random_below(&group->rng, COUNT_OF(kinds));
    uint64_t seed = random_next(&group->rng);

    kinds[kind](group, seed, random_length(&group->rng, longest_message / 2));
}
