#include "wireup/host.h"

#include "base/heap.h"
#include "job/job.h"
#include "mem/allocator.h"
#include "mem/numa.h"
#include "mem/segment.h"
#include "place/hw_topo.h"
#include "rte/rte.h"
#include "sys/descriptor.h"
#include "sys/host_identity.h"
#include "wireup/proc_info.h"

#include <string.h>

static struct view view;
static bool has_view, has_devices;
static cpu_set_t binding; /* empty until init */
static struct host_ranks local;

const cpu_set_t *host_take_binding(void)
{
    binding = survey_binding();
    if (has_view) {
        view.binding = binding;
        view_mark_nearest(&view);
        binding = view.binding;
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
    unsigned held = standard_streams_hold();

    view_release(&view);
    has_view = survey(&view, &request);
    standard_streams_release(held);
    has_devices = request.with_devices;
    if (view.shortcoming.text[0])
        log_detail(1, "this host's layout is unknown: %s", view.shortcoming.text);
    return has_view ? &view : NULL;
}

void host_narrow(enum resource_kind kind, const int indices[], size_t count)
{
    view_narrow(&view, kind, indices, count);
}

/* Ranks that the launcher puts on one machine may yet be in containers that pose as hosts. */
static bool keep_those_here(int *ranks, size_t nearby, cpu_set_t *bindings, struct errmsg *err)
{
    struct local_ranks local_ranks = {bindings};
    uint64_t here = host_identity();
    struct proc_info info;

    for (size_t i = 0; i < nearby; i++) {
        if (!proc_info_look_up(ranks[i], &info, err))
            return false;
        if (ranks[i] == job.rank)
            local_ranks.own = local_ranks.count;
        else if (info.host_identity != here)
            continue;
        ranks[local_ranks.count] = ranks[i];
        bindings[local_ranks.count++] = info.binding;
    }
    local = (struct host_ranks){ranks, local_ranks};
    return true;
}

const struct host_ranks *host_ranks(struct errmsg *err)
{
    size_t nearby;

    if (local.ranks)
        return &local;
    int *ranks = rte_nearby_ranks(&nearby);
    cpu_set_t *bindings = heap_allocate(nearby, sizeof *bindings);

    if (!ranks || !bindings)
        errmsg_set(err, "out of memory");
    else if (keep_those_here(ranks, nearby, bindings, err))
        return &local;
    free(ranks);
    free(bindings);
    return NULL;
}

void host_choose_gpu(const char *name)
{
    struct resource_list *list = &view.kinds[RESOURCE_GPU];

    for (size_t i = 0; !list->is_narrowed && i < list->count; i++)
        list->items[i].is_chosen = strcmp(list->items[i].name, name) == 0;
    view_mark_nearest(&view);
}

bool host_has_kept_port(const char *name)
{
    return !view.kinds[RESOURCE_ADAPTER].is_narrowed || view_find(&view, RESOURCE_ADAPTER, name);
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
        (view.kinds[RESOURCE_NUMA_NODE].count > 1 || view.kinds[RESOURCE_NUMA_NODE].is_narrowed) &&
        numa_prefer(choose_numa_node(&view))) {
        segments_place();
        allocator_release_cached();
    }
}
