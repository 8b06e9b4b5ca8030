/* Everything that a user can set. The table in settings.c gives names, defaults and limits. */
#pragma once

#include "base/fault.h"
#include "base/parse.h"

enum { SETTING_AUTO = -1, SETTING_TEXT_BYTES = 80 };

enum transport_choice { TRANSPORT_SHM, TRANSPORT_VERBS };
enum connect_choice { CONNECT_UD, CONNECT_RDMACM };

struct settings {
    int64_t transport; /* enum transport_choice */
    int64_t verbose;
    int64_t eager_limit;
    int64_t early_budget;
    int64_t yield;
    char verbs_device[SETTING_TEXT_BYTES];
    int64_t verbs_connect; /* enum connect_choice */
    int64_t verbs_gid_index;
    int64_t verbs_pkey;
    int64_t verbs_service_level;
    int64_t verbs_traffic_class;
    int64_t verbs_timeout;
    int64_t verbs_retries;
    int64_t verbs_patience;
};

enum setting_type { SETTING_CHOICE, SETTING_SWITCH, SETTING_INTEGER, SETTING_SIZE, SETTING_TEXT };

struct setting {
    const char *name;
    size_t offset;
    enum setting_type type;
    const char *initial; /* a setting that starts as "auto" also accepts it */
    int64_t lowest, highest;
    const char *const *choices;
    const char *help;
};

/* Ends with a row whose name is NULL. */
extern const struct setting setting_table[];

extern const char *const transport_choices[];

/* Appends, in words, what the setting accepts. */
void setting_describe_values(const struct setting *setting, struct fault *fault);

/* An empty value counts as unset. A wrong one is a fault that says what would be right. */
bool settings_load(struct settings *settings, environment_lookup lookup, struct fault *fault);
