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

static struct hw_topo hw_topo;
static bool has_view, has_devices;
static cpu_set_t binding; /* empty until init */
static struct host_ranks local;

const cpu_set_t *host_take_binding(void)
{
    binding = current_binding();
    if (has_view) {
        hw_topo.binding = binding;
        hw_topo_mark_nearest(&hw_topo);
        binding = hw_topo.binding;
    }
    return &binding;
}

const cpu_set_t *host_binding(void)
{
    return &binding;
}

const struct hw_topo *host_topo(enum discovery_depth depth)
{
    if (has_view && (has_devices || depth != WITH_DEVICES))
        return &hw_topo;
    struct discovery_params request = {CPU_COUNT(&binding) ? binding : current_binding(),
                                       depth == WITH_DEVICES, ""};
    unsigned held = standard_streams_hold();

    hw_topo_release(&hw_topo);
    has_view = hw_topo_discover(&hw_topo, &request);
    standard_streams_release(held);
    has_devices = request.with_devices;
    if (hw_topo.no_layout_reason.text[0])
        log_detail(1, "this host's layout is unknown: %s", hw_topo.no_layout_reason.text);
    return has_view ? &hw_topo : NULL;
}

void host_narrow(enum resource_kind kind, const int indices[], size_t count)
{
    hw_topo_narrow(&hw_topo, kind, indices, count);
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
    struct resource_list *list = &hw_topo.kinds[RESOURCE_GPU];

    for (size_t i = 0; !list->is_narrowed && i < list->count; i++)
        list->items[i].is_chosen = strcmp(list->items[i].name, name) == 0;
    hw_topo_mark_nearest(&hw_topo);
}

bool host_has_kept_port(const char *name)
{
    return !hw_topo.kinds[RESOURCE_ADAPTER].is_narrowed ||
           hw_topo_find(&hw_topo, RESOURCE_ADAPTER, name);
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
    if ((has_view || has_several_numa_nodes()) && host_topo(CORES_AND_MEMORY) &&
        (hw_topo.kinds[RESOURCE_NUMA_NODE].count > 1 ||
         hw_topo.kinds[RESOURCE_NUMA_NODE].is_narrowed) &&
        numa_prefer(choose_numa_node(&hw_topo))) {
        segments_place();
        allocator_release_cached();
    }
}
