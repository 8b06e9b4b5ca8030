#include "options.h"

#include "base/parse.h"
#include "library.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(member) offsetof(struct options, member)
#define BYTES_MAX (INT64_C(1) << 30)

enum { USUAL_SITE_BYTES = 96 };

enum value { FLAG, COUNT, SIZE, SIZES, SECONDS, LATENCY, EXTENTS, MEMORY, NAME, PATH };

struct option {
    char letter;
    const char *name;
    enum program programs;
    enum value value;
    size_t offset;
    int64_t lowest, highest;
};

const char *const memory_names[] = {"pool", "malloc", "strided", "device", NULL};

/* The texts in perf/help say what they mean. */
static const struct option table[] = {
    {'s', "size", FOR_BOTH, SIZES, FIELD(sizes), 0, BYTES_MAX},
    {'a', "all", FOR_BOTH, FLAG, FIELD(all_sizes)},
    {'n', "iters", FOR_BOTH, COUNT, FIELD(iterations), 1, INT64_C(1) << 40},
    {'D', "duration", FOR_BOTH, SECONDS, FIELD(microseconds), 1, INT64_C(1000000000000)},
    {'b', "bidirectional", FOR_BOTH, FLAG, FIELD(is_two_way)},
    {'t', "tx-depth", FOR_BOTH, COUNT, FIELD(depth), 1, MESSAGES_MAX},
    {'l', "post_list", FOR_BOTH, COUNT, FIELD(post_list), 1, MESSAGES_MAX},
    {'d', "ib-dev", FOR_BOTH, NAME, FIELD(device)},
    {'i', "ib-port", FOR_BOTH, COUNT, FIELD(port), 1, 255},
    {'x', "gid-index", FOR_BOTH, COUNT, FIELD(gid_index), 0, 255},
    {0, "reference", FOR_PERF, FLAG, FIELD(is_reference)},
    {0, "transport", FOR_PERF, NAME, FIELD(transport)},
    {0, "memory", FOR_PERF, MEMORY, FIELD(memory)},
    {0, "block", FOR_PERF, SIZE, FIELD(block), 1, BYTES_MAX},
    {0, "touch", FOR_BOTH, FLAG, FIELD(touches)},
    {'c', "verify", FOR_BOTH, FLAG, FIELD(verifies)},
    {'L', "lattice", FOR_PERF, EXTENTS, FIELD(lattice), 1, 1024},
    {0, "site-bytes", FOR_PERF, SIZE, FIELD(site_bytes), 1, MIB},
    {0, "grid", FOR_PERF, EXTENTS, FIELD(grid), 1, INT32_MAX},
    {0, "sleep", FOR_PERF, SECONDS, FIELD(sleep_microseconds), 1, 10000000},
    {0, "tolerance", FOR_PERF, COUNT, FIELD(tolerance), 1, 100000000},
    {0, "min-bw", FOR_PERF, SIZE, FIELD(min_bandwidth), 1, INT64_C(1) << 40},
    {0, "max-lat", FOR_PERF, LATENCY, FIELD(max_latency)},
    {0, "rounds", FOR_IB, COUNT, FIELD(rounds), 1, 1000},
    {0, "threads", FOR_BOTH, FLAG, FIELD(for_threads)},
    {0, "csv", FOR_BOTH, PATH, FIELD(csv)},
    {0, "json", FOR_BOTH, PATH, FIELD(json)},
    {0, "report_gbits", FOR_BOTH, FLAG, FIELD(in_gigabits)},
    {'F', "CPU-freq", FOR_BOTH, FLAG, FIELD(is_ignored)},
    {'h', "help", FOR_BOTH, FLAG, FIELD(wants_help)},
    {'V', "version", FOR_BOTH, FLAG, FIELD(wants_version)},
    {'v', "version", FOR_BOTH, FLAG, FIELD(wants_version)},
};

static bool is_within(const struct option *option, int64_t value)
{
    return value >= option->lowest && value <= option->highest;
}

/* Returns how many numbers the list has, or 0 if it is malformed. */
static size_t parse_list(const struct option *option, const char *list, const char *separators,
                         int64_t values[], size_t room)
{
    bool (*parse)(const char *, int64_t *) = option->value == SIZES ? parse_size : parse_integer;
    size_t count = 0;

    for (char item[64]; list; count++)
        if (count == room || !parse_next_item(&list, separators, item, sizeof item) ||
            !parse(item, &values[count]) || !is_within(option, values[count]))
            return 0;
    return count;
}

static bool parse_sizes(const struct option *option, const char *text, int64_t sizes[2])
{
    size_t count = parse_list(option, text, ":", sizes, 2);

    if (count == 1)
        sizes[1] = sizes[0];
    return count && sizes[0] <= sizes[1];
}

/* One number stands for all axes. */
static bool parse_extents(const struct option *option, const char *text, int64_t extents[AXES])
{
    size_t count = parse_list(option, text, ",xX", extents, AXES);

    for (size_t axis = 1; count == 1 && axis < AXES; axis++)
        extents[axis] = extents[0];
    return count == 1 || count == AXES;
}

/* Latencies need fractions of a microsecond, which parse_duration does not keep. */
static bool parse_latency(const char *text, double *microseconds)
{
    char *unit;

    *microseconds = strtod(text, &unit);
    return *microseconds > 0 && isfinite(*microseconds) &&
           (parse_is_word(unit, "") || parse_is_word(unit, "us"));
}

static bool parse_memory(const char *text, int64_t *memory)
{
    for (*memory = 0; memory_names[*memory]; ++*memory)
        if (parse_is_word(text, memory_names[*memory]))
            return true;
    return false;
}

static bool store(const struct option *option, const char *text, void *field)
{
    switch (option->value) {
    case FLAG:
        return *(bool *)field = true;
    case COUNT:
        return parse_integer(text, field) && is_within(option, *(int64_t *)field);
    case SIZE:
        return parse_size(text, field) && is_within(option, *(int64_t *)field);
    case SIZES:
        return parse_sizes(option, text, field);
    case SECONDS:
        return parse_duration(text, 1000000, field) && is_within(option, *(int64_t *)field);
    case LATENCY:
        return parse_latency(text, field);
    case EXTENTS:
        return parse_extents(option, text, field);
    case MEMORY:
        return parse_memory(text, field);
    default:
        *(const char **)field = text;
        return *text && (option->value == PATH || strlen(text) < NAME_BYTES);
    }
}

static bool refuse(const struct option *option, const char *text, struct errmsg *err)
{
    static const char *const forms[] = {
        [COUNT] = "a whole number",
        [SIZE] = "a size such as 192 or 4k",
        [SIZES] = "a size such as 8 or 64k, or MIN:MAX",
        [SECONDS] = "a time such as 5, 0.5 or 20ms",
        [LATENCY] = "microseconds, such as 2 or 1.5",
        [EXTENTS] = "four extents such as 8,8,8,16",
        [MEMORY] = "pool, malloc, strided or device",
        [NAME] = "a short name",
        [PATH] = "a file's name, or -",
    };

    errmsg_set(err, "--%s takes %s", option->name, forms[option->value]);
    if (option->highest && option->value != SECONDS)
        errmsg_append(err, ", from %" PRId64 " to %" PRId64, option->lowest, option->highest);
    if (text)
        errmsg_append(err, ", and not \"%.80s\"", text);
    return false;
}

/* perftest has names with hyphens and names with underscores, and nobody remembers which. */
static bool is_named(const struct option *option, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (name[i] != option->name[i] &&
            !(strchr("-_", name[i]) && option->name[i] && strchr("-_", option->name[i])))
            return false;
    return !option->name[length];
}

struct parser {
    struct options *options;
    enum program program;
    char *const *next, *const *end;
    struct errmsg *err;
    int64_t geometry[AXES], jobs[AXES]; /* of -qmp-geom and -qmp-job */
};

/* By its letter if `length` is 0. */
static const struct option *find(const struct parser *parser, const char *name, size_t length)
{
    for (const struct option *option = table; option < table + COUNT_OF(table); option++)
        if (option->programs & parser->program &&
            (length ? is_named(option, name, length) : *name && option->letter == *name))
            return option;
    errmsg_set(parser->err, "there is no option %s%.*s", length ? "--" : "-",
               length ? (int)min_size(length, 80) : 1, name);
    return NULL;
}

/* `text` is NULL unless the value came in the option's own argument. */
static bool take(struct parser *parser, const struct option *option, const char *text)
{
    if (option->value == FLAG && text)
        return errmsg_set(parser->err, "--%s takes no value", option->name);
    if (option->value != FLAG && !text) {
        if (parser->next == parser->end)
            return refuse(option, NULL, parser->err);
        text = *parser->next++;
    }
    return store(option, text, (char *)parser->options + option->offset) ||
           refuse(option, text, parser->err);
}

static bool take_long(struct parser *parser, const char *name)
{
    size_t length = strcspn(name, "=");
    const struct option *option = find(parser, length ? name : "-", length);

    return option && take(parser, option, name[length] ? name + length + 1 : NULL);
}

static bool take_letters(struct parser *parser, const char *letters)
{
    for (; *letters; letters++) {
        const struct option *option = find(parser, letters, 0);

        if (!option)
            return false;
        if (option->value != FLAG)
            return take(parser, option, letters[1] ? letters + 1 : NULL);
        take(parser, option, NULL);
    }
    return true;
}

/* QMP judges its own flags when it starts. Axes without a number get 1. */
static void take_numbers(struct parser *parser, int64_t extents[AXES])
{
    int64_t number;

    for (size_t axis = 0; axis < AXES; axis++)
        extents[axis] = 1;
    for (size_t axis = 0; parser->next < parser->end && parse_integer(*parser->next, &number);
         axis++) {
        if (axis < AXES && number > 1)
            extents[axis] = number;
        parser->next++;
    }
}

/* From the command line and not from QMP, so that the build over MPI has the same grid. */
static void adopt_geometry(const struct parser *parser)
{
    for (size_t axis = 0; axis < AXES; axis++) {
        int64_t extent = parser->geometry[axis], cuts = parser->jobs[axis];

        parser->options->grid[axis] = cuts && extent % cuts == 0 ? extent / cuts : extent;
    }
}

static bool take_argument(struct parser *parser)
{
    const char *argument = *parser->next++;
    struct options *options = parser->options;
    int64_t unused[AXES];

    if (strncmp(argument, "-qmp-", 5) == 0) {
        take_numbers(parser, strcmp(argument, "-qmp-geom") == 0  ? parser->geometry
                             : strcmp(argument, "-qmp-job") == 0 ? parser->jobs
                                                                 : unused);
        return true;
    }
    if (argument[0] == '-' && argument[1])
        return argument[1] == '-' ? take_long(parser, argument + 2)
                                  : take_letters(parser, argument + 1);
    if (options->word_count == WORDS_MAX)
        return errmsg_set(parser->err, "there are more than %d tests", WORDS_MAX);
    options->words[options->word_count++] = argument;
    return true;
}

static bool shapes_messages(const struct options *options)
{
    return options->all_sizes || options_name_sizes(options) || options->lattice[0] ||
           options->site_bytes != USUAL_SITE_BYTES || options->memory != MEMORY_POOL ||
           options->block;
}

static bool reconcile(struct options *options, struct errmsg *err)
{
    if (options->is_reference && shapes_messages(options))
        return errmsg_set(err, "each case of --reference has its own size, memory and layout");
    options->touches |= options->is_reference;
    if (options->iterations != OPTION_UNSET && options->microseconds != OPTION_UNSET)
        return errmsg_set(err, "-n and -D exclude each other");
    if (options->all_sizes + options_name_sizes(options) + (options->lattice[0] > 0) > 1)
        return errmsg_set(err, "-a, -s and -L exclude each other");
    if (options->port != OPTION_UNSET && !options->device)
        return errmsg_set(err, "-i needs -d");
    if (options->csv && options->json && strcmp(options->csv, options->json) == 0)
        return errmsg_set(err, "--csv and --json name the same file");
    if (options->all_sizes) {
        options->sizes[0] = 2;
        options->sizes[1] = 8 * MIB;
    }
    if (options->memory == MEMORY_STRIDED && !options->block)
        options->block = 256;
    return true;
}

bool options_parse(struct options *options, enum program program, int argc, char *const argv[],
                   struct errmsg *err)
{
    struct parser parser = {options, program, argv + (argc > 0), argv + argc, err};

    *options = (struct options){
        .sizes = {OPTION_UNSET},
        .iterations = OPTION_UNSET,
        .microseconds = OPTION_UNSET,
        .depth = OPTION_UNSET,
        .post_list = 1,
        .site_bytes = USUAL_SITE_BYTES,
        .tolerance = 100,
        .rounds = 9,
        .port = OPTION_UNSET,
        .gid_index = OPTION_UNSET,
    };
    while (parser.next < parser.end)
        if (!take_argument(&parser))
            return false;
    if (!options->grid[0])
        adopt_geometry(&parser);
    return reconcile(options, err);
}
