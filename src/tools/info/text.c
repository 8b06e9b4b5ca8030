#include "report.h"

#include "client_flags.h"

#include <inttypes.h>

#define GIB (1024.0 * MIB)

static void print_build(const struct report *report)
{
    printf("QMP %s\n", API_VERSION_TEXT);
    printf("  %-11s %s\n", "release", RELEASE_TEXT);
    for (int is_built = 1; is_built >= 0; is_built--) {
        printf("  %-11s", is_built ? "built with" : "without");
        for (const struct build_option *option = report->build_options; option->name; option++)
            if (option->is_built == is_built)
                printf(" %s", option->name);
        putchar('\n');
    }
    printf("  %-11s %s, %d rank%s\n", "launcher", report->launcher, report->ranks,
           report->ranks == 1 ? "" : "s");
}

static void print_place(const struct resource *device)
{
    if (device && device->numa_node >= 0)
        printf(", NUMA node %d", device->numa_node);
    if (device && device->is_nearest)
        printf(", nearest");
    putchar('\n');
}

static void print_host(const struct report *report)
{
    const struct resource_list *nodes = &report->topo->kinds[RESOURCE_NUMA_NODE],
                               *gpus = &report->topo->kinds[RESOURCE_GPU];

    printf("\nHost %s\n", host_name());
    if (report->topo->no_layout_reason.text[0])
        printf("  Its layout is unknown: %s\n", report->topo->no_layout_reason.text);
    printf("  %-11s %zu; this process runs on hardware threads %s\n", "cores",
           report->topo->kinds[RESOURCE_CORE].count, report->cpus);
    for (size_t i = 0; i < nodes->count; i++) {
        const struct resource *node = &nodes->items[i];

        printf("  %-11s %s, %.1f GiB%s\n", "NUMA node", node->name, (double)node->bytes / GIB,
               node->is_nearest ? ", nearest" : "");
    }
    for (size_t i = 0; i < gpus->count; i++) {
        printf("  %-11s %s", "GPU", gpus->items[i].name);
        print_place(&gpus->items[i]);
    }
    if (!gpus->count)
        printf("  %-11s none found\n", "GPU");
    if (report->lock_limit == UINT64_MAX)
        printf("  %-11s unlimited\n", "memory lock");
    else
        printf("  %-11s %" PRIu64 " KiB\n", "memory lock", report->lock_limit / KIB);
    if (report->lock_advice.text[0])
        printf("  %-11s %s\n", "", report->lock_advice.text);
}

static void print_transports(const struct report *report)
{
    printf("\nTransports\n");
    for (size_t i = 0; i < TRANSPORT_CHOICES; i++)
        printf("  %-11s %s: %s\n", transport_choices[i],
               report->transports[i].is_usable ? "usable" : "not usable",
               report->transports[i].detail.text);
    if (report->port_count)
        printf("\nPorts\n");
    for (size_t i = 0; i < report->port_count; i++) {
        const struct port_summary *port = &report->ports[i];

        printf("  %-11s %s, %s, %g Gb/s, GID %s", port->name, port->state, port->link_layer,
               port->megabits / 1000.0, port->gid[0] ? port->gid : "none");
        print_place(hw_topo_find(report->topo, RESOURCE_ADAPTER, port->name));
        if (!port->is_eligible)
            printf("  %-11s not used: %s\n", "", port->problem.text);
    }
}

static void print_device_memory(const struct report *report)
{
    printf("\nDevice memory\n");
    if (!report->gpu_count)
        printf("  %-11s not usable: %s\n", "CUDA", report->cuda_problem.text);
    for (size_t i = 0; i < report->gpu_count; i++) {
        printf("  %-11s %s, %s\n", "CUDA", report->gpus[i].name, report->gpus[i].model);
        printf("  %-11s within the host: %s\n", "", report->gpu_path_within_host);
        printf("  %-11s between hosts: %s\n", "", report->gpu_paths[i].text);
    }
}

static void print_settings(const struct report *report)
{
    printf("\nSettings%s\n", report->ranks > 1 ? " of rank 0" : "");
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        struct setting_origin origin = report->settings.origins[setting - setting_table];
        struct errmsg value = {""};

        setting_describe(setting, setting_value(setting, &report->settings), &value);
        printf("  %-24s %-10s ", setting->name, value.text);
        if (origin.source == ORIGIN_FILE)
            printf("%s:%u\n", report->settings_file, origin.line);
        else
            puts(origin.source == ORIGIN_DEFAULT ? "default" : "environment");
    }
    if (report->settings.misspellings.text[0])
        printf("  %s\n", report->settings.misspellings.text);
}

static void print_rank(const struct rank_row *row)
{
    char workers[32], node[16] = "-";

    snprintf(workers, sizeof workers, "%d", row->workers);
    if (row->worker_cpu >= 0)
        snprintf(workers, sizeof workers, "%d on %d", row->workers, row->worker_cpu);
    if (row->numa_node >= 0)
        snprintf(node, sizeof node, "%d", row->numa_node);
    printf("  %-5d %-14s %-12s %-5s %-9s %-18s", row->rank, row->host, row->cpus, node, workers,
           row->adapters[0] ? row->adapters : "-");
    for (int i = 0; i < row->neighbour_count; i++) {
        printf("%s %d by %s", i ? "," : "", row->neighbours[i].rank, row->neighbours[i].transport);
        if (row->neighbours[i].rails > 1)
            printf(" on %d rails", row->neighbours[i].rails);
        if (!row->neighbours[i].answers)
            printf(" (NO ANSWER)");
    }
    putchar('\n');
}

static void print_proposal(const struct report *report)
{
    struct errmsg flags;

    flags_for_qmp(&report->proposal, &flags);
    printf("\nThe least surface between hosts is left by %s\n", flags.text);
    printf("The best grid with even local extents, as each client takes it:\n");
    for (const struct client_flags *client = client_flags; client->key; client++) {
        bool is_possible = flags_for_client(client, &report->even_proposal, &flags);

        printf("  %-14s %s%s\n", client->title, is_possible ? "" : "no flags: ", flags.text);
        const char *caveat = client->caveat ? client->caveat(&report->even_proposal) : NULL;

        if (caveat)
            printf("  %-14s (%s)\n", "", caveat);
    }
}

void print_text(const struct report *report)
{
    print_build(report);
    print_host(report);
    print_transports(report);
    print_device_memory(report);
    print_settings(report);
    if (report->row_count && report->ranks > 1) {
        printf("\n  %-5s %-14s %-12s %-5s %-9s %-18s %s\n", "Rank", "Host", "Cores", "NUMA",
               "Workers", "Adapters", report->check ? "" : "Neighbours");
        for (size_t i = 0; i < report->row_count; i++)
            print_rank(&report->rows[i]);
        if (report->row_count < (size_t)report->ranks)
            printf("  Ranks left out: %zu; see --rows\n",
                   (size_t)report->ranks - report->row_count);
    }
    if (report->proposal.axes)
        print_proposal(report);
    if (report->check)
        print_check(report->check);
    if (report->problem.text[0])
        printf("\nProblem: %s\n", report->problem.text);
    else if (report->check)
        printf("\nAll links and paths that were tried work\n");
}
