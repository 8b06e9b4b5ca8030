#include "base/settings.h"

#define FIELD(member) offsetof(struct settings, member)

const char *const transport_choices[] = {"shm", "verbs", "ucx", NULL};
const char *const wakeup_choices[] = {"event", "poll", "sleep", NULL};
static const char *const connect_choices[] = {"ud", "rdmacm", NULL};

/* A test holds docs/settings.md to this table. */
const struct setting setting_table[] = {
    {"QMP_TRANSPORT", FIELD(transport), SETTING_CHOICES, SCOPE_JOB, "auto",
     .choices = transport_choices, .help = "The transports that ranks may use."},
    {"QMP_VERBOSE", FIELD(verbose), SETTING_INTEGER, SCOPE_LOCAL, "auto", 0, 4,
     .help = "Level of diagnostics; overrides the program's."},
    {"QMP_EAGER_LIMIT", FIELD(eager_limit), SETTING_SIZE, SCOPE_LOCAL, "auto", 0, 64 * KIB,
     .help = "Longest message that is copied although it could move directly."},
    {"QMP_EARLY_BUDGET", FIELD(early_budget), SETTING_SIZE, SCOPE_LOCAL, "16MiB", 0,
     INT64_C(1) << 40, .help = "Memory per peer for messages whose receive has not started."},
    {"QMP_STRIPE_MIN", FIELD(stripe_min), SETTING_SIZE, SCOPE_LOCAL, "64KiB", 0, INT64_C(1) << 40,
     .help = "Shortest message that is spread over several ports."},
    {"QMP_YIELD", FIELD(yield), SETTING_SWITCH, SCOPE_LOCAL, "auto",
     .help = "Whether a waiting rank gives its core away."},
    {"QMP_WORKERS", FIELD(workers), SETTING_INTEGER, SCOPE_LOCAL, "auto", 0, WORKERS_MAX,
     .help = "Threads that move messages while the program computes."},
    {"QMP_WORKER_WAKEUP", FIELD(worker_wakeup), SETTING_CHOICE, SCOPE_LOCAL, "event",
     .choices = wakeup_choices, .help = "How a worker learns of work."},
    {"QMP_WORKER_INTERVAL", FIELD(worker_interval), SETTING_DURATION, SCOPE_LOCAL, "100us", 1,
     1000000, .help = "How long a worker naps between two looks."},
    {"QMP_WORKER_TIMEOUT", FIELD(worker_timeout), SETTING_DURATION, SCOPE_LOCAL, "100ms", 1,
     INT64_C(3600000000),
     .help = "Longest sleep on events; timers, such as probes of peers, wait for it."},
    {"QMP_WORKER_CPU", FIELD(worker_cpu), SETTING_INTEGER, SCOPE_LOCAL, "auto", 0, 1023,
     .help = "The first worker's hardware thread; further workers take the next ones."},
    {"QMP_WORKER_DEBUG", FIELD(worker_debug), SETTING_SWITCH, SCOPE_LOCAL, "off",
     .help = "Whether workers print what they do."},
    {"QMP_GPU_DIRECT", FIELD(gpu_direct), SETTING_SWITCH, SCOPE_LOCAL, "auto",
     .help = "Whether adapters read and write device memory."},
    {"QMP_GPU_IPC", FIELD(gpu_ipc), SETTING_SWITCH, SCOPE_LOCAL, "on",
     .help = "Whether ranks of one host copy from each other's device memory."},
    {"QMP_GPU_PIECE", FIELD(gpu_piece), SETTING_SIZE, SCOPE_LOCAL, "512KiB", 32 * KIB,
     INT64_C(1) << 30,
     .help = "Longest piece in which device memory is staged, unless that makes more than 16."},
    {"QMP_GPU_QUEUE_DEPTH", FIELD(gpu_queue_depth), SETTING_INTEGER, SCOPE_LOCAL, "64", 1,
     GPU_QUEUE_DEPTH_MAX,
     .help = "Starts that may be queued on streams before the next one waits."},
    {"QMP_VERBS_DEVICE", FIELD(verbs_device), SETTING_PORTS, SCOPE_LOCAL, "auto",
     .help = "The adapters to choose from."},
    {"QMP_VERBS_RAILS", FIELD(verbs_rails), SETTING_INTEGER, SCOPE_LOCAL, "auto", 1, RAILS_MAX,
     .help = "Ports over which a rank spreads its large messages."},
    {"QMP_VERBS_CONNECT", FIELD(verbs_connect), SETTING_CHOICE, SCOPE_JOB, "ud",
     .choices = connect_choices, .help = "How connections are set up."},
    {"QMP_VERBS_GID_INDEX", FIELD(verbs_gid_index), SETTING_INTEGER, SCOPE_LOCAL, "auto", 0, 255,
     .help = "Entry of the port's GID table."},
    {"QMP_VERBS_PKEY", FIELD(verbs_pkey), SETTING_INTEGER, SCOPE_LOCAL, "auto", 1, 0xffff,
     .help = "Partition key."},
    {"QMP_VERBS_SERVICE_LEVEL", FIELD(verbs_service_level), SETTING_INTEGER, SCOPE_LOCAL, "0", 0,
     15, .help = "InfiniBand service level, or Ethernet priority."},
    {"QMP_VERBS_TRAFFIC_CLASS", FIELD(verbs_traffic_class), SETTING_INTEGER, SCOPE_LOCAL, "auto", 0,
     255, .help = "Traffic class of routed packets."},
    {"QMP_VERBS_TIMEOUT", FIELD(verbs_timeout), SETTING_INTEGER, SCOPE_LOCAL, "18", 1, 31,
     .help = "A packet is sent again after 4.096 us times 2 to this power."},
    {"QMP_VERBS_RETRIES", FIELD(verbs_retries), SETTING_INTEGER, SCOPE_LOCAL, "6", 0, 7,
     .help = "How often a packet is sent again before the link counts as dead."},
    {"QMP_VERBS_PATIENCE", FIELD(verbs_patience), SETTING_INTEGER, SCOPE_LOCAL, "30", 1, 1000000,
     .help = "Seconds after which an unanswered connection request gets a warning."},
    {NULL},
};

_Static_assert(COUNT_OF(setting_table) <= SETTINGS_MAX + 1, "every row has an origin");
