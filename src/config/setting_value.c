/* One value of one setting, from text and to text. */
#include "config/settings.h"

#include <inttypes.h>
#include <string.h>

static bool accepts_auto(const struct setting *setting)
{
    return strcmp(setting->initial, "auto") == 0;
}

static bool is_text(const struct setting *setting)
{
    return setting->type == SETTING_NAMES || setting->type == SETTING_PORTS ||
           setting->type == SETTING_PATH;
}

static bool parse_choice(const char *text, const char *const *choices, int64_t *value)
{
    for (*value = 0; choices[*value]; ++*value)
        if (parse_is_word(text, choices[*value]))
            return true;
    return false;
}

static bool parse_choices(const char *list, const char *const *choices, int64_t *bits)
{
    char word[SETTING_TEXT_BYTES];
    int64_t choice;

    for (*bits = 0; list; *bits |= INT64_C(1) << choice)
        if (!parse_next_item(&list, ",", word, sizeof word) ||
            !parse_choice(word, choices, &choice))
            return false;
    return true;
}

static bool parse_switch(const char *text, int64_t *value)
{
    static const char *const off_and_on[] = {"off", "on", "no", "yes", "false", "true",
                                             "0",   "1",  "n",  "y",   NULL};

    if (!parse_choice(text, off_and_on, value))
        return false;
    *value %= 2;
    return true;
}

static bool parse_number(const struct setting *setting, const char *text, int64_t *value)
{
    if (accepts_auto(setting) && parse_is_word(text, "auto")) {
        *value = SETTING_AUTO;
        return true;
    }
    if (setting->type == SETTING_CHOICE)
        return parse_choice(text, setting->choices, value);
    if (setting->type == SETTING_CHOICES)
        return parse_choices(text, setting->choices, value);
    if (setting->type == SETTING_SWITCH)
        return parse_switch(text, value);
    if (setting->type == SETTING_SECONDS &&
        (parse_is_word(text, "never") || (parse_switch(text, value) && !*value))) {
        *value = 0;
        return true;
    }
    bool is_number = setting->type == SETTING_SIZE       ? parse_size(text, value)
                     : setting->type == SETTING_DURATION ? parse_duration(text, 1, value)
                     : setting->type == SETTING_SECONDS  ? parse_duration(text, 1000000, value)
                                                         : parse_integer(text, value);

    return is_number && *value >= setting->lowest && *value <= setting->highest;
}

static bool is_list_of_ports(const char *list)
{
    char item[SETTING_TEXT_BYTES], name[SETTING_TEXT_BYTES];
    int64_t number;

    while (list) {
        const char *port = item;

        parse_next_item(&list, ",", item, sizeof item);
        parse_next_item(&port, ":", name, sizeof name);
        if (!*name || strchr(name, ' ') || (port && (!parse_integer(port, &number) || number < 1)))
            return false;
    }
    return true;
}

static bool parse_names(const char *text, char *value)
{
    size_t length;

    text = parse_trim(parse_is_word(text, "auto") ? "" : text, &length);
    if (length >= SETTING_TEXT_BYTES || (length && !is_list_of_ports(text)))
        return false;
    memcpy(value, text, length);
    value[length] = '\0';
    return true;
}

/* Nobody means a file named "on", so a switch value chooses the default name or none. */
static bool parse_path(const char *text, char *value)
{
    size_t length;
    int64_t is_on;

    if (parse_switch(text, &is_on))
        text = is_on ? "qmp-timeline" : "";
    text = parse_trim(text, &length);
    if (length >= SETTING_PATH_BYTES)
        return false;
    memcpy(value, text, length);
    value[length] = '\0';
    return true;
}

bool setting_parse(const struct setting *setting, const char *text, struct settings *settings)
{
    void *field = (char *)settings + setting->offset;

    if (setting->type == SETTING_PATH)
        return parse_path(text, field);
    return is_text(setting) ? parse_names(text, field) : parse_number(setting, text, field);
}

static void describe_size(int64_t bytes, struct errmsg *text)
{
    static const char *const units[] = {"", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;

    for (; bytes && bytes % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    errmsg_append(text, "%" PRId64 "%s", bytes, units[unit]);
}

static void describe_duration(int64_t microseconds, struct errmsg *text)
{
    if (microseconds % 1000)
        errmsg_append(text, "%" PRId64 "us", microseconds);
    else if (microseconds % 1000000)
        errmsg_append(text, "%" PRId64 "ms", microseconds / 1000);
    else
        errmsg_append(text, "%" PRId64 "s", microseconds / 1000000);
}

void setting_describe_values(const struct setting *setting, struct errmsg *text)
{
    switch (setting->type) {
    case SETTING_CHOICE:
    case SETTING_CHOICES:
        for (const char *const *choice = setting->choices; *choice; choice++)
            errmsg_append(text, "%s%s", *choice, !choice[1] ? "" : choice[2] ? ", " : " or ");
        if (setting->type == SETTING_CHOICES)
            errmsg_append(text, ", or several with commas");
        break;
    case SETTING_SWITCH:
        errmsg_append(text, "on or off");
        break;
    case SETTING_INTEGER:
        errmsg_append(text, "a whole number from %" PRId64 " to %" PRId64, setting->lowest,
                      setting->highest);
        break;
    case SETTING_SIZE:
        errmsg_append(text, "a size such as 4096 or 8KiB, up to ");
        describe_size(setting->highest, text);
        break;
    case SETTING_DURATION:
        errmsg_append(text, "a time such as 50us or 2ms, from 1us to ");
        describe_duration(setting->highest, text);
        break;
    case SETTING_SECONDS:
        errmsg_append(text, "a time such as 90 (seconds), 10min or 2h, from ");
        describe_duration(setting->lowest, text);
        errmsg_append(text, " to 1000h, or off");
        break;
    case SETTING_PATH:
        errmsg_append(text, "a path of up to %d characters, on or off", SETTING_PATH_BYTES - 1);
        break;
    case SETTING_NAMES:
    case SETTING_PORTS:
        errmsg_append(text, "NAME%s, or several with commas, in up to %d characters",
                      setting->type == SETTING_PORTS ? " or NAME:PORT" : "",
                      SETTING_TEXT_BYTES - 1);
        break;
    }
    if (accepts_auto(setting))
        errmsg_append(text, ", or auto");
}

/* The number may be a peer's, so it is never used as an index. */
static void describe_choices(const struct setting *setting, int64_t number, struct errmsg *text)
{
    const char *comma = "";

    for (int i = 0; setting->choices[i]; i++) {
        if (setting->type == SETTING_CHOICE ? number == i : (uint64_t)number >> i & 1) {
            errmsg_append(text, "%s%s", comma, setting->choices[i]);
            comma = ",";
        }
    }
}

void setting_describe(const struct setting *setting, const void *value, struct errmsg *text)
{
    if (is_text(setting)) {
        errmsg_append(text, "%s", *(const char *)value ? (const char *)value : setting->initial);
        return;
    }
    int64_t number = *(const int64_t *)value;

    if (number == SETTING_AUTO)
        errmsg_append(text, "auto");
    else if (setting->choices)
        describe_choices(setting, number, text);
    else if (setting->type == SETTING_SWITCH || (setting->type == SETTING_SECONDS && !number))
        errmsg_append(text, "%s", number ? "on" : "off");
    else if (setting->type == SETTING_SIZE)
        describe_size(number, text);
    else if (setting->type == SETTING_SECONDS && number % 60000000 == 0)
        errmsg_append(text, "%" PRId64 "min", number / 60000000);
    else if (setting->type == SETTING_DURATION || setting->type == SETTING_SECONDS)
        describe_duration(number, text);
    else
        errmsg_append(text, "%" PRId64, number);
}
