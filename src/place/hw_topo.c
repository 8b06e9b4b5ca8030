#include "place/hw_topo.h"

#include "base/heap.h"

#include <string.h>

/* Hanging right beside the rank's cores beats sharing any ancestor with them. */
enum { LOCAL = PLACE_DEPTH_MAX + 1 };

struct resource *view_add(struct view *view, enum resource_kind kind)
{
    struct resource_list *list = &view->kinds[kind];
    struct resource *items = heap_resize(list->items, list->count + 1, sizeof *items);

    if (!items)
        return NULL;
    list->items = items;
    items[list->count] = (struct resource){.number = -1, .numa_node = -1, .is_usable = true};
    return &items[list->count++];
}

void view_release(struct view *view)
{
    for (size_t kind = 0; kind < RESOURCE_KINDS; kind++)
        free(view->kinds[kind].items);
    *view = (struct view){0};
}

static unsigned common_steps(const struct place *a, const struct place *b)
{
    unsigned steps = 0;

    while (steps < a->depth && steps < b->depth && a->steps[steps] == b->steps[steps])
        steps++;
    return steps;
}

unsigned view_nearness_to(const struct view *view, const struct resource *device,
                          const cpu_set_t *threads)
{
    const struct resource_list *cores = &view->kinds[RESOURCE_CORE];
    unsigned best = 0;

    for (size_t i = 0; i < cores->count && best < LOCAL; i++) {
        unsigned steps = common_steps(&cores->items[i].place, &device->place);
        cpu_set_t both;

        CPU_AND(&both, &cores->items[i].threads, threads);
        if (CPU_COUNT(&both) && steps >= best)
            best = steps >= device->place.anchor ? LOCAL : steps;
    }
    return best;
}

/* A rank that has chosen its GPUs wants the adapter on their switch, wherever its cores are. */
unsigned view_nearness(const struct view *view, const struct resource *device)
{
    const struct resource_list *gpus = &view->kinds[RESOURCE_GPU];
    size_t to_gpu = 0;

    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->items[i].is_chosen)
            to_gpu = max_size(to_gpu, common_steps(&gpus->items[i].place, &device->place));
    return (unsigned)to_gpu * (LOCAL + 1) + view_nearness_to(view, device, &view->binding);
}

static void mark_cores(struct view *view)
{
    struct resource_list *cores = &view->kinds[RESOURCE_CORE];
    cpu_set_t all, bound;

    CPU_ZERO(&all);
    for (size_t i = 0; i < cores->count; i++)
        CPU_OR(&all, &all, &cores->items[i].threads);
    CPU_AND(&bound, &all, &view->binding);
    view->binding = CPU_COUNT(&bound) ? bound : all;
    for (size_t i = 0; i < cores->count; i++) {
        CPU_AND(&bound, &cores->items[i].threads, &view->binding);
        cores->items[i].is_nearest = CPU_COUNT(&bound) > 0;
    }
}

/* Memory follows the cores, and GPUs that the program has chosen are all its own. */
static unsigned merit(const struct view *view, enum resource_kind kind, const struct resource *item)
{
    if (!item->is_usable)
        return 0;
    if (kind == RESOURCE_ADAPTER)
        return 1 + view_nearness(view, item);
    if (kind == RESOURCE_GPU && view->kinds[kind].is_narrowed)
        return 1;
    return 1 + view_nearness_to(view, item, &view->binding);
}

void view_mark_nearest(struct view *view)
{
    mark_cores(view);
    for (enum resource_kind kind = RESOURCE_NUMA_NODE; kind < RESOURCE_KINDS; kind++) {
        struct resource_list *list = &view->kinds[kind];
        size_t best = 1;

        for (size_t i = 0; i < list->count; i++)
            best = max_size(best, merit(view, kind, &list->items[i]));
        for (size_t i = 0; i < list->count; i++)
            list->items[i].is_nearest = merit(view, kind, &list->items[i]) == best;
    }
}

void view_narrow(struct view *view, enum resource_kind kind, const int indices[], size_t count)
{
    struct resource_list *list = &view->kinds[kind];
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
    view_mark_nearest(view);
}

const struct resource *view_find(const struct view *view, enum resource_kind kind, const char *name)
{
    const struct resource_list *list = &view->kinds[kind];

    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].name, name) == 0)
            return &list->items[i];
    return NULL;
}

bool view_shows_apart(const struct resource *a, const struct resource *b)
{
    return a && b && a->place.depth > a->place.anchor && b->place.depth > b->place.anchor &&
           common_steps(&a->place, &b->place) <= a->place.anchor + 1U;
}
