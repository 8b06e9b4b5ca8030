/* The statistics and the command line of the benchmarks. */
#include "bench/histogram.h"
#include "bench/options.h"
#include "check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TEST(percentiles_agree_with_those_of_the_sorted_times)
{
    static const unsigned per_milles[] = {1, 500, 990, 999, 1000};
    static struct histogram histogram;
    double times[3000];
    uint64_t seed = 6;

    for (int round = 0; round < 200; round++) {
        size_t count = 1 + random_below(&seed, COUNT_OF(times));
        size_t range = (size_t)1 << random_below(&seed, 41);
        double sum = 0;

        histogram_clear(&histogram);
        for (size_t i = 0; i < count; i++) {
            sum += times[i] = (double)random_below(&seed, range);
            histogram_add(&histogram, (uint64_t)times[i]);
        }
        median_of(times, count);
        CHECK(histogram.lowest == times[0] && histogram.highest == times[count - 1]);
        CHECK(histogram_mean(&histogram) == sum / (double)count);
        for (size_t i = 0; i < COUNT_OF(per_milles); i++) {
            double exact = times[(count * per_milles[i] + 999) / 1000 - 1];

            test_context("%zu times below %zu, at %u per mille", count, range, per_milles[i]);
            CHECK(fabs(histogram_percentile(&histogram, per_milles[i]) - exact) <=
                  (exact < 1024 ? 0 : exact / 1000));
        }
    }
}

TEST(the_deviation_and_the_median_of_known_times)
{
    static struct histogram histogram;
    double times[] = {9, 2, 4, 4, 5, 4, 5, 7};

    histogram_clear(&histogram);
    for (size_t i = 0; i < COUNT_OF(times); i++)
        histogram_add(&histogram, (uint64_t)times[i]);
    CHECK(histogram_deviation(&histogram) == 2);
    CHECK(median_of(times, 8) == 4.5 && median_of(times, 7) == 4);
    histogram_add(&histogram, UINT64_MAX);
    CHECK(histogram_percentile(&histogram, 1000) > 1e12);
}

static struct options options;
static struct errmsg err;

#define PARSES(...)                                                                    \
    options_parse(&options, FOR_PERF, COUNT_OF(((char *[]){"qmp-perf", __VA_ARGS__})), \
                  (char *[]){"qmp-perf", __VA_ARGS__}, &err)

TEST(benchmark_flags_work_as_people_type_them)
{
    CHECK(
        PARSES("-Fbs64KiB", "bw", "--iters=0x10", "-qmp-geom", "1", "2", "--report-gbits", "lat"));
    CHECK(options.is_two_way && options.in_gigabits && options.word_count == 2);
    CHECK(options.sizes[0] == 65536 && options.sizes[1] == 65536 && options.iterations == 16);
    CHECK(PARSES("-s", " 0 : 1.5k\r", "--memory", "Strided ", "-D", "0.5"));
    CHECK(options.sizes[0] == 0 && options.sizes[1] == 1536 && options.block == 256);
    CHECK_EQUAL(options.microseconds, 500000);
    CHECK(PARSES("-D20ms", "-L", "4x6X8, 10", "--grid=2"));
    CHECK(options.microseconds == 20000 && options.lattice[3] == 10 && options.grid[3] == 2);
    CHECK(PARSES("--max-lat", "1.5us", "--min-bw", "2G"));
    CHECK(options.max_latency == 1.5 && options.min_bandwidth == INT64_C(2) << 30);
    CHECK(PARSES("-a"));
    struct sweep sweep = options_sweep(&options, 0);
    int sizes = 1;

    while (sweep_advance(&sweep))
        sizes++;
    CHECK_EQUAL(sizes, 23);
}

static bool grid_is(int64_t x, int64_t y, int64_t z, int64_t t)
{
    return memcmp(options.grid, (int64_t[]){x, y, z, t}, sizeof options.grid) == 0;
}

TEST(the_geometry_is_the_grid_unless_one_is_given)
{
    CHECK(PARSES("-qmp-geom", "4", "2", "halo") && grid_is(4, 2, 1, 1));
    CHECK(PARSES("-qmp-job", "2", "1", "-qmp-geom", "4", "3") && grid_is(2, 3, 1, 1));
    CHECK(PARSES("--grid", "1,2,1,2", "-qmp-geom", "4") && grid_is(1, 2, 1, 2));
    CHECK(PARSES("-qmp-job", "2", "-qmp-logic-map", "1", "0") && grid_is(0, 0, 0, 0));
}

#define REFUSES(words, ...) (CHECK(!PARSES(__VA_ARGS__)), CHECK_CONTAINS(err.text, words))

TEST(wrong_benchmark_flags_are_named)
{
    REFUSES("--size takes a size such as 8 or 64k, or MIN:MAX, from 0 to 1073741824", "-s", "2G");
    REFUSES("and not \"8:4\"", "-s", "8:4");
    REFUSES("and not \"%n\"", "-n", "%n");
    REFUSES("--iters takes a whole number", "-n");
    REFUSES("--iters takes a whole number", "-n", "0");
    REFUSES("--duration takes a time", "-D", "5x");
    REFUSES("--max-lat takes microseconds", "--max-lat", "2ms");
    REFUSES("--max-lat takes microseconds", "--max-lat", "0");
    REFUSES("--max-lat takes microseconds", "--max-lat", "nan");
    REFUSES("--lattice takes four extents", "-L", "8,8,8");
    REFUSES("--memory takes pool, malloc", "--memory=heap");
    REFUSES("--all takes no value", "--all=yes");
    REFUSES("there is no option -j", "-bj");
    REFUSES("there is no option --siz", "--siz", "8");
    REFUSES("there is no option --sizes", "--sizes", "8");
    REFUSES("there is no option --rounds", "--rounds", "8");
    REFUSES("there is no option -", "--");
    REFUSES("-n and -D exclude", "-n1", "-D1");
    REFUSES("-a, -s and -L exclude", "-a", "-s8");
    REFUSES("its own size, memory and layout", "--reference", "-s8");
    REFUSES("its own size, memory and layout", "--reference", "-a");
    REFUSES("its own size, memory and layout", "--reference", "-L4");
    REFUSES("its own size, memory and layout", "--reference", "--site-bytes=8");
    REFUSES("its own size, memory and layout", "--reference", "--memory=malloc");
    REFUSES("its own size, memory and layout", "--reference", "--block=8");
    REFUSES("-i needs -d", "-i1");
    REFUSES("the same file", "--csv=-", "--json=-");
}

static bool sizes_are(int64_t first, int64_t last)
{
    return options.sizes[0] == first && options.sizes[1] == last;
}

TEST(a_command_line_of_perftest_is_taken)
{
    CHECK(PARSES("bw", "-d", "mlx5_0", "-i", "1", "-x", "3", "-q", "1", "-c", "RC", "-R", "-F"));
    CHECK(options.uses_rdma_cm && !options.verifies && options.word_count == 1);
    CHECK(options.port == 1 && options.gid_index == 3 && !options.doubt.text[0]);
    CHECK(PARSES("-FcRC", "--connection=rc") && !options.verifies);
    CHECK(PARSES("-c", "lat") && options.verifies && options.word_count == 1);
    CHECK(PARSES("-cR") && options.verifies && options.uses_rdma_cm);
    CHECK(PARSES("--use_cuda", "lat") && options.memory == MEMORY_ON_GPU);
    CHECK(options.gpu == OPTION_UNSET && options.word_count == 1);
    CHECK(PARSES("--use_cuda=2") && options.memory == MEMORY_ON_GPU && options.gpu == 2);
    CHECK(PARSES("--use_cuda", "1") && options.gpu == 1 && !options.word_count);
}

TEST(a_command_line_of_osu_is_taken)
{
    CHECK(PARSES("bw", "-m", "2:1024", "-W", "8", "--iterations", "7", "-c", "D", "D"));
    CHECK(sizes_are(2, 1024) && options.depth == 8 && options.iterations == 7);
    CHECK(options.verifies && options.memory == MEMORY_ON_GPU && options.word_count == 1);
    CHECK(PARSES("-m", "128") && sizes_are(1, 128));
    CHECK(PARSES("-m:1024") && sizes_are(1, 1024));
    CHECK(PARSES("-m", "8:") && sizes_are(8, 4 * MIB));
    CHECK(PARSES("--message-size", "4096") && sizes_are(1, 4096));
    CHECK(PARSES("-d", "cuda") && options.memory == MEMORY_ON_GPU && !options.device);
    CHECK(PARSES("-d", "cuda", "H", "H") && options.memory == MEMORY_POOL);
    CHECK(PARSES("-m", "1:8", "--gid-index", "3") && options.gid_index == 3);
}

TEST(no_habit_is_silently_misread)
{
    REFUSES("-m 4096 is an MTU in perftest, and a last size in OSU", "-m", "4096");
    REFUSES("-s MIN:MAX", "--mtu=1024");
    REFUSES("in OSU, -x is the warm-up", "-x", "100", "-m", "1:8");
    REFUSES("in OSU, -i is the iterations", "-d", "cuda", "-i", "100");
    REFUSES("write --tx-depth", "-t", "4", "D", "D");
    REFUSES("-n gives the iterations", "-i", "100");
    REFUSES("-n gives the iterations", "-i", "1000");
    CHECK(PARSES("-x", "100"));
    CHECK_CONTAINS(options.doubt.text, "-x is the GID index");
    REFUSES("--qp takes only 1, and not \"4\"; QMP chooses", "-q", "4");
    REFUSES("--connection takes only RC, and not \"UD\"", "-c", "UD");
    REFUSES("D H cannot be measured", "D", "H");
    REFUSES("MD MD cannot be measured", "MD", "MD");
    REFUSES("-d rocm cannot be measured here; for a CUDA GPU", "-d", "rocm");
    REFUSES("the number of a GPU", "--use_cuda=all");
    REFUSES("there is no option -p; the launcher", "-p", "18515");
    REFUSES("QMP_VERBS_SERVICE_LEVEL", "-S", "1");
    REFUSES("there is no option --out_json_file; use --json", "--out_json_file=x");
    REFUSES("-W is the window", "-W", "counters/port_xmit_data");
}
