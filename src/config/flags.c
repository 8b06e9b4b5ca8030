#include "config/flags.h"

#include "base/parse.h"

#include <limits.h>
#include <string.h>

static struct numbers *numbers_of_flag(struct flags *flags, const char *word)
{
    if (strcmp(word, "-qmp-geom") == 0)
        return &flags->geometry;
    if (strcmp(word, "-qmp-alloc-map") == 0)
        return &flags->allocated_map;
    if (strcmp(word, "-qmp-logic-map") == 0)
        return &flags->logical_map;
    return strcmp(word, "-qmp-job") == 0 ? &flags->jobs : NULL;
}

/* How many of the words after the flag at `at` belong to it. */
static int count_values(int argc, char **argv, int at)
{
    int end = at + 1;

    while (end < argc && argv[end][0] >= '0' && argv[end][0] <= '9')
        end++;
    return end - at - 1;
}

static bool read_values(struct numbers *numbers, int argc, char **argv, int at, struct errmsg *err)
{
    numbers->count = count_values(argc, argv, at);
    if (at + 1 < argc && parse_is_word(argv[at + 1], "native"))
        return errmsg_set(err, "%s native: there is no native grid; give the numbers", argv[at]);
    if (numbers->count == 0 || numbers->count > AXES_MAX)
        return errmsg_set(err, "%s takes from 1 to %d numbers, each a word of its own", argv[at],
                          AXES_MAX);
    for (int i = 0; i < numbers->count; i++) {
        int64_t value;

        if (!parse_integer(argv[at + 1 + i], &value) || value > INT_MAX ||
            strpbrk(argv[at + 1 + i], "xX"))
            return errmsg_set(
                err,
                "%s takes the following words that start with a digit, but \"%.100s\" "
                "is no whole number",
                argv[at], argv[at + 1 + i]);
        numbers->values[i] = (int)value;
    }
    return true;
}

bool flags_read(struct flags *flags, int argc, char **argv, struct errmsg *err)
{
    memset(flags, 0, sizeof *flags);
    for (int at = 1; at < argc; at++) {
        struct numbers *numbers = numbers_of_flag(flags, argv[at]);

        if (numbers && !read_values(numbers, argc, argv, at, err))
            return false;
    }
    return true;
}

int flags_remove(int argc, char **argv)
{
    struct flags any;
    int kept = 1;

    for (int at = 1; at < argc; at++) {
        if (numbers_of_flag(&any, argv[at]))
            at += count_values(argc, argv, at);
        else
            argv[kept++] = argv[at];
    }
    if (kept < argc)
        argv[kept] = NULL;
    return kept;
}

bool is_axis_order(const int map[], int axes)
{
    for (int i = 0; i < axes; i++) {
        if (map[i] < 0 || map[i] >= axes)
            return false;
        for (int j = 0; j < i; j++)
            if (map[j] == map[i])
                return false;
    }
    return true;
}

static bool jobs_fit(const struct flags *flags, int ranks, struct errmsg *err)
{
    const struct numbers *jobs = &flags->jobs, *geometry = &flags->geometry;

    if (jobs->count && jobs->count != (geometry->count ? geometry->count : 1))
        return errmsg_set(err, "-qmp-job takes as many numbers as -qmp-geom, or one without it");
    for (int axis = 0; axis < jobs->count; axis++) {
        int extent = geometry->count ? geometry->values[axis] : ranks;

        if (!jobs->values[axis] || extent % jobs->values[axis])
            return errmsg_set(err, "-qmp-job cannot cut %d nodes into %d equal parts", extent,
                              jobs->values[axis]);
    }
    return true;
}

bool flags_fit(const struct flags *flags, int ranks, struct errmsg *err)
{
    const struct numbers *geometry = &flags->geometry, *map = &flags->allocated_map;
    double nodes = 1;

    for (int axis = 0; axis < geometry->count; axis++)
        nodes *= geometry->values[axis];
    if (geometry->count && nodes != ranks)
        return errmsg_set(err, "the numbers of -qmp-geom multiply to %.15g, but there are %d nodes",
                          nodes, ranks);
    if (!is_axis_order(map->values, map->count) ||
        (geometry->count && map->count && map->count != geometry->count))
        return errmsg_set(err, "-qmp-alloc-map must list each axis of -qmp-geom once, from 0");
    if (!is_axis_order(flags->logical_map.values, flags->logical_map.count))
        return errmsg_set(err, "-qmp-logic-map must list each axis once, from 0");
    return jobs_fit(flags, ranks, err);
}
