#include "buffer.h"
#include "config/settings.h"
#include "library.h"
#include "options.h"
#include "tools/json_writer.h"

#include <qmp_ext.h>
#include <stdlib.h>

enum { RESOURCES_MAX = 64 };

const char library_name[] = "QMP";
const char library_program[] = "qmp-perf";
const bool library_is_baseline = false;

void library_configure(const struct options *options)
{
    char number[24], device[2 * NAME_BYTES];

    if (options->transport)
        setenv("QMP_TRANSPORT", options->transport, true);
    if (options->gid_index != OPTION_UNSET) {
        snprintf(number, sizeof number, "%d", (int)options->gid_index);
        setenv("QMP_VERBS_GID_INDEX", number, true);
    }
    if (options->uses_rdma_cm)
        setenv("QMP_VERBS_CONNECT", "rdmacm", true);
    if (!options->device)
        return;
    /* Who names an adapter wants it measured, even between two ranks of one host. */
    setenv("QMP_TRANSPORT", "verbs", false);
    const char *transport = getenv("QMP_TRANSPORT");

    if (options->port == OPTION_UNSET)
        snprintf(device, sizeof device, "%s", options->device);
    else
        snprintf(device, sizeof device, "%s:%d", options->device, (int)options->port);
    setenv(parse_is_word(transport, "ucx")   ? "UCX_NET_DEVICES"
           : parse_is_word(transport, "tcp") ? "QMP_TCP_INTERFACE"
                                             : "QMP_VERBS_DEVICE",
           device, true);
}

void library_start(int *argc, char ***argv, enum thread_level level)
{
    static const QMP_thread_level_t levels[] = {QMP_THREAD_SINGLE, QMP_THREAD_FUNNELED,
                                                QMP_THREAD_MULTIPLE};
    QMP_thread_level_t provided;

    QMP_init_msg_passing(argc, argv, levels[level], &provided);
    ranks = (struct ranks){QMP_get_node_number(), QMP_get_number_of_nodes()};
}

void library_stop(void)
{
    QMP_finalize_msg_passing();
}

void library_abort(const char *cause)
{
    QMP_abort_string(EXIT_FAILURE, cause);
    abort();
}

const char *library_version(void)
{
    return QMP_version_str();
}

const char *library_transport(int rank)
{
    return QMP_get_transport(rank);
}

int library_local_rank(void)
{
    return QMP_get_local_rank();
}

static void describe_resources(const char *key, QMP_resource_kind_t kind)
{
    QMP_resource_t resources[RESOURCES_MAX];
    int count = QMP_get_resources(kind, resources, RESOURCES_MAX);

    json_open(key, '[');
    for (int i = 0; i < count && i < RESOURCES_MAX; i++) {
        json_open(NULL, '{');
        json_text("name", resources[i].name);
        json_flag("nearest", resources[i].is_nearest);
        json_flag("usable", resources[i].is_usable);
        json_close('}');
    }
    json_close(']');
}

void library_describe(void)
{
    struct settings settings;
    struct errmsg err;

    json_open("devices", '{');
    describe_resources("adapters", QMP_RESOURCE_ADAPTER);
    describe_resources("gpus", QMP_RESOURCE_GPU);
    json_close('}');
    bool are_known = settings_load(&settings, process_environment, ranks.own, ranks.count, &err);

    json_open("settings", '{');
    for (const struct setting *setting = setting_table; are_known && setting->name; setting++) {
        struct errmsg value = {""};

        setting_describe(setting, setting_value(setting, &settings), &value);
        json_text(setting->name, value.text);
    }
    json_close('}');
}

char *library_allocate(size_t bytes, void **allocation)
{
    *allocation = QMP_allocate_memory(bytes);
    return *allocation ? QMP_get_memory_pointer(*allocation) : NULL;
}

void library_free(void *allocation)
{
    QMP_free_memory(allocation);
}

static void *declared(void *object)
{
    if (!object)
        bench_fatal("cannot declare a message: %s", QMP_get_error_string(NULL));
    return object;
}

/*
 * On verbs, a peer gets the larger credit window for good once a relative message to it has been
 * declared. A communicator takes only one topology, so each grid has its own.
 */
void library_name_neighbours(const int extents[], int axes, int first_axis)
{
    static const char nothing;
    QMP_msgmem_t memory = declared(QMP_declare_msgmem(&nothing, 0));
    QMP_comm_t grid;

    if (QMP_comm_split(QMP_comm_get_default(), 0, ranks.own, &grid) != QMP_SUCCESS ||
        QMP_comm_declare_logical_topology(grid, extents, axes) != QMP_SUCCESS)
        bench_fatal("cannot declare a topology: %s", QMP_get_error_string(NULL));
    for (int axis = first_axis; axis < axes; axis++)
        for (int way = -1; way <= 1; way += 2)
            QMP_free_msghandle(
                declared(QMP_comm_declare_send_relative(grid, memory, axis, way, 0)));
    QMP_comm_free(grid);
    QMP_free_msgmem(memory);
}

static QMP_msghandle_t declare_one(const struct message *message)
{
    const struct buffer *buffer = message->buffer;
    QMP_msgmem_t memory =
        declared(buffer->blocks > 1
                     ? QMP_declare_strided_msgmem(buffer->start, buffer->block, (int)buffer->blocks,
                                                  (ptrdiff_t)buffer_stride(buffer))
                     : QMP_declare_msgmem(buffer->start, buffer->bytes));
    QMP_msghandle_t handle = message->is_send ? QMP_declare_send_to(memory, message->peer, 0)
                                              : QMP_declare_receive_from(memory, message->peer, 0);

    QMP_free_msgmem(memory);
    return declared(handle);
}

static void *declare(const struct message messages[], size_t count)
{
    QMP_msghandle_t parts[MESSAGES_MAX];

    for (size_t i = 0; i < count; i++)
        parts[i] = declare_one(&messages[i]);
    return count == 1 ? parts[0] : declared(QMP_declare_multiple(parts, (int)count));
}

static void start(void *exchange)
{
    QMP_start(exchange);
}

static void await(void *exchange)
{
    QMP_wait(exchange);
}

static void release(void *exchange)
{
    QMP_free_msghandle(exchange);
}

const struct backend library = {declare, NULL, start, await, release};

void library_barrier(void)
{
    QMP_barrier();
}

static void broadcast(void *data, size_t bytes)
{
    QMP_broadcast(data, bytes);
}

void library_sum(double values[], size_t count)
{
    QMP_sum_double_array(values, (int)count);
}

static void sum_floats(float values[], size_t count)
{
    QMP_sum_float_array(values, (int)count);
}

static void sum_extended(long double values[], size_t count)
{
    QMP_sum_long_double_array(values, (int)count);
}

static void sum_int(int *value)
{
    QMP_sum_int(value);
}

double library_max(double value)
{
    QMP_max_double(&value);
    return value;
}

double library_min(double value)
{
    QMP_min_double(&value);
    return value;
}

static void exclusive_or(unsigned long *value)
{
    QMP_xor_ulong(value);
}

void library_allgather(void *all, const void *own, size_t bytes)
{
    QMP_comm_allgather(QMP_comm_get_default(), all, own, bytes);
}

static void alltoall(char *receive, char *send, size_t bytes)
{
    QMP_comm_alltoall(QMP_comm_get_default(), receive, send, (int)bytes);
}

/* QMP does not tell the function how long the data is. */
static size_t values_to_add;

static void add(void *sum, void *values)
{
    for (size_t i = 0; i < values_to_add; i++)
        ((double *)sum)[i] += ((const double *)values)[i];
}

static void sum_by_function(double values[], size_t count)
{
    values_to_add = count;
    QMP_binary_reduction(values, count * sizeof *values, add);
}

static int split(void)
{
    QMP_comm_t half;

    QMP_comm_split(QMP_comm_get_default(), ranks.own % 2, ranks.own, &half);
    int number = QMP_comm_get_node_number(half);

    QMP_comm_free(half);
    return number;
}

static void *declare_sum(double values[], size_t count)
{
    return declared(QMP_declare_sum_double_array(values, (int)count));
}

static void run_sum(void *sum)
{
    QMP_start(sum);
    QMP_wait(sum);
}

static void free_sum(void *sum)
{
    QMP_free_msghandle(sum);
}

const struct other_collectives library_collectives = {
    .broadcast = broadcast,
    .sum_floats = sum_floats,
    .sum_extended = sum_extended,
    .sum_int = sum_int,
    .exclusive_or = exclusive_or,
    .alltoall = alltoall,
    .sum_by_function = sum_by_function,
    .split = split,
    .declare_sum = declare_sum,
    .run_sum = run_sum,
    .free_sum = free_sum,
};
