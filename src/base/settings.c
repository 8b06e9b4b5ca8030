#include "base/settings.h"

#include <inttypes.h>
#include <string.h>

#define FIELD(member) offsetof(struct settings, member)

const char *const transport_choices[] = {"shm", "verbs", NULL};
static const char *const connect_choices[] = {"ud", "rdmacm", NULL};

/* A test holds docs/settings.md to this table. */
const struct setting setting_table[] = {
    {"QMP_TRANSPORT", FIELD(transport), SETTING_CHOICE, "auto", .choices = transport_choices,
     .help = "The one transport to use between all ranks."},
    {"QMP_VERBOSE", FIELD(verbose), SETTING_INTEGER, "auto", 0, 4,
     .help = "Level of diagnostics; overrides the program's."},
    {"QMP_EAGER_LIMIT", FIELD(eager_limit), SETTING_SIZE, "auto", 0, 64 * KIB,
     .help = "Longest message that is copied although it could move directly."},
    {"QMP_EARLY_BUDGET", FIELD(early_budget), SETTING_SIZE, "16MiB", 0, INT64_C(1) << 40,
     .help = "Memory per peer for messages whose receive has not started."},
    {"QMP_YIELD", FIELD(yield), SETTING_SWITCH, "auto",
     .help = "Whether a waiting rank gives its core away."},
    {"QMP_VERBS_DEVICE", FIELD(verbs_device), SETTING_TEXT, "auto",
     .help = "The adapter, as NAME or NAME:PORT."},
    {"QMP_VERBS_CONNECT", FIELD(verbs_connect), SETTING_CHOICE, "ud", .choices = connect_choices,
     .help = "How connections are set up."},
    {"QMP_VERBS_GID_INDEX", FIELD(verbs_gid_index), SETTING_INTEGER, "auto", 0, 255,
     .help = "Entry of the port's GID table."},
    {"QMP_VERBS_PKEY", FIELD(verbs_pkey), SETTING_INTEGER, "auto", 1, 0xffff,
     .help = "Partition key."},
    {"QMP_VERBS_SERVICE_LEVEL", FIELD(verbs_service_level), SETTING_INTEGER, "0", 0, 15,
     .help = "InfiniBand service level, or Ethernet priority."},
    {"QMP_VERBS_TRAFFIC_CLASS", FIELD(verbs_traffic_class), SETTING_INTEGER, "auto", 0, 255,
     .help = "Traffic class of routed packets."},
    {"QMP_VERBS_TIMEOUT", FIELD(verbs_timeout), SETTING_INTEGER, "18", 1, 31,
     .help = "A packet is sent again after 4.096 us times 2 to this power."},
    {"QMP_VERBS_RETRIES", FIELD(verbs_retries), SETTING_INTEGER, "6", 0, 7,
     .help = "How often a packet is sent again before the link counts as dead."},
    {"QMP_VERBS_PATIENCE", FIELD(verbs_patience), SETTING_INTEGER, "30", 1, 1000000,
     .help = "Seconds after which an unanswered connection request gets a warning."},
    {NULL},
};

static bool accepts_auto(const struct setting *setting)
{
    return strcmp(setting->initial, "auto") == 0;
}

static bool parse_choice(const char *text, const char *const *choices, int64_t *value)
{
    for (*value = 0; choices[*value]; ++*value)
        if (parse_is_word(text, choices[*value]))
            return true;
    return false;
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
    if (setting->type == SETTING_SWITCH)
        return parse_switch(text, value);
    return (setting->type == SETTING_SIZE ? parse_size : parse_integer)(text, value) &&
           *value >= setting->lowest && *value <= setting->highest;
}

static bool parse_text(const char *text, char *value)
{
    size_t length;

    text = parse_trim(parse_is_word(text, "auto") ? "" : text, &length);
    if (length >= SETTING_TEXT_BYTES)
        return false;
    memcpy(value, text, length);
    value[length] = '\0';
    return true;
}

void setting_describe_values(const struct setting *setting, struct fault *fault)
{
    switch (setting->type) {
    case SETTING_CHOICE:
        for (const char *const *choice = setting->choices; *choice; choice++)
            fault_append(fault, "%s%s", *choice, choice[1] ? " or " : "");
        break;
    case SETTING_SWITCH:
        fault_append(fault, "on or off");
        break;
    case SETTING_INTEGER:
        fault_append(fault, "a whole number from %" PRId64 " to %" PRId64, setting->lowest,
                     setting->highest);
        break;
    case SETTING_SIZE:
        fault_append(fault, "a size such as 4096 or 8KiB, up to %" PRId64 " bytes",
                     setting->highest);
        break;
    case SETTING_TEXT:
        fault_append(fault, "a name of up to %d characters", SETTING_TEXT_BYTES - 1);
        break;
    }
    if (accepts_auto(setting))
        fault_append(fault, ", or auto");
}

static bool refuse(const struct setting *setting, const char *text, struct fault *fault)
{
    size_t length;

    text = parse_trim(text, &length);
    fault_set(fault, "%s is \"%.*s\", but it takes ", setting->name, (int)min_size(length, 100),
              text);
    setting_describe_values(setting, fault);
    return false;
}

bool settings_load(struct settings *settings, environment_lookup lookup, struct fault *fault)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        const char *text = lookup(setting->name);
        void *field = (char *)settings + setting->offset;

        if (!text || parse_is_word(text, ""))
            text = setting->initial;
        if (!(setting->type == SETTING_TEXT ? parse_text(text, field)
                                            : parse_number(setting, text, field)))
            return refuse(setting, text, fault);
    }
    return true;
}
