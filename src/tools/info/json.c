/* Later releases may add keys. One that changes or removes any raises the format's number. */
#include "report.h"

#include "client_flags.h"
#include "tools/json_writer.h"

enum { FORMAT = 1 };

static void text_or_null(const char *key, const char *text)
{
    json_text(key, *text ? text : NULL);
}

static void number_or_null(const char *key, int64_t number)
{
    if (number < 0)
        json_text(key, NULL);
    else
        json_integer(key, number);
}

static void write_resources(const char *key, const struct hw_topo *topo, enum resource_kind kind)
{
    json_open(key, '[');
    for (size_t i = 0; i < topo->kinds[kind].count; i++) {
        const struct resource *item = &topo->kinds[kind].items[i];

        json_open(NULL, '{');
        json_text("name", item->name);
        if (kind == RESOURCE_NUMA_NODE)
            json_integer("bytes", (int64_t)item->bytes);
        else
            number_or_null("numa_node", item->numa_node);
        json_flag("nearest", item->is_nearest);
        json_close('}');
    }
    json_close(']');
}

static void write_port(const struct port_summary *port, const struct resource *place)
{
    json_open(NULL, '{');
    json_text("name", port->name);
    json_text("state", port->state);
    json_text("link_layer", port->link_layer);
    json_integer("megabits_per_second", port->megabits);
    text_or_null("gid", port->gid);
    number_or_null("numa_node", place ? place->numa_node : -1);
    json_flag("nearest", place && place->is_nearest);
    json_text("problem", port->is_eligible ? NULL : port->problem.text);
    json_close('}');
}

static void write_host(const struct report *report)
{
    json_open("host", '{');
    json_text("name", host_name());
    json_text("binding", report->cpus);
    text_or_null("layout_problem", report->topo->no_layout_reason.text);
    number_or_null("memory_lock_limit",
                   report->lock_limit > INT64_MAX ? -1 : (int64_t)report->lock_limit);
    text_or_null("memory_lock_advice", report->lock_advice.text);
    write_resources("cores", report->topo, RESOURCE_CORE);
    write_resources("numa_nodes", report->topo, RESOURCE_NUMA_NODE);
    write_resources("gpus", report->topo, RESOURCE_GPU);
    json_open("ports", '[');
    for (size_t i = 0; i < report->port_count; i++)
        write_port(&report->ports[i],
                   hw_topo_find(report->topo, RESOURCE_ADAPTER, report->ports[i].name));
    json_close(']');
    json_close('}');
}

static void write_transports(const struct report *report)
{
    json_open("transports", '{');
    for (size_t i = 0; i < TRANSPORT_CHOICES; i++) {
        json_open(transport_choices[i], '{');
        json_flag("usable", report->transports[i].is_usable);
        json_text("detail", report->transports[i].detail.text);
        json_close('}');
    }
    json_close('}');
}

static void write_cuda(const struct report *report)
{
    json_open("cuda", '{');
    json_text("problem", report->gpu_count ? NULL : report->cuda_problem.text);
    json_open("gpus", '[');
    for (size_t i = 0; i < report->gpu_count; i++) {
        json_open(NULL, '{');
        json_text("name", report->gpus[i].name);
        json_text("model", report->gpus[i].model);
        json_text("within_host", report->gpu_path_within_host);
        json_text("between_hosts", report->gpu_paths[i].text);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}

static void write_settings(const struct report *report)
{
    static const char *const sources[] = {"default", "file", "environment"};

    text_or_null("settings_file", report->settings_file);
    text_or_null("settings_warning", report->settings.misspellings.text);
    json_open("settings", '{');
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        struct setting_origin origin = report->settings.origins[setting - setting_table];
        struct errmsg value = {""};

        setting_describe(setting, setting_value(setting, &report->settings), &value);
        json_open(setting->name, '{');
        json_text("value", value.text);
        json_text("origin", sources[origin.source]);
        if (origin.source == ORIGIN_FILE)
            json_integer("line", origin.line);
        json_close('}');
    }
    json_close('}');
}

static void write_rank(const struct rank_row *row)
{
    char adapter[PORT_NAME_BYTES];

    json_open(NULL, '{');
    json_integer("rank", row->rank);
    json_text("host", row->host);
    json_integer("local_rank", row->local_rank);
    json_text("binding", row->cpus);
    number_or_null("numa_node", row->numa_node);
    json_integer("workers", row->workers);
    number_or_null("worker_cpu", row->worker_cpu);
    json_open("adapters", '[');
    for (const char *list = row->adapters[0] ? row->adapters : NULL; list;) {
        parse_next_item(&list, ",", adapter, sizeof adapter);
        json_text(NULL, adapter);
    }
    json_close(']');
    json_open("neighbours", '[');
    for (int i = 0; i < row->neighbour_count; i++) {
        json_open(NULL, '{');
        json_integer("rank", row->neighbours[i].rank);
        json_text("transport", row->neighbours[i].transport);
        json_integer("rails", row->neighbours[i].rails);
        json_flag("answers", row->neighbours[i].answers);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}

static void write_numbers(const char *key, const int numbers[], int count)
{
    json_open(key, '[');
    for (int i = 0; i < count; i++)
        json_integer(NULL, numbers[i]);
    json_close(']');
}

static void write_proposal(const struct report *report)
{
    const struct proposal *proposal = &report->proposal;
    struct errmsg flags;

    json_open("proposal", '{');
    write_numbers("dims", proposal->extents, proposal->axes);
    write_numbers("map", proposal->order, proposal->axes);
    json_open("flags", '{');
    for (const struct client_flags *client = client_flags; client->key; client++)
        json_text(client->key,
                  flags_for_client(client, &report->even_proposal, &flags) ? flags.text : NULL);
    json_close('}');
    json_close('}');
}

void print_json(const struct report *report)
{
    json_write_to(stdout);
    json_open(NULL, '{');
    json_integer("format", FORMAT);
    json_text("version", API_VERSION_TEXT);
    json_text("release", RELEASE_TEXT);
    text_or_null("problem", report->problem.text);
    json_open("build", '{');
    for (const struct build_option *option = report->build_options; option->name; option++)
        json_flag(option->name, option->is_built);
    json_close('}');
    json_text("launcher", report->launcher);
    write_host(report);
    write_transports(report);
    write_cuda(report);
    write_settings(report);
    json_integer("rank_count", report->ranks);
    json_open("ranks", '[');
    for (size_t i = 0; i < report->row_count; i++)
        write_rank(&report->rows[i]);
    json_close(']');
    if (report->check)
        write_check(report->check);
    if (report->proposal.axes)
        write_proposal(report);
    json_close('}');
}
