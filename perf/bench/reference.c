#include "reference.h"

#include "base/parse.h"
#include "collectives.h"
#include "halos.h"
#include "pairs.h"

#include <math.h>
#include <string.h>

struct pattern {
    const char *summary;
    struct row (*measure)(const struct options *options, size_t bytes);
    const char *collective; /* by its name, in place of `measure` */
};

struct reference_case {
    const char *name;
    const struct pattern *pattern;
    size_t bytes;
    enum memory memory;
    bool has_baseline;
    int block;
};

static struct row latency(const struct options *options, size_t bytes)
{
    return measure_latency(options, &library, bytes);
}

static const struct pattern pingpong = {"half a round trip", latency};
static const struct pattern halo = {"8 faces each way, as one multiple", measure_halo};
static const struct pattern churn = {"allocating, declaring, exchanging and freeing 8 faces",
                                     measure_churn};
static const struct pattern sum = {"a sum of doubles", NULL, "sum"};
static const struct pattern barrier = {"the barrier", NULL, "barrier"};
static const struct pattern broadcast = {"a barrier and a broadcast", NULL, "broadcast"};

/* Results are compared by name across releases, so a case never changes; add another instead. */
static const struct reference_case cases[] = {
    {"pingpong-8", &pingpong, 8, MEMORY_POOL, true},
    {"halo-256", &halo, 256, MEMORY_POOL, true},
    {"halo-4k", &halo, 4 * KIB, MEMORY_POOL, true},
    {"halo-48k", &halo, 48 * KIB, MEMORY_POOL, true},
    {"halo-768k", &halo, 768 * KIB, MEMORY_POOL, true},
    {"halo-4k-malloc", &halo, 4 * KIB, MEMORY_MALLOC},
    {"halo-48k-malloc", &halo, 48 * KIB, MEMORY_MALLOC},
    {"halo-768k-malloc", &halo, 768 * KIB, MEMORY_MALLOC},
    {"halo-1536k-malloc", &halo, 1536 * KIB, MEMORY_MALLOC},
    {"strided-48k", &halo, 48 * KIB, MEMORY_STRIDED, true, .block = 192},
    {"churn-4k", &churn, 4 * KIB, MEMORY_POOL, true},
    {"churn-48k", &churn, 48 * KIB, MEMORY_POOL, true},
    {"sum-1", &sum, sizeof(double), MEMORY_MALLOC, true},
    {"sum-1024", &sum, 1024 * sizeof(double), MEMORY_MALLOC},
    {"barrier", &barrier, 0, MEMORY_MALLOC, true},
    {"broadcast-64k", &broadcast, 64 * KIB, MEMORY_MALLOC},
    {NULL},
};

static const struct reference_case *find_case(const char *word)
{
    for (const struct reference_case *each = cases; each->name; each++)
        if (parse_is_word(word, each->name))
            return each;
    return NULL;
}

bool reference_accepts(const struct options *options, struct errmsg *err)
{
    for (size_t i = 0; i < options->word_count; i++)
        if (!find_case(options->words[i]))
            return errmsg_set(err, "--reference has no case \"%.80s\"", options->words[i]);
    return ranks.count == 2 ||
           errmsg_set(err, "--reference takes 2 ranks, and this job has %d", ranks.count);
}

static struct row measure_case(const struct reference_case *chosen, struct options options)
{
    const struct pattern *pattern = chosen->pattern;
    const struct collective *collective = collectives;

    options.memory = chosen->memory;
    options.block = chosen->block;
    if (pattern->measure)
        return pattern->measure(&options, chosen->bytes);
    while (strcmp(collective->name, pattern->collective) != 0)
        collective++;
    return measure_collective(&options, collective, chosen->bytes);
}

static void run_case(const struct reference_case *chosen, const struct options *options)
{
    report_heading("%s: %s", chosen->name, chosen->pattern->summary);
    struct row row = measure_case(chosen, *options);

    row.test = chosen->name;
    /* A few means over batches say nothing of how single steps are spread. */
    row.figures[T_DEVIATION] = row.figures[T_99] = row.figures[T_999] = NAN;
    report_row(&row);
}

static bool is_named(const struct reference_case *each, const struct options *options)
{
    for (size_t i = 0; i < options->word_count; i++)
        if (find_case(options->words[i]) == each)
            return true;
    return false;
}

void reference_run(const struct options *options)
{
    pairs_become_neighbours();
    for (const struct reference_case *each = cases; each->name; each++) {
        if (options->word_count && !is_named(each, options))
            continue;
        if (!library_is_baseline || each->has_baseline)
            run_case(each, options);
        else if (options->word_count)
            report_note("%s is left out: it has no memcpy baseline", each->name);
    }
}
