/* qmp-perf, on any backend: the tests that there are, and the sweep over their sizes. */
#include "base/parse.h"
#include "clients/clients.h"
#include "collectives.h"
#include "grid.h"
#include "halos.h"
#include "help/qmp-perf.h"
#include "links.h"
#include "pairs.h"
#include "program.h"
#include "reference.h"

enum kind { BETWEEN_PAIRS, ON_HALOS, OF_LINKS };

struct test {
    const char *name, *summary;
    enum kind kind;
    size_t usual_bytes;
    struct row (*measure)(const struct options *options, size_t bytes);
};

static struct row latency(const struct options *options, size_t bytes)
{
    return measure_latency(options, &library, bytes);
}

static struct row bandwidth(const struct options *options, size_t bytes)
{
    return measure_bandwidth(options, &library, bytes);
}

static struct row two_way_bandwidth(const struct options *options, size_t bytes)
{
    struct options both_ways = *options;

    both_ways.is_two_way = true;
    return bandwidth(&both_ways, bytes);
}

static const struct test tests[] = {
    {"lat", "latency: half a round trip", BETWEEN_PAIRS, 8, latency},
    {"bw", "bandwidth, summed over the pairs", BETWEEN_PAIRS, 64 * KIB, bandwidth},
    {"bibw", "bandwidth in both directions; the same as bw -b", BETWEEN_PAIRS, 64 * KIB,
     two_way_bandwidth},
    {"rate", "message rate: bw with short messages", BETWEEN_PAIRS, 8, bandwidth},
    {"halo", "the exchange of a lattice's faces, as one multiple", ON_HALOS, LATTICE, measure_halo},
    {"overlap", "how much of that exchange hides behind as long a computation", ON_HALOS, LATTICE,
     measure_overlap},
    {"declare", "declaring and freeing that exchange, per message", ON_HALOS, LATTICE,
     measure_declaring},
    {"churn", "allocating, declaring, one exchange, and freeing", ON_HALOS, LATTICE, measure_churn},
    {"links", "each pair of neighbours, verified: latency at 8 bytes, bandwidth, a verdict",
     OF_LINKS, MIB, NULL},
    {NULL},
};

static bool names_test(const char *word, const struct test *test)
{
    return parse_is_word(word, test->name) || (parse_is_word(word, "all") && test->measure);
}

static bool names_collective(const char *word, const struct collective *collective)
{
    return parse_is_word(word, collective->name) || parse_is_word(word, "collectives") ||
           parse_is_word(word, "all");
}

/* The links are always verified, so a run of nothing else is reported as such. */
static void prepare_links(struct options *options)
{
    for (size_t i = 0; i < options->word_count; i++)
        if (!parse_is_word(options->words[i], "links"))
            return;
    options->verifies |= options->word_count > 0;
}

/* Every client packs what it sends, and reads what it gets. */
static void prepare_client(const struct client *client, struct options *options)
{
    options->touches = true;
    if (client->thread_level > options->thread_level)
        options->thread_level = client->thread_level;
}

static void prepare(struct options *options)
{
    prepare_links(options);
    for (size_t i = 0; i < options->word_count; i++)
        for (const struct client *client = clients; client->name; client++)
            if (client_is_named(client, options->words[i]))
                prepare_client(client, options);
}

/* An odd job is no reason to refuse the rest of "all". */
static bool is_left_out(const char *word, const struct test *test)
{
    return parse_is_word(word, "all") && test->kind == BETWEEN_PAIRS && ranks.count % 2;
}

static bool can_run(const struct test *test, const struct options *options, struct errmsg *err)
{
    if (test->kind == BETWEEN_PAIRS)
        return pairs_can_be_formed(err);
    if (test->kind == ON_HALOS)
        return halos_fit(options, err);
    if (ranks.count == 1)
        return errmsg_set(err, "a job of one rank has no links");
    if (options->microseconds != OPTION_UNSET)
        return errmsg_set(err, "it takes -n, and not -D");
    return grid_fits(options, err);
}

static bool accepts_word(const char *word, const struct options *options, struct errmsg *err)
{
    bool is_known = false;
    struct errmsg reason;

    for (const struct test *test = tests; test->name; test++) {
        if (names_test(word, test) && !is_left_out(word, test) && !can_run(test, options, &reason))
            return errmsg_set(err, "%s: %s", test->name, reason.text);
        is_known |= names_test(word, test);
    }
    for (const struct collective *each = collectives; each->name; each++)
        is_known |= names_collective(word, each);
    for (const struct client *client = clients; client->name; client++) {
        if (client_is_named(client, word) && !client_fits(client, options, &reason))
            return errmsg_set(err, "%s: %s", client->name, reason.text);
        is_known |= client_is_named(client, word);
    }
    return is_known || errmsg_set(err,
                                  "there is no test \"%.80s\", and no server to name: "
                                  "the launcher chooses the hosts",
                                  word);
}

static bool accepts(const struct options *options, struct errmsg *err)
{
    if (options->is_reference)
        return reference_accepts(options, err);
    if (library_is_baseline)
        return errmsg_set(err, "the memcpy baseline runs only --reference");
    for (size_t i = 0; i < options->word_count; i++)
        if (!accepts_word(options->words[i], options, err))
            return false;
    return options->word_count || errmsg_set(err, "name a test, such as lat, bw, halo or all");
}

static void announce(const struct test *test, const struct options *options)
{
    struct grid grid = grid_of(options);

    if (test->kind == BETWEEN_PAIRS)
        report_heading("%s: %s%s", test->name, test->summary,
                       options->is_two_way && test->measure == bandwidth ? "; both ways" : "");
    else
        report_heading("%s: %s; grid %dx%dx%dx%d", test->name, test->summary, grid.extents[0],
                       grid.extents[1], grid.extents[2], grid.extents[3]);
}

static const char *name_in_rows(const struct test *test, const struct options *options)
{
    if (!options->is_two_way || test->measure != bandwidth)
        return test->name;
    return test->usual_bytes > 8 ? "bibw" : "birate";
}

static bool run_test(const struct test *test, const struct options *options)
{
    struct sweep sweep = options_sweep(options, test->usual_bytes);
    struct grid grid = grid_of(options);

    announce(test, options);
    if (test->measure == latency)
        note_latency_options(options);
    if (test->kind == BETWEEN_PAIRS)
        pairs_become_neighbours();
    else
        library_name_neighbours(grid.extents, AXES, 0);
    if (test->kind == OF_LINKS)
        return check_links(options, sweep.last);
    do {
        struct row row = test->measure(options, sweep.bytes);

        row.test = name_in_rows(test, options);
        report_row(&row);
    } while (sweep_advance(&sweep));
    return true;
}

static void run_collective(const struct collective *collective, const struct options *options)
{
    struct sweep sweep = options_sweep(options, 8);

    report_heading("%s: %s", collective->name, collective->summary);
    sweep.bytes = max_size(sweep.bytes, collective->element_bytes);
    do {
        struct row row = measure_collective(options, collective, sweep.bytes);

        row.test = collective->name;
        report_row(&row);
    } while (!collective->is_scalar && sweep_advance(&sweep));
}

static bool run(const struct options *options)
{
    bool has_passed = true;

    if (options->is_reference) {
        reference_run(options);
        return true;
    }
    for (size_t i = 0; i < options->word_count; i++) {
        for (const struct test *test = tests; test->name; test++)
            if (is_left_out(options->words[i], test))
                report_note("%s is left out: it needs an even number of ranks", test->name);
            else if (names_test(options->words[i], test))
                has_passed &= run_test(test, options);
        for (const struct collective *each = collectives; each->name; each++)
            if (names_collective(options->words[i], each))
                run_collective(each, options);
        for (const struct client *client = clients; client->name; client++)
            if (client_is_named(client, options->words[i]))
                client_run(client, options);
    }
    return has_passed;
}

int main(int argc, char **argv)
{
    return benchmark_main(
        &(struct benchmark){library_program, FOR_PERF, qmp_perf_help, prepare, accepts, run}, argc,
        argv);
}
