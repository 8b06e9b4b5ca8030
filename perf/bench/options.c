#include "options.h"

#include "base/parse.h"
#include "habits.h"
#include "library.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(member) offsetof(struct options, member)
#define BYTES_MAX (INT64_C(1) << 30)

enum value {
    FLAG,
    IGNORED_FLAG,
    COUNT,
    ONLY_ONE,
    SIZE,
    SIZES,
    OSU_SIZES,
    SECONDS,
    LATENCY,
    EXTENTS,
    MEMORY,
    GPU,
    CONNECTION,
    NAME,
    PATH
};

struct option {
    char letter;
    const char *name;
    enum program programs;
    enum value value;
    size_t offset;
    int64_t lowest, highest;
};

const char *const memory_names[] = {"pool", "malloc", "strided", "pinned", "device", NULL};
const char *const thread_level_names[] = {"SINGLE", "FUNNELED", "MULTIPLE"};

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
    {'R', "rdma_cm", FOR_BOTH, FLAG, FIELD(uses_rdma_cm)},
    {0, "use_cuda", FOR_PERF, GPU, FIELD(gpu), 0, 1023},
    {'m', "message-size", FOR_BOTH, OSU_SIZES, FIELD(sizes), 0, BYTES_MAX},
    {'W', "window-size", FOR_BOTH, COUNT, FIELD(depth), 1, MESSAGES_MAX},
    {0, "iterations", FOR_BOTH, COUNT, FIELD(iterations), 1, INT64_C(1) << 40},
    {0, "validation", FOR_BOTH, FLAG, FIELD(verifies)},
    {0, "connection", FOR_BOTH, CONNECTION},
    {'q', "qp", FOR_BOTH, ONLY_ONE},
    {'F', "CPU-freq", FOR_BOTH, IGNORED_FLAG},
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
    bool (*parse)(const char *, int64_t *) = option->value == EXTENTS ? parse_integer : parse_size;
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

static bool parse_osu_sizes(const struct option *option, const char *text, int64_t sizes[2])
{
    char whole[160];

    habit_complete_sizes(text, whole, sizeof whole);
    return parse_sizes(option, whole, sizes);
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
    case IGNORED_FLAG:
        return true;
    case ONLY_ONE:
        return parse_is_word(text, "1");
    case CONNECTION:
        return parse_is_word(text, "RC");
    case OSU_SIZES:
        return parse_osu_sizes(option, text, field);
    case GPU:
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
        [OSU_SIZES] = "sizes such as 8:64k",
        [ONLY_ONE] = "only 1",
        [CONNECTION] = "only RC",
        [GPU] = "the number of a GPU",
        [SECONDS] = "a time such as 5, 0.5 or 20ms",
        [LATENCY] = "microseconds, such as 2 or 1.5",
        [EXTENTS] = "four extents such as 8,8,8,16",
        [MEMORY] = "pool, malloc, strided, pinned or device",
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

bool options_are_spelt_alike(const char *one, const char *other)
{
    for (; *one && *other; one++, other++)
        if (*one != *other && !(strchr("-_", *one) && strchr("-_", *other)))
            return false;
    return *one == *other;
}

struct parser {
    struct options *options;
    enum program program;
    char *const *next, *const *end;
    struct errmsg *err;
    int64_t geometry[AXES], jobs[AXES]; /* of -qmp-geom and -qmp-job */
    bool speaks_osu;                    /* something was typed that only OSU has */
    const struct option *ambiguous;     /* one whose letter was typed, and differs in OSU */
};

static const struct option *find(const struct parser *parser, const char *spelling)
{
    for (const struct option *option = table; option < table + COUNT_OF(table); option++)
        if (option->programs & parser->program &&
            (spelling[1] == '-' ? options_are_spelt_alike(spelling + 2, option->name)
                                : option->letter == spelling[1]))
            return option;
    errmsg_set(parser->err, "there is no option %s", spelling);
    return NULL;
}

static bool is_flag(const struct option *option)
{
    return option->value == FLAG || option->value == IGNORED_FLAG;
}

/* The value that came in the option's own argument, or else the next argument, or else "". */
static const char *peek(const struct parser *parser, const char *text)
{
    return text ? text : parser->next < parser->end ? *parser->next : "";
}

/* `text` is NULL unless the value came in the option's own argument. */
static bool take(struct parser *parser, const struct option *option, const char *text)
{
    if (is_flag(option) && text)
        return errmsg_set(parser->err, "--%s takes no value", option->name);
    if (option->value == GPU) {
        parser->options->memory = MEMORY_ON_GPU;
        if (!text && !parse_integer(peek(parser, NULL), &(int64_t){0}))
            return true;
    }
    if (!is_flag(option) && !text) {
        if (parser->next == parser->end)
            return refuse(option, NULL, parser->err);
        text = *parser->next++;
    }
    return store(option, text, (char *)parser->options + option->offset) ||
           refuse(option, text, parser->err);
}

/* Always returns false. */
static bool advise(const struct parser *parser, const char *spelling)
{
    habit_advise(spelling, parser->err);
    return false;
}

static bool take_long(struct parser *parser, const char *argument)
{
    size_t length = strcspn(argument, "=");
    char spelling[NAME_BYTES];

    snprintf(spelling, sizeof spelling, "%.*s", (int)min_size(length, NAME_BYTES - 1), argument);
    const struct option *option = find(parser, spelling);

    return (option && take(parser, option, argument[length] ? argument + length + 1 : NULL)) ||
           advise(parser, spelling);
}

/* OSU's -d. */
static bool take_accelerator(struct parser *parser, const char *text)
{
    const char *kind = text ? text : *parser->next++;

    parser->speaks_osu = true;
    parser->options->memory = MEMORY_ON_GPU;
    return (parser->program == FOR_PERF && parse_is_word(kind, "cuda")) ||
           errmsg_set(parser->err, "-d %.80s cannot be measured here", kind);
}

/* Some letters are one tool's or the other's by their value. */
static bool take_letter(struct parser *parser, const struct option *option, const char *text)
{
    const char *value = peek(parser, text);

    if (option->letter == 'd' && habit_is_accelerator(value))
        return take_accelerator(parser, text);
    if (option->letter == 'm' && habit_is_mtu(value))
        return errmsg_set(parser->err, "-m %.80s is an MTU in perftest, and a last size in OSU",
                          value);
    parser->speaks_osu |= option->letter == 'm' || option->letter == 'W';
    if (habit_meaning_in_osu(option->letter) && (!parser->ambiguous || option->letter == 'x'))
        parser->ambiguous = option;
    return take(parser, option, text);
}

static bool take_letters(struct parser *parser, const char *letters)
{
    for (; *letters; letters++) {
        const char spelling[] = {'-', *letters, '\0'}, *rest = letters[1] ? letters + 1 : NULL;
        bool is_connection = *letters == 'c' && habit_is_connection(peek(parser, rest));
        const struct option *option = find(parser, is_connection ? "--connection" : spelling);

        if (!option || !take_letter(parser, option, is_flag(option) ? NULL : rest))
            return advise(parser, spelling);
        if (!is_flag(option))
            break;
    }
    return true;
}

/* OSU's two words for where the buffers of its two ranks are. */
static bool take_placement(struct parser *parser, const char *first)
{
    const char *second = *parser->next++;
    bool is_on_gpu = strcmp(first, "D") == 0 && parser->program == FOR_PERF;

    parser->speaks_osu = true;
    if (strcmp(first, second) != 0 || !(is_on_gpu || strcmp(first, "H") == 0))
        return errmsg_set(parser->err,
                          "%s %s cannot be measured: all ranks have the same kind of memory, "
                          "which qmp-perf --memory chooses",
                          first, second);
    if (is_on_gpu || parser->options->memory == MEMORY_ON_GPU)
        parser->options->memory = is_on_gpu ? MEMORY_ON_GPU : MEMORY_POOL;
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
        return argument[1] == '-' ? take_long(parser, argument)
                                  : take_letters(parser, argument + 1);
    if (habit_is_placement(argument) && habit_is_placement(peek(parser, NULL)))
        return take_placement(parser, argument);
    if (options->word_count == WORDS_MAX)
        return errmsg_set(parser->err, "there are more than %d tests", WORDS_MAX);
    options->words[options->word_count++] = argument;
    return true;
}

/* Beside an option that only OSU has, a letter of both tools is probably meant as OSU's. */
static bool judge_ambiguity(const struct parser *parser)
{
    const struct option *option = parser->ambiguous;
    struct options *options = parser->options;

    if (!option)
        return true;
    const char *meaning = habit_meaning_in_osu(option->letter);

    if (parser->speaks_osu)
        return errmsg_set(parser->err,
                          "in OSU, -%c is %s; for the -%c of perftest, write --%s on this line",
                          option->letter, meaning, option->letter, option->name);
    if (option->letter == 'x' && !options->device)
        errmsg_set(&options->doubt, "-x is the GID index, as in perftest; in OSU it is %s",
                   meaning);
    return true;
}

static bool shapes_messages(const struct options *options)
{
    return options->all_sizes || options_name_sizes(options) || options->lattice[0] ||
           options->site_bytes || options->memory != MEMORY_POOL || options->block;
}

static bool reconcile(struct options *options, struct errmsg *err)
{
    if (options->is_reference && shapes_messages(options))
        return errmsg_set(err, "each case of --reference has its own size, memory and layout");
    options->thread_level = options->for_threads ? THREADS_MULTIPLE : THREADS_SINGLE;
    options->touches |= options->is_reference;
    if (options->iterations != OPTION_UNSET && options->microseconds != OPTION_UNSET)
        return errmsg_set(err, "-n and -D exclude each other");
    if (options->all_sizes + options_name_sizes(options) + (options->lattice[0] > 0) > 1)
        return errmsg_set(err, "-a, -s and -L exclude each other");
    if (options->port != OPTION_UNSET && !options->device)
        return errmsg_set(err,
                          "-i needs -d: it is the adapter's port, and -n gives the iterations");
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
        .tolerance = 100,
        .rounds = 9,
        .port = OPTION_UNSET,
        .gid_index = OPTION_UNSET,
        .gpu = OPTION_UNSET,
    };
    while (parser.next < parser.end)
        if (!take_argument(&parser))
            return false;
    if (!options->grid[0])
        adopt_geometry(&parser);
    return judge_ambiguity(&parser) && reconcile(options, err);
}
