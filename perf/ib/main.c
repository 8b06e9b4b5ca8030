/*
 * qmp_ib_lat and qmp_ib_bw: one workload over bare verbs and over QMP, in turns, so that a drift of
 * the machine meets both alike.
 */
#include "bare.h"
#include "bench/buffer.h"
#include "bench/histogram.h"
#include "bench/pairs.h"
#include "bench/program.h"
#include "help/qmp_ib_bw.h"
#include "help/qmp_ib_lat.h"

#include <stdlib.h>

struct comparison {
    const char *program, *help, *test, *summary;
    enum bare_verb verb;
    size_t usual_bytes;
    struct row (*measure)(const struct options *options, const struct backend *backend,
                          size_t bytes);
    enum figure measured, of_verbs, of_library;
};

static const struct comparison comparisons[] = {
    {"qmp_ib_lat", qmp_ib_lat_help, "ib-lat", "half a round trip, by bare SENDs and by QMP",
     BARE_SEND, 8, measure_latency, T_MEDIAN, T_BARE, T_LIBRARY},
    {"qmp_ib_bw", qmp_ib_bw_help, "ib-bw", "bandwidth, by bare WRITEs and by QMP", BARE_WRITE,
     64 * KIB, measure_bandwidth, BANDWIDTH, BANDWIDTH_BARE, BANDWIDTH_LIBRARY},
};

static const struct comparison *const comparison = &comparisons[MEASURES_BANDWIDTH];

static void prepare(UNUSED struct options *options)
{
    bare_confine_library();
}

static bool accepts(const struct options *options, struct errmsg *err)
{
    if (options->word_count)
        return errmsg_set(err, "\"%.80s\" is no option; the launcher chooses the hosts",
                          options->words[0]);
    return pairs_can_be_formed(err);
}

static struct row compare(const struct options *options, size_t bytes)
{
    const struct backend *const backends[] = {&bare_verbs, &library};
    size_t rounds = (size_t)options->rounds;
    double *of_verbs = allocate(4 * rounds, sizeof *of_verbs), *of_library = of_verbs + rounds;
    double *ratios = of_library + rounds, *differences = ratios + rounds;
    struct row row =
        row_of(options->is_two_way && MEASURES_BANDWIDTH ? "ib-bibw" : comparison->test,
               &(struct buffer){.bytes = bytes, .memory = MEMORY_POOL}, pair_partner());

    for (size_t round = 0; round < rounds; round++) {
        for (size_t turn = round; turn < round + 2; turn++) {
            struct row measured = comparison->measure(options, backends[turn % 2], bytes);

            (turn % 2 ? of_library : of_verbs)[round] = measured.figures[comparison->measured];
            row.iterations += turn % 2 * measured.iterations;
        }
        ratios[round] = of_verbs[round] > 0 ? of_library[round] / of_verbs[round] : 1;
        differences[round] = of_library[round] - of_verbs[round];
    }
    row.figures[comparison->of_verbs] = median_of(of_verbs, rounds);
    row.figures[comparison->of_library] = median_of(of_library, rounds);
    if (bytes || !MEASURES_BANDWIDTH)
        row.figures[RATIO] = median_of(ratios, rounds);
    if (!MEASURES_BANDWIDTH)
        row.figures[T_OVERHEAD] = median_of(differences, rounds);
    free(of_verbs);
    return row;
}

static bool run(const struct options *options)
{
    struct sweep sweep = options_sweep(options, comparison->usual_bytes);
    struct errmsg reason;

    if (!bare_open(comparison->verb, &reason))
        bench_fatal("%s needs an RDMA port: %s", comparison->program, reason.text);
    pairs_become_neighbours();
    report_heading("%s on %s; medians of %d turns", comparison->summary, bare_port_name(),
                   (int)options->rounds);
    if (!MEASURES_BANDWIDTH)
        note_latency_options(options);
    do {
        struct row row = compare(options, sweep.bytes);

        report_row(&row);
    } while (sweep_advance(&sweep));
    return true;
}

int main(int argc, char **argv)
{
    int status = benchmark_main(
        &(struct benchmark){comparison->program, FOR_IB, comparison->help, prepare, accepts, run},
        argc, argv);

    bare_close();
    return status;
}
