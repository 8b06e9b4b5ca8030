/* Everything that a user can set. The table in setting_table.c gives names, defaults and limits. */
#pragma once

#include "base/errmsg.h"
#include "base/parse.h"
#include "config/transport_list.h"

enum { SETTING_AUTO = -1, SETTING_TEXT_BYTES = 160, SETTING_PATH_BYTES = 600, SETTINGS_MAX = 48 };
enum { WORKERS_MAX = 16, RAILS_MAX = 4, GPU_QUEUE_DEPTH_MAX = 4096, NAME_BYTES_MAX = 64 };

/* Names the file, and so is the one variable that cannot be in it. */
#define SETTINGS_FILE_VARIABLE "QMP_SETTINGS_FILE"

enum connect_choice { CONNECT_UD, CONNECT_RDMACM };
enum wakeup_choice { WAKEUP_EVENT, WAKEUP_POLL, WAKEUP_SLEEP };

struct setting_origin {
    enum { ORIGIN_DEFAULT, ORIGIN_FILE, ORIGIN_ENVIRONMENT } source;
    unsigned line;  /* of the file */
    bool is_listed; /* the value was given for a list of ranks */
};

struct settings {
    int64_t transport; /* a bit for each of transport_list; "auto" has them all */
    int64_t verbose;
    int64_t eager_limit;
    int64_t early_budget;
    int64_t registration_cache;
    int64_t single_copy;
    int64_t stripe_min;
    int64_t yield;
    int64_t workers;
    int64_t worker_wakeup;   /* enum wakeup_choice */
    int64_t worker_interval; /* microseconds */
    int64_t worker_timeout;  /* microseconds */
    int64_t worker_cpu;
    int64_t worker_debug;
    int64_t gpu_direct;
    int64_t gpu_ipc;
    int64_t gpu_piece;
    int64_t gpu_queue_depth;
    char verbs_device[SETTING_TEXT_BYTES];
    int64_t rails;
    int64_t verbs_connect; /* enum connect_choice */
    int64_t verbs_connections;
    int64_t verbs_gid_index;
    int64_t verbs_pkey;
    int64_t verbs_service_level;
    int64_t verbs_traffic_class;
    int64_t verbs_timeout;
    int64_t verbs_retries;
    int64_t connect_timeout;
    char tcp_interface[SETTING_TEXT_BYTES];
    int64_t tcp_port;
    int64_t tcp_timeout; /* microseconds; 0 for never */
    int64_t stall_time;  /* microseconds; 0 for never */
    int64_t stall_fatal;
    int64_t check;
    int64_t checksum;
    int64_t statistics;
    char timeline[SETTING_PATH_BYTES]; /* "" for none */

    struct setting_origin origins[SETTINGS_MAX]; /* by row of the table */
    struct errmsg misspellings;                  /* a warning about names, or "" */
};

enum setting_type {
    SETTING_CHOICE,
    SETTING_CHOICES,
    SETTING_SWITCH,
    SETTING_INTEGER,
    SETTING_SIZE,
    SETTING_DURATION,
    SETTING_SECONDS, /* a duration in which a bare number is seconds, and off is 0 */
    SETTING_NAMES,
    SETTING_PORTS,
    SETTING_PATH,
};

struct setting {
    const char *name;
    size_t offset;
    enum setting_type type;
    enum {
        SCOPE_LOCAL,
        SCOPE_JOB
    } scope;             /* all ranks must agree on a SCOPE_JOB setting, which is never text */
    const char *initial; /* a setting that starts as "auto" also accepts it */
    int64_t lowest, highest;
    const char *const *choices;
    const char *help;
};

/* Ends with a row whose name is NULL. */
extern const struct setting setting_table[];

extern const char *const wakeup_choices[];

static inline const void *setting_value(const struct setting *setting,
                                        const struct settings *settings)
{
    return (const char *)settings + setting->offset;
}

/* Whether QMP_TRANSPORT lets the job use this one of transport_list. */
static inline bool settings_allow_transport(const struct settings *settings, size_t index)
{
    return (uint64_t)settings->transport >> index & 1;
}

/* Stores one value. False if the setting does not take it. */
bool setting_parse(const struct setting *setting, const char *text, struct settings *settings);

/* These append text: what the setting accepts, and a value as a user would write it. */
void setting_describe_values(const struct setting *setting, struct errmsg *text);
void setting_describe(const struct setting *setting, const void *value, struct errmsg *text);

/* As a rank, this gets only the values that are given for all ranks. */
enum { RANK_UNKNOWN = -1 };

/*
 * One rank's settings: the environment over the file over the defaults. An empty value counts as
 * unset. A wrong one, even for other ranks, sets an error that says what would be right.
 */
bool settings_load(struct settings *settings, environment_lookup lookup, int rank, int size,
                   struct errmsg *err);

/* Adds to `misspellings` the misspelt names in an array of NAME=VALUE that ends with NULL. */
void settings_check_names(struct settings *settings, char *const *environment);

/* The setting that `name` misspells, or NULL: most QMP_ variables belong to build scripts. */
const char *suggest_setting(const char *name);
