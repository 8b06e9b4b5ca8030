/* The command line. A letter that both perftest and the OSU benchmarks have is perftest's. */
#pragma once

#include "base/errmsg.h"

enum { OPTION_UNSET = -1, AXES = 4, WORDS_MAX = 64 };

enum memory { MEMORY_POOL, MEMORY_MALLOC, MEMORY_STRIDED, MEMORY_PINNED, MEMORY_ON_GPU };

enum thread_level { THREADS_SINGLE, THREADS_FUNNELED, THREADS_MULTIPLE };

extern const char *const memory_names[], *const thread_level_names[];

/* Which programs take an option. */
enum program { FOR_PERF = 1, FOR_IB = 2, FOR_BOTH = 3 };

struct options {
    int64_t sizes[2]; /* the first and the last of a sweep that doubles */
    int64_t iterations, microseconds;
    int64_t sleep_microseconds; /* or 0 */
    int64_t depth, post_list;
    int64_t memory; /* enum memory */
    int64_t block;
    int64_t lattice[AXES], grid[AXES], site_bytes; /* each is 0 if it is unset */
    int64_t tolerance, rounds;
    int64_t min_bandwidth; /* bytes per second, or 0 */
    double max_latency;    /* microseconds, or 0 */
    int64_t port, gid_index;
    int64_t gpu; /* unless the local rank chooses it */
    const char *device, *transport, *csv, *json;
    bool all_sizes, is_two_way, touches, verifies, for_threads, in_gigabits, uses_rdma_cm;
    enum thread_level thread_level; /* the highest that an option or a test asks for */
    bool wants_help, wants_version;
    bool is_reference; /* the words are cases of the reference benchmark, and not tests */

    const char *words[WORDS_MAX]; /* the arguments that are no options */
    size_t word_count;
    struct errmsg doubt; /* how an option was read that may have been meant otherwise, or "" */
};

/* Of QMP's own flags, which its start removes later, it takes only the grid. */
bool options_parse(struct options *options, enum program program, int argc, char *const argv[],
                   struct errmsg *err);

/* perftest has names with hyphens and names with underscores, and nobody remembers which. */
bool options_are_spelt_alike(const char *one, const char *other);

/* False if the options leave the sizes to the test. */
static inline bool options_name_sizes(const struct options *options)
{
    return options->sizes[0] != OPTION_UNSET;
}

/* In place of a size: that which the local lattice gives. */
#define LATTICE SIZE_MAX

struct sweep {
    size_t bytes, last;
};

static inline struct sweep options_sweep(const struct options *options, size_t usual_bytes)
{
    if (!options_name_sizes(options))
        return (struct sweep){usual_bytes, usual_bytes};
    return (struct sweep){(size_t)options->sizes[0], (size_t)options->sizes[1]};
}

/* Doubles the size; false if that is past the last. */
static inline bool sweep_advance(struct sweep *sweep)
{
    bool was_last = sweep->bytes >= sweep->last;

    sweep->bytes = max_size(2 * sweep->bytes, 1);
    return !was_last && sweep->bytes <= sweep->last;
}
