#include "config/settings.h"

#include <string.h>

enum { PREFIX_LENGTH = 4 };

/* Letters added, dropped, changed, or swapped with the next. */
static size_t edit_distance(const char *a, const char *b)
{
    unsigned char cost[NAME_BYTES_MAX][NAME_BYTES_MAX];
    size_t rows = strlen(a), columns = strlen(b);

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t least = max_size(i, j);

            if (i && j)
                least = min_size(cost[i - 1][j - 1] + (size_t)(a[i - 1] != b[j - 1]),
                                 min_size(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = min_size(least, cost[i - 2][j - 2] + (size_t)1);
            cost[i][j] = (unsigned char)least;
        }
    }
    return cost[rows][columns];
}

/* QMP_DEVICE for QMP_VERBS_DEVICE, or QMP_EAGER for QMP_EAGER_LIMIT. */
static bool lacks_a_word(const char *name, const char *real)
{
    const char *first_gap = strchr(real + PREFIX_LENGTH, '_');
    size_t length = strlen(name);

    if (!first_gap || strncmp(name, real, PREFIX_LENGTH) != 0)
        return false;
    return strcmp(name + PREFIX_LENGTH, first_gap + 1) == 0 ||
           (strncmp(name, real, length) == 0 && real + length == strrchr(real, '_'));
}

struct guess {
    const char *name;
    size_t distance;
};

static void consider(struct guess *best, const char *name, const char *real)
{
    size_t tolerance = strlen(real) > 10 ? 2 : 1;
    size_t distance = edit_distance(name, real);

    /* With a long start in common, the end may differ more, as in QMP_VERBOSITY. */
    tolerance += strncmp(name, real, 10) == 0;
    if (distance > tolerance)
        distance = lacks_a_word(name, real) ? tolerance + 1 : SIZE_MAX;
    if (distance < best->distance)
        *best = (struct guess){real, distance};
}

const char *suggest_setting(const char *name)
{
    static const char *const of_builds[] = {"QMP_VERBS", "QMP_DEBUG", "QMP_FILE", "QMP_CPU"};
    struct guess best = {NULL, SIZE_MAX};
    char upper[NAME_BYTES_MAX] = "";

    for (size_t i = 0; name[i] && i + 1 < sizeof upper; i++)
        upper[i] = parse_upper_case(name[i]);
    /* OMP_ names, and those of QIO and QDP, are only a letter or two away. */
    if (upper[0] != 'Q' || strspn(upper, "QMP") < 3)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(of_builds); i++)
        if (strcmp(upper, of_builds[i]) == 0)
            return NULL;
    for (const struct setting *setting = setting_table; setting->name; setting++)
        consider(&best, upper, setting->name);
    consider(&best, upper, SETTINGS_FILE_VARIABLE);
    return best.name;
}
