#include "place/hw_topo.h"

#include "base/heap.h"

#include <string.h>

/* A device that is attached right beside the rank's cores beats any common ancestor. */
enum { LOCAL = PATH_DEPTH_MAX + 1 };

struct resource *hw_topo_add(struct hw_topo *topo, enum resource_kind kind)
{
    struct resource_list *list = &topo->kinds[kind];
    struct resource *items = heap_resize(list->items, list->count + 1, sizeof *items);

    if (!items)
        return NULL;
    list->items = items;
    items[list->count] = (struct resource){.number = -1, .numa_node = -1, .is_usable = true};
    return &items[list->count++];
}

void hw_topo_release(struct hw_topo *topo)
{
    for (size_t kind = 0; kind < RESOURCE_KINDS; kind++)
        free(topo->kinds[kind].items);
    *topo = (struct hw_topo){0};
}

unsigned common_steps(const struct tree_path *a, const struct tree_path *b)
{
    unsigned steps = 0;

    while (steps < a->depth && steps < b->depth && a->steps[steps] == b->steps[steps])
        steps++;
    return steps;
}

unsigned hw_topo_nearness_to(const struct hw_topo *topo, const struct resource *device,
                             const cpu_set_t *threads)
{
    const struct resource_list *cores = &topo->kinds[RESOURCE_CORE];
    unsigned best = 0;

    for (size_t i = 0; i < cores->count && best < LOCAL; i++) {
        unsigned steps = common_steps(&cores->items[i].path, &device->path);
        cpu_set_t both;

        CPU_AND(&both, &cores->items[i].threads, threads);
        if (CPU_COUNT(&both) && steps >= best)
            best = steps >= device->path.anchor ? LOCAL : steps;
    }
    return best;
}

/* A rank that has chosen its GPUs wants the adapter on their switch, wherever its cores are. */
unsigned hw_topo_nearness(const struct hw_topo *topo, const struct resource *device)
{
    const struct resource_list *gpus = &topo->kinds[RESOURCE_GPU];
    size_t to_gpu = 0;

    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->items[i].is_chosen)
            to_gpu = max_size(to_gpu, common_steps(&gpus->items[i].path, &device->path));
    return (unsigned)to_gpu * (LOCAL + 1) + hw_topo_nearness_to(topo, device, &topo->binding);
}

static void mark_cores(struct hw_topo *topo)
{
    struct resource_list *cores = &topo->kinds[RESOURCE_CORE];
    cpu_set_t all, bound;

    CPU_ZERO(&all);
    for (size_t i = 0; i < cores->count; i++)
        CPU_OR(&all, &all, &cores->items[i].threads);
    CPU_AND(&bound, &all, &topo->binding);
    topo->binding = CPU_COUNT(&bound) ? bound : all;
    for (size_t i = 0; i < cores->count; i++) {
        CPU_AND(&bound, &cores->items[i].threads, &topo->binding);
        cores->items[i].is_nearest = CPU_COUNT(&bound) > 0;
    }
}

/* Memory follows the cores, and GPUs that the program has chosen are all its own. */
static unsigned score(const struct hw_topo *topo, enum resource_kind kind,
                      const struct resource *item)
{
    if (!item->is_usable)
        return 0;
    if (kind == RESOURCE_ADAPTER)
        return 1 + hw_topo_nearness(topo, item);
    if (kind == RESOURCE_GPU && topo->kinds[kind].is_narrowed)
        return 1;
    return 1 + hw_topo_nearness_to(topo, item, &topo->binding);
}

void hw_topo_mark_nearest(struct hw_topo *topo)
{
    mark_cores(topo);
    for (enum resource_kind kind = RESOURCE_NUMA_NODE; kind < RESOURCE_KINDS; kind++) {
        struct resource_list *list = &topo->kinds[kind];
        size_t best = 1;

        for (size_t i = 0; i < list->count; i++)
            best = max_size(best, score(topo, kind, &list->items[i]));
        for (size_t i = 0; i < list->count; i++)
            list->items[i].is_nearest = score(topo, kind, &list->items[i]) == best;
    }
}

void hw_topo_narrow(struct hw_topo *topo, enum resource_kind kind, const int indices[],
                    size_t count)
{
    struct resource_list *list = &topo->kinds[kind];
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++) {
        size_t named = 0;

        while (named < count && (size_t)indices[named] != i)
            named++;
        if (named < count)
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
    list->is_narrowed = true;
    for (size_t i = 0; kind == RESOURCE_GPU && i < kept; i++)
        list->items[i].is_chosen = true;
    hw_topo_mark_nearest(topo);
}

const struct resource *hw_topo_find(const struct hw_topo *topo, enum resource_kind kind,
                                    const char *name)
{
    const struct resource_list *list = &topo->kinds[kind];

    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].name, name) == 0)
            return &list->items[i];
    return NULL;
}

bool hw_topo_are_apart(const struct resource *a, const struct resource *b)
{
    return a && b && a->path.depth > a->path.anchor && b->path.depth > b->path.anchor &&
           common_steps(&a->path, &b->path) <= a->path.anchor + 1U;
}
