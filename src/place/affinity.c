#include "place/affinity.h"

#include "base/parse.h"

#include <stdlib.h>
#include <string.h>

/* This rank's index among the local ranks that want the same resources, and their number. */
struct sharers {
    size_t own, all;
};

static unsigned nearness_of(const struct hw_topo *topo, const char *port, const cpu_set_t *binding)
{
    const struct resource *adapter = hw_topo_find(topo, RESOURCE_ADAPTER, port);

    if (!adapter)
        return 0;
    return 1 + (binding ? hw_topo_nearness_to(topo, adapter, binding)
                        : hw_topo_nearness(topo, adapter));
}

/* A bit for each option that is nearest to the binding, or with NULL to this rank. */
static uint64_t nearest_options(const struct hw_topo *topo, const struct port_option options[],
                                size_t count, const cpu_set_t *binding, uint64_t among)
{
    uint64_t nearest = 0;
    unsigned best = 0;

    for (size_t i = 0; i < count; i++) {
        unsigned nearness = among >> i & 1 ? 1 + nearness_of(topo, options[i].name, binding) : 0;

        if (nearness > best)
            nearest = 0;
        if (nearness && nearness >= best) {
            best = nearness;
            nearest |= UINT64_C(1) << i;
        }
    }
    return nearest;
}

/* Other ranks' GPUs are unknown here, so only their cores tell which ports they want. */
static struct sharers port_sharers(const struct hw_topo *topo,
                                   const struct local_ranks *local_ranks,
                                   const struct port_option options[], size_t count)
{
    uint64_t own =
        nearest_options(topo, options, count, &local_ranks->bindings[local_ranks->own], UINT64_MAX);
    struct sharers sharers = {0, 1};

    for (size_t i = 0; i < local_ranks->count; i++) {
        if (i == local_ranks->own ||
            nearest_options(topo, options, count, &local_ranks->bindings[i], UINT64_MAX) != own)
            continue;
        sharers.own += i < local_ranks->own;
        sharers.all++;
    }
    return sharers;
}

static size_t nth_bit(uint64_t bits, size_t n)
{
    while (n--)
        bits &= bits - 1;
    return (size_t)__builtin_ctzll(bits);
}

void choose_fallback(struct port_choice *choice, const struct port_option options[], size_t common)
{
    for (size_t i = 0; i < choice->count; i++)
        if (options[choice->options[i]].subnet == options[common].subnet)
            return;
    choice->options[choice->count++] = common;
    choice->has_fallback = true;
}

struct port_choice choose_ports(const struct hw_topo *topo, const struct local_ranks *local_ranks,
                                const struct port_option options[], size_t count, int64_t rails)
{
    struct sharers sharers = port_sharers(topo, local_ranks, options, count);
    struct port_choice choice = {0};
    uint64_t left = UINT64_MAX, nearest = nearest_options(topo, options, count, NULL, left);
    size_t equals = (size_t)__builtin_popcountll(nearest);
    size_t wanted =
        rails == SETTING_AUTO ? (equals + sharers.all - 1) / sharers.all : (size_t)rails;

    wanted = min_size(wanted, RAILS_MAX);
    for (; nearest && choice.count < wanted;
         nearest = nearest_options(topo, options, count, NULL, left)) {
        equals = (size_t)__builtin_popcountll(nearest);
        /* The ranks' first ports are spread out, since they carry all small messages. */
        size_t first = sharers.all < equals ? sharers.own * equals / sharers.all : sharers.own;

        for (size_t i = 0; i < equals && choice.count < wanted; i++)
            choice.options[choice.count++] = nth_bit(nearest, (first + i) % equals);
        left &= ~nearest;
    }
    return choice;
}

const struct port_option *choose_port_for_gpu(const struct hw_topo *topo, const char *gpu_name,
                                              const struct port_option options[], size_t count,
                                              const char *preferred)
{
    const struct resource *gpu = hw_topo_find(topo, RESOURCE_GPU, gpu_name);
    uint64_t nearest = 0;
    unsigned best = 0;

    for (size_t i = 0; i < count; i++) {
        const struct resource *port = hw_topo_find(topo, RESOURCE_ADAPTER, options[i].name);

        if (hw_topo_are_apart(gpu, port))
            continue;
        if (strcmp(options[i].name, preferred) == 0)
            return &options[i];
        unsigned steps = gpu && port ? common_steps(&gpu->path, &port->path) : 0;

        if (!steps || steps <= gpu->path.anchor || steps < best)
            continue;
        nearest = (steps > best ? 0 : nearest) | UINT64_C(1) << i;
        best = steps;
    }
    if (!nearest)
        return NULL;
    size_t turn = (size_t)(gpu - topo->kinds[RESOURCE_GPU].items);

    return &options[nth_bit(nearest, turn % (size_t)__builtin_popcountll(nearest))];
}

/* CUDA numbers GPUs of one model in the order of their PCI addresses. */
static const struct resource *nth_gpu(const struct resource_list *gpus, size_t n)
{
    for (size_t i = 0; i < gpus->count; i++) {
        size_t before = 0;

        for (size_t j = 0; j < gpus->count; j++)
            before += strcmp(gpus->items[j].name, gpus->items[i].name) < 0;
        if (before == n)
            return &gpus->items[i];
    }
    return NULL;
}

const struct resource *guess_gpu(const struct hw_topo *topo, size_t local_rank, const char *visible)
{
    const struct resource_list *gpus = &topo->kinds[RESOURCE_GPU];
    size_t numbers[64], count = 0;
    int64_t number;
    char item[16];

    if (!visible)
        return gpus->count ? nth_gpu(gpus, local_rank % gpus->count) : NULL;
    while (visible && count < COUNT_OF(numbers)) {
        /* A UUID may follow, and then the length of the list is unknown. */
        if (!parse_next_item(&visible, ",", item, sizeof item) || !parse_integer(item, &number))
            return local_rank < count ? nth_gpu(gpus, numbers[local_rank]) : NULL;
        if (number < 0 || (size_t)number >= gpus->count)
            break; /* as CUDA does */
        numbers[count++] = (size_t)number;
    }
    return count ? nth_gpu(gpus, numbers[local_rank % count]) : NULL;
}

int choose_numa_node(const struct hw_topo *topo)
{
    const struct resource_list *cores = &topo->kinds[RESOURCE_CORE],
                               *nodes = &topo->kinds[RESOURCE_NUMA_NODE];
    const struct resource *first = NULL;

    /* Several nodes may serve the same cores, such as ordinary and high-bandwidth memory. */
    for (size_t i = 0; i < nodes->count && !first; i++)
        if (nodes->items[i].is_nearest)
            first = &nodes->items[i];
    for (size_t i = 0; first && !nodes->is_narrowed && i < cores->count; i++)
        if (cores->items[i].is_nearest && cores->items[i].numa_node != first->number)
            return -1;
    return first ? first->number : -1;
}

static struct sharers core_sharers(const struct local_ranks *local_ranks)
{
    struct sharers sharers = {0, 1};

    for (size_t i = 0; i < local_ranks->count; i++) {
        cpu_set_t both;

        CPU_AND(&both, &local_ranks->bindings[i], &local_ranks->bindings[local_ranks->own]);
        if (i == local_ranks->own || !CPU_COUNT(&both))
            continue;
        sharers.own += i < local_ranks->own;
        sharers.all++;
    }
    return sharers;
}

size_t count_spare_threads(const struct local_ranks *local_ranks, size_t program_threads)
{
    size_t share =
        (size_t)CPU_COUNT(&local_ranks->bindings[local_ranks->own]) / core_sharers(local_ranks).all;

    return share > program_threads ? share - program_threads : 0;
}

struct spare_thread {
    int cpu;
    unsigned nearness;
    bool has_whole_core;
    size_t order; /* in which programs come to use the threads */
};

static int best_first(const void *left, const void *right)
{
    const struct spare_thread *a = left, *b = right;

    if (a->nearness != b->nearness)
        return a->nearness > b->nearness ? -1 : 1;
    if (a->has_whole_core != b->has_whole_core)
        return a->has_whole_core ? -1 : 1;
    return a->order > b->order ? -1 : 1;
}

/* The n-th of a core's hardware threads that the rank is bound to, or -1. */
static int nth_thread(const struct hw_topo *topo, const struct resource *core, size_t n)
{
    for (size_t cpu = (size_t)core->number; core->is_nearest && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &core->threads) && CPU_ISSET(cpu, &topo->binding) && n-- == 0)
            return (int)cpu;
    return -1;
}

/* Programs take a thread of each core before they take a second. */
static size_t list_spare_threads(const struct hw_topo *topo, size_t taken,
                                 const struct resource *adapter,
                                 struct spare_thread spare[CPU_SETSIZE])
{
    const struct resource_list *cores = &topo->kinds[RESOURCE_CORE];
    size_t total = (size_t)CPU_COUNT(&topo->binding), count = 0;

    for (size_t layer = 0, order = 0; order < total; layer++) {
        for (size_t i = 0; i < cores->count; i++) {
            const struct resource *core = &cores->items[i];
            int cpu = nth_thread(topo, core, layer);

            if (cpu >= 0 && order++ >= taken)
                spare[count++] = (struct spare_thread){
                    cpu, adapter ? hw_topo_nearness_to(topo, adapter, &core->threads) : 0,
                    layer == 0, order};
        }
    }
    return count;
}

int choose_thread_cpu(const struct hw_topo *topo, const struct local_ranks *local_ranks,
                      size_t program_threads, const struct resource *adapter, size_t thread)
{
    struct spare_thread spare[CPU_SETSIZE];
    struct sharers sharers = core_sharers(local_ranks);
    /* Cores that the program has picked are taken to be this rank's alone. */
    if (topo->kinds[RESOURCE_CORE].is_narrowed)
        sharers = (struct sharers){0, 1};
    size_t count = list_spare_threads(topo, sharers.all * program_threads, adapter, spare);
    size_t place = thread * sharers.all + sharers.own;

    qsort(spare, count, sizeof *spare, best_first);
    return place < count ? spare[place].cpu : -1;
}
