/* Where values come from, and which of them wins. */
#include "config/settings.h"

#include "config/rank_list.h"
#include "config/settings_file.h"

#include <string.h>

enum { CLAUSE_BYTES = 4096 };

struct loading {
    struct settings *settings;
    int rank, size;
    struct setting_origin origin; /* of the text that is being read */
    const char *path;
    struct errmsg *err;
};

static void name_place(const struct loading *loading, struct errmsg *text)
{
    if (loading->origin.source == ORIGIN_FILE)
        errmsg_append(text, "%.200s:%u: ", loading->path, loading->origin.line);
}

/* The caller appends the reason. */
static void begin_error(const struct loading *loading, const struct setting *setting,
                        const char *text)
{
    size_t length;

    text = parse_trim(text, &length);
    loading->err->text[0] = '\0';
    name_place(loading, loading->err);
    errmsg_append(loading->err, "%s is \"%.*s\", but ", setting->name, (int)min_size(length, 100),
                  text);
}

/* Within one source, a value for a list of ranks beats one for all; else the later one wins. */
static bool overrides(struct setting_origin later, struct setting_origin earlier)
{
    return later.source != earlier.source || later.is_listed || !earlier.is_listed;
}

/* VALUE or VALUE@RANKS. */
static bool apply_clause(struct loading *loading, const struct setting *setting, const char *clause)
{
    struct setting_origin *origin = &loading->settings->origins[setting - setting_table];
    const char *list = clause;
    char value[SETTING_PATH_BYTES + 1];
    bool fits = parse_next_item(&list, "@", value, sizeof value);
    enum rank_match match = list ? rank_list_match(list, loading->rank, loading->size) : RANKS_ALL;
    struct settings trial;

    begin_error(loading, setting, clause);
    if (!fits || !*value || !setting_parse(setting, value, &trial)) {
        errmsg_append(loading->err, "it takes ");
        setting_describe_values(setting, loading->err);
        return false;
    }
    if (match == RANKS_MALFORMED) {
        errmsg_append(loading->err, "after @ come ranks such as 0, 0,2, 0-3, middle-end or all");
        return false;
    }
    if (setting->scope == SCOPE_JOB && match != RANKS_ALL) {
        errmsg_append(loading->err, "it holds for the whole job, and takes no list of ranks");
        return false;
    }
    loading->origin.is_listed = match != RANKS_ALL;
    if (match != RANKS_EXCLUDE && overrides(loading->origin, *origin)) {
        setting_parse(setting, value, loading->settings);
        *origin = loading->origin;
    }
    return true;
}

static bool apply(struct loading *loading, const struct setting *setting, const char *clauses)
{
    char clause[CLAUSE_BYTES];

    while (clauses) {
        if (!parse_next_item(&clauses, ";", clause, sizeof clause)) {
            begin_error(loading, setting, clause);
            errmsg_append(loading->err, "a value with its ranks is at most %d characters long",
                          CLAUSE_BYTES - 1);
            return false;
        }
        if (*clause && !apply_clause(loading, setting, clause))
            return false;
    }
    return true;
}

static const struct setting *setting_named(const char *name)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        if (strcmp(name, setting->name) == 0)
            return setting;
    return NULL;
}

static void note_unknown_name(const struct loading *loading, const char *name, const char *meant)
{
    struct errmsg *warning = &loading->settings->misspellings;

    errmsg_append(warning, "%s", warning->text[0] ? " " : "");
    name_place(loading, warning);
    errmsg_append(warning, "%s is not a setting, and is ignored", name);
    if (meant)
        errmsg_append(warning, "; did you mean %s?", meant);
    else
        errmsg_append(warning, ".");
}

static bool apply_line(void *context, unsigned line, const char *name, const char *value)
{
    struct loading *loading = context;
    const struct setting *setting = setting_named(name);

    loading->origin = (struct setting_origin){ORIGIN_FILE, line};
    if (strcmp(name, SETTINGS_FILE_VARIABLE) == 0)
        return errmsg_set(loading->err, "%.200s:%u: one settings file cannot name another",
                          loading->path, line);
    /* No error: a file from a later release may have settings that this one lacks. */
    if (!setting)
        note_unknown_name(loading, name, suggest_setting(name));
    return !setting || apply(loading, setting, value);
}

bool settings_load(struct settings *settings, environment_lookup lookup, int rank, int size,
                   struct errmsg *err)
{
    char path[SETTINGS_PATH_BYTES];
    struct loading loading = {settings, rank, size, .path = path, .err = err};

    memset(settings, 0, sizeof *settings);
    for (const struct setting *setting = setting_table; setting->name; setting++)
        setting_parse(setting, setting->initial, settings);
    if (settings_file_path(lookup, path) && !settings_file_read(path, apply_line, &loading, err))
        return false;
    loading.origin = (struct setting_origin){ORIGIN_ENVIRONMENT};
    for (const struct setting *setting = setting_table; setting->name; setting++)
        if (!apply(&loading, setting, lookup(setting->name)))
            return false;
    return true;
}

void settings_check_names(struct settings *settings, char *const *environment)
{
    struct loading loading = {settings, .origin = {ORIGIN_ENVIRONMENT}};
    char name[NAME_BYTES_MAX];

    for (; environment && *environment; environment++) {
        const char *variable = *environment;

        if (!parse_next_item(&variable, "=", name, sizeof name) || setting_named(name) ||
            strcmp(name, SETTINGS_FILE_VARIABLE) == 0)
            continue;
        const char *meant = suggest_setting(name);

        if (meant)
            note_unknown_name(&loading, name, meant);
    }
}
