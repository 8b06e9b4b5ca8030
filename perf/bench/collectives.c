#include "collectives.h"

#include "buffer.h"
#include "machine.h"
#include "timing.h"

#include <inttypes.h>
#include <stdlib.h>

struct operands {
    const struct collective *collective;
    struct buffer data; /* a part for each rank, where the operation has them */
    struct buffer sent;
    size_t bytes, count;
    size_t
        spacing; /* of the elements that are set and checked; all of them lie beyond if none is */
    void *declared_sum;
    uint64_t iteration;
    struct stopwatch *stopwatch;
};

/* Small whole numbers, so that any order of adding gives the same, even in single precision. */
static int term(const struct operands *operands, int rank, size_t index)
{
    return (int)((operands->iteration + index) % 5) + rank % 2;
}

static int total(const struct operands *operands, size_t index)
{
    return ranks.count * term(operands, 0, index) + ranks.count / 2;
}

static void verify(const struct operands *operands, bool is_right, size_t index)
{
    if (!is_right)
        bench_fatal(
            "wrong result of %s at rank %d on %s: element %zu of %zu, in iteration %" PRIu64,
            operands->collective->name, ranks.own, host_of(ranks.own), index, operands->count,
            operands->iteration);
}

/* Untouched values stay zero, and so never overflow. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type
#define SUM_STEP(name, type, call)                                      \
    static void name(struct operands *operands)                         \
    {                                                                   \
        type *values = (type *)(void *)operands->data.shadow;           \
        size_t checked = operands->spacing ? operands->count : 0;       \
                                                                        \
        for (size_t i = 0; i < checked; i += operands->spacing)         \
            values[i] = (type)term(operands, ranks.own, i);             \
        call;                                                           \
        for (size_t i = 0; i < checked; i += operands->spacing)         \
            verify(operands, values[i] == (type)total(operands, i), i); \
    }
// NOLINTEND(bugprone-macro-parentheses)

static void run_declared_sum(struct operands *operands)
{
    if (!operands->declared_sum)
        operands->declared_sum = library_collectives.declare_sum(
            (double *)(void *)operands->data.start, operands->count);
    if (operands->spacing)
        buffer_upload(&operands->data);
    library_collectives.run_sum(operands->declared_sum);
    if (operands->spacing)
        buffer_download(&operands->data);
}

SUM_STEP(sum, double, library_sum(values, operands->count))
SUM_STEP(sum_floats, float, library_collectives.sum_floats(values, operands->count))
SUM_STEP(sum_extended, long double, library_collectives.sum_extended(values, operands->count))
SUM_STEP(sum_int, int, library_collectives.sum_int(values))
SUM_STEP(sum_by_function, double, library_collectives.sum_by_function(values, operands->count))
SUM_STEP(declared_sum, double, run_declared_sum(operands))

static void maximum(struct operands *operands)
{
    verify(operands, library_max(ranks.own) == ranks.count - 1, 0);
}

static void minimum(struct operands *operands)
{
    verify(operands, library_min(-ranks.own) == 1 - ranks.count, 0);
}

/* The terms cancel in pairs, but for the first and the last. */
static void exclusive_or(struct operands *operands)
{
    unsigned long value = (unsigned long)(ranks.own ^ (ranks.own + 1));

    library_collectives.exclusive_or(&value);
    verify(operands, value == (unsigned long)ranks.count, 0);
}

static void barrier(UNUSED struct operands *operands)
{
    library_barrier();
}

static void split(struct operands *operands)
{
    verify(operands, library_collectives.split() == ranks.own / 2, 0);
}

/* Without the barrier the root would run ahead, and this would measure a pipeline. */
static void broadcast(struct operands *operands)
{
    library_barrier();
    stopwatch_restart(operands->stopwatch);
    if (!ranks.own)
        buffer_write(&operands->data, 0, 0, operands->iteration);
    library_collectives.broadcast(operands->data.start, operands->bytes);
    buffer_check(&operands->data, 0, 0, operands->iteration);
}

static struct buffer part_of(const struct buffer *all, size_t bytes, int rank)
{
    char *start = all->start + (size_t)rank * bytes;

    return (struct buffer){start, bytes, bytes, 1, all->memory, all->spacing, .shadow = start};
}

static void check_parts(const struct operands *operands, int tag)
{
    for (int rank = 0; operands->spacing && rank < ranks.count; rank++) {
        struct buffer part = part_of(&operands->data, operands->bytes, rank);

        buffer_check(&part, rank, tag, operands->iteration);
    }
}

static void allgather(struct operands *operands)
{
    buffer_write(&operands->sent, ranks.own, 0, operands->iteration);
    library_allgather(operands->data.start, operands->sent.start, operands->bytes);
    check_parts(operands, 0);
}

static void alltoall(struct operands *operands)
{
    for (int rank = 0; operands->spacing && rank < ranks.count; rank++) {
        struct buffer part = part_of(&operands->sent, operands->bytes, rank);

        buffer_write(&part, ranks.own, rank, operands->iteration);
    }
    library_collectives.alltoall(operands->data.start, operands->sent.start, operands->bytes);
    check_parts(operands, ranks.own);
}

const struct collective collectives[] = {
    {"barrier", "the barrier", 0, true, barrier},
    {"broadcast", "a broadcast from the first rank, after a barrier", 1, false, broadcast},
    {"sum", "a sum of doubles", sizeof(double), false, sum},
    {"sum-float", "a sum of floats", sizeof(float), false, sum_floats},
    {"sum-extended", "a sum of long doubles", sizeof(long double), false, sum_extended},
    {"sum-int", "a sum of one int", sizeof(int), true, sum_int},
    {"declared-sum", "start and wait of a non-blocking sum", sizeof(double), false, declared_sum},
    {"binary-reduction", "a sum by a function of the program", sizeof(double), false,
     sum_by_function},
    {"max", "the maximum of one double", sizeof(double), true, maximum},
    {"min", "the minimum of one double", sizeof(double), true, minimum},
    {"xor", "the exclusive or of one long", sizeof(long), true, exclusive_or},
    {"allgather", "each rank's part to all ranks", 1, false, allgather},
    {"alltoall", "a part of its own from each rank to each", 1, false, alltoall},
    {"split", "splitting a communicator, and freeing the result", 0, true, split},
    {NULL},
};

static void repeat(void *state, uint64_t steps, struct stopwatch *stopwatch)
{
    struct operands *operands = state;

    operands->stopwatch = stopwatch;
    stopwatch_restart(stopwatch);
    while (steps--) {
        operands->iteration++;
        operands->collective->step(operands);
        stopwatch_lap(stopwatch);
    }
}

/* Collectives take only contiguous memory, and only the declared sum that of a GPU. */
static struct options with_usable_memory(struct options options,
                                         const struct collective *collective)
{
    options.block = 0;
    if (options.memory == MEMORY_STRIDED ||
        (options.memory == MEMORY_ON_GPU && collective->step != declared_sum))
        options.memory = MEMORY_POOL;
    return options;
}

struct row measure_collective(const struct options *options, const struct collective *collective,
                              size_t bytes)
{
    struct options usable = with_usable_memory(*options, collective);
    size_t element = collective->element_bytes, all_ranks = (size_t)ranks.count;
    struct operands operands = {collective, .count = collective->is_scalar ? 1 : bytes / element};
    bool gathers = collective->step == allgather, exchanges = collective->step == alltoall;

    operands.bytes = operands.count * element;
    operands.spacing = options->verifies  ? 1
                       : options->touches ? CACHE_LINE / max_size(element, 1)
                                          : 0;
    operands.data = buffer_create(&usable, operands.bytes * (gathers || exchanges ? all_ranks : 1));
    operands.sent = buffer_create(&usable, operands.bytes * (exchanges ? all_ranks : gathers));
    buffer_clear(&operands.data);
    buffer_clear(&operands.sent);
    struct row row = row_of(NULL, element ? &operands.data : NULL, ranks.count - 1);

    row.bytes = operands.bytes;
    row_set_times(&row, measure(options, (struct workload){repeat, &operands, 1}), 1);
    if (operands.declared_sum)
        library_collectives.free_sum(operands.declared_sum);
    buffer_destroy(&operands.data);
    buffer_destroy(&operands.sent);
    return row;
}
