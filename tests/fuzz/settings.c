/* The first byte chooses the setting that the rest is the value of; past the last, it is a file. */
#include "config/settings.h"
#include "fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *given_name, *given_value;

static const char *look_up(const char *name)
{
    return strcmp(name, given_name) == 0 ? given_value : NULL;
}

static const char *as_file(const uint8_t *data, size_t size)
{
    static char path[64];
    static int file = -1;

    if (file < 0)
        snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("settings", 0));
    REQUIRE(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) == (ssize_t)size);
    return path;
}

/* What was accepted can be printed, and typed again as printed. */
static void check_round_trip(const struct setting *setting, const struct settings *settings)
{
    struct errmsg printed = {""}, printed_again = {""};
    struct settings again = *settings;

    setting_describe(setting, setting_value(setting, settings), &printed);
    REQUIRE(setting_parse(setting, printed.text, &again));
    setting_describe(setting, setting_value(setting, &again), &printed_again);
    REQUIRE(strcmp(printed.text, printed_again.text) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct setting *setting = setting_table;
    struct settings settings;
    struct errmsg err = {""};

    if (!size)
        return 0;
    char *text = text_from(data + 1, size - 1);

    for (unsigned skipped = data[0] % 64; skipped && setting->name; skipped--)
        setting++;
    given_name = setting->name ? setting->name : SETTINGS_FILE_VARIABLE;
    given_value = setting->name ? text : as_file(data + 1, size - 1);
    if (settings_load(&settings, look_up, 3, 8, &err))
        for (setting = setting_table; setting->name; setting++)
            check_round_trip(setting, &settings);
    else
        REQUIRE(err.text[0]);
    settings_check_names(&settings, (char *[]){text, NULL});
    free(text);
    return 0;
}
