#include "core/host.h"

#include "base/heap.h"
#include "base/host_identity.h"
#include "core/card.h"
#include "core/job.h"
#include "mem/segment.h"
#include "place/survey.h"
#include "rte/rte.h"

#include <string.h>

static struct view view;
static bool has_view, has_devices, is_narrowed;
static cpu_set_t binding; /* empty until init */
static struct host_ranks mates;

const cpu_set_t *host_take_binding(void)
{
    binding = is_narrowed ? view.binding : survey_binding();
    if (has_view && !CPU_EQUAL(&binding, &view.binding)) {
        view_release(&view);
        has_view = false;
    }
    return &binding;
}

const cpu_set_t *host_binding(void)
{
    return &binding;
}

const struct view *host_view(enum survey_depth depth)
{
    if (has_view && (has_devices || depth != WITH_DEVICES))
        return &view;
    struct survey_request request = {CPU_COUNT(&binding) ? binding : survey_binding(),
                                     depth == WITH_DEVICES, ""};

    view_release(&view);
    has_view = survey(&view, &request);
    has_devices = request.with_devices;
    if (view.shortcoming.text[0])
        log_detail(1, "this host's layout is unknown: %s", view.shortcoming.text);
    return has_view ? &view : NULL;
}

void host_narrow(enum resource_kind kind, const int indices[], size_t count)
{
    view_narrow(&view, kind, indices, count);
    is_narrowed = true;
}

/* Ranks that the launcher puts on one machine may yet be in containers that pose as hosts. */
static bool keep_those_here(int *ranks, size_t nearby, cpu_set_t *bindings, struct fault *fault)
{
    struct household household = {bindings};
    uint64_t here = host_identity();
    struct card card;

    for (size_t i = 0; i < nearby; i++) {
        if (!card_look_up(ranks[i], &card, fault))
            return false;
        if (ranks[i] == job.rank)
            household.own = household.count;
        else if (card.host_identity != here)
            continue;
        ranks[household.count] = ranks[i];
        bindings[household.count++] = card.binding;
    }
    mates = (struct host_ranks){ranks, household};
    return true;
}

const struct host_ranks *host_ranks(struct fault *fault)
{
    size_t nearby;

    if (mates.ranks)
        return &mates;
    int *ranks = rte_nearby_ranks(&nearby);
    cpu_set_t *bindings = heap_allocate(nearby, sizeof *bindings);

    if (!ranks || !bindings)
        fault_set(fault, "out of memory");
    else if (keep_those_here(ranks, nearby, bindings, fault))
        return &mates;
    free(ranks);
    free(bindings);
    return NULL;
}

/* An adapter that the program has narrowed away is no option. */
static size_t keep_those_in_view(const struct port_option options[], size_t count,
                                 struct port_option kept[], size_t indices[])
{
    bool is_picky = view.kinds[RESOURCE_ADAPTER].is_narrowed;
    size_t kept_count = 0;

    for (size_t i = 0; i < count; i++) {
        if (is_picky && !view_find(&view, RESOURCE_ADAPTER, options[i].name))
            continue;
        kept[kept_count] = options[i];
        indices[kept_count++] = i;
    }
    return kept_count;
}

struct port_choice host_choose_ports(const struct port_option options[], size_t count,
                                     struct fault *fault)
{
    struct port_option kept[PORT_OPTIONS_MAX];
    size_t indices[PORT_OPTIONS_MAX];
    struct port_choice choice = {0};

    count = keep_those_in_view(options, count, kept, indices);
    if (!count)
        fault_set(fault, "the program has narrowed its resources to no port that can be used");
    else if (count == 1)
        choice.count = 1;
    else if (!host_view(WITH_DEVICES))
        fault_set(fault, "out of memory");
    else if (host_ranks(fault))
        choice = choose_ports(&view, &mates.household, kept, count, job.settings.verbs_rails);
    for (size_t i = 0; i < choice.count; i++)
        choice.options[i] = indices[choice.options[i]];
    return choice;
}

static bool has_several_numa_nodes(void)
{
    FILE *file = fopen("/sys/devices/system/node/online", "re");
    char nodes[16];
    bool has_several = file && fgets(nodes, sizeof nodes, file) && strpbrk(nodes, "-,");

    if (file)
        fclose(file);
    return has_several;
}

void host_place_pool(void)
{
    if ((has_view || has_several_numa_nodes()) && host_view(CORES_AND_MEMORY) &&
        (view.kinds[RESOURCE_NUMA_NODE].count > 1 || view.kinds[RESOURCE_NUMA_NODE].is_narrowed))
        segments_prefer_numa_node(choose_numa_node(&view));
}
