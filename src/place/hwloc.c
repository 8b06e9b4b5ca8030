/* Discovery by hwloc, which leaves out the cores and memory that the rank's cgroup forbids. */
#include "base/parse.h"
#include "place/hw_topo.h"
#include "sys/library.h"

#include <errno.h>
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define HWLOC_FUNCTIONS(X)            \
    X(hwloc_topology_init)            \
    X(hwloc_topology_set_components)  \
    X(hwloc_topology_set_type_filter) \
    X(hwloc_topology_load)            \
    X(hwloc_topology_destroy)         \
    X(hwloc_get_obj_by_depth)         \
    X(hwloc_bitmap_first)             \
    X(hwloc_bitmap_next)              \
    X(hwloc_bitmap_isincluded)

#define SYMBOL(name) {#name, offsetof(struct hwloc_api, name), .optional = false},

enum { NVIDIA = 0x10de, AMD = 0x1002, INTEL = 0x8086 };

static struct hwloc_api {
    HWLOC_FUNCTIONS(LIBRARY_POINTER)
} hwloc;

struct walk {
    struct hw_topo *topo;
    const struct discovery_params *params;
    hwloc_topology_t topology;
};

static bool is_beside_the_cores(const struct hwloc_obj *object)
{
    return object->depth < 0; /* memory and devices have only virtual depths */
}

/* A tree that is too deep loses its last steps. */
static struct tree_path path_of(const struct hwloc_obj *object)
{
    struct tree_path path = {0};
    size_t depth = 0;

    for (const struct hwloc_obj *step = object; step; step = step->parent)
        depth++;
    for (; object; object = object->parent) {
        if (--depth >= PATH_DEPTH_MAX)
            continue;
        path.steps[depth] = (uint32_t)object->gp_index;
        path.depth++;
        path.anchor = (uint8_t)(path.anchor + !is_beside_the_cores(object));
    }
    return path;
}

/* The first node whose memory is local to all of the object's cores. */
static int numa_node_of(const struct walk *walk, const struct hwloc_obj *object)
{
    while (!object->cpuset)
        object = object->parent;
    for (const struct hwloc_obj *node =
             hwloc.hwloc_get_obj_by_depth(walk->topology, HWLOC_TYPE_DEPTH_NUMANODE, 0);
         node; node = node->next_cousin)
        if (hwloc.hwloc_bitmap_isincluded(object->cpuset, node->cpuset))
            return (int)node->os_index;
    return -1;
}

static struct resource *add(const struct walk *walk, enum resource_kind kind,
                            const struct hwloc_obj *object)
{
    struct resource *resource = hw_topo_add(walk->topo, kind);

    if (resource) {
        resource->path = path_of(object);
        resource->numa_node = numa_node_of(walk, object);
    }
    return resource;
}

static bool add_core(const struct walk *walk, const struct hwloc_obj *object)
{
    int first = hwloc.hwloc_bitmap_first(object->cpuset), length = 0;

    if (first < 0 || first >= CPU_SETSIZE)
        return true;
    struct resource *core = add(walk, RESOURCE_CORE, object);

    if (!core)
        return false;
    core->number = first;
    for (int cpu = first; cpu >= 0 && cpu < CPU_SETSIZE;
         cpu = hwloc.hwloc_bitmap_next(object->cpuset, cpu)) {
        CPU_SET((size_t)cpu, &core->threads);
        if (length < RESOURCE_NAME_BYTES - 8)
            length += sprintf(core->name + length, length ? ",%d" : "%d", cpu);
    }
    return true;
}

static bool add_numa_node(const struct walk *walk, const struct hwloc_obj *object)
{
    struct resource *node = add(walk, RESOURCE_NUMA_NODE, object);

    if (node) {
        node->number = node->numa_node = (int)object->os_index;
        node->bytes = object->attr->numanode.local_memory;
        snprintf(node->name, sizeof node->name, "%u", object->os_index);
    }
    return node != NULL;
}

/* Intel's VGA controllers are part of a processor, and other makers' serve a server's console. */
static bool is_gpu(const struct hwloc_pcidev_attr_s *pci)
{
    if (pci->vendor_id == INTEL)
        return pci->class_id == 0x0380;
    return (pci->vendor_id == NVIDIA || pci->vendor_id == AMD) &&
           (pci->class_id >> 8 == 0x03 || pci->class_id == 0x1200);
}

/* A batch system or container gives a job its GPUs by denying it the others' device files. */
static bool is_withheld(const char *root, const char *bus_id)
{
    static const char label[] = "Device Minor:";
    char path[PATH_MAX], line[128];
    int64_t minor = -1;

    snprintf(path, sizeof path, "%s/proc/driver/nvidia/gpus/%s/information", root, bus_id);
    FILE *file = fopen(path, "re");

    if (!file)
        return false;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            parse_integer(line + strlen(label), &minor);
    fclose(file);
    snprintf(path, sizeof path, "%s/dev/nvidia%d", root, (int)minor);
    return minor >= 0 && access(path, R_OK | W_OK) != 0;
}

static bool add_gpu(const struct walk *walk, const struct hwloc_obj *object)
{
    const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
    char bus_id[RESOURCE_NAME_BYTES];

    snprintf(bus_id, sizeof bus_id, "%04x:%02x:%02x.%x", (unsigned)pci->domain, pci->bus, pci->dev,
             pci->func);
    if (!is_gpu(pci) || is_withheld(walk->params->file_root, bus_id))
        return true;
    struct resource *gpu = add(walk, RESOURCE_GPU, object);

    if (gpu)
        memcpy(gpu->name, bus_id, sizeof bus_id);
    return gpu != NULL;
}

static bool add_ports(const struct walk *walk, struct hwloc_obj *object)
{
    for (int number = 1; object->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS; number++) {
        char key[32];
        int64_t state;

        snprintf(key, sizeof key, "Port%dState", number);
        const char *text = hwloc_obj_get_info_by_name(object, key);

        if (!text)
            break;
        struct resource *port = add(walk, RESOURCE_ADAPTER, object);

        if (!port)
            return false;
        snprintf(port->name, sizeof port->name, "%s:%d", object->name, number);
        port->is_usable = parse_integer(text, &state) && state == PORT_IS_ACTIVE;
    }
    return true;
}

/* Depth first: memory, then cores, then devices. NULL after the last. */
static struct hwloc_obj *next_object(struct hwloc_obj *object)
{
    if (object->memory_first_child)
        return object->memory_first_child;
    if (object->first_child)
        return object->first_child;
    if (object->io_first_child)
        return object->io_first_child;
    for (; object->parent; object = object->parent) {
        struct hwloc_obj *parent = object->parent;
        bool is_device = !object->cpuset;

        if (object->next_sibling)
            return object->next_sibling;
        if (!is_device && is_beside_the_cores(object) && parent->first_child)
            return parent->first_child;
        if (!is_device && parent->io_first_child)
            return parent->io_first_child;
    }
    return NULL;
}

static bool visit(const struct walk *walk, struct hwloc_obj *object)
{
    switch (object->type) {
    case HWLOC_OBJ_CORE:
        return add_core(walk, object);
    case HWLOC_OBJ_PU:
        return object->parent->type == HWLOC_OBJ_CORE || add_core(walk, object);
    case HWLOC_OBJ_NUMANODE:
        return add_numa_node(walk, object);
    case HWLOC_OBJ_PCI_DEVICE:
        return add_gpu(walk, object);
    case HWLOC_OBJ_OS_DEVICE:
        return add_ports(walk, object);
    default:
        return true;
    }
}

static bool load(hwloc_topology_t topology, bool with_devices)
{
    /* x86 moves the calling thread over all cores; the others start drivers or call X11. */
    static const char *const unwanted[] = {"x86",  "cuda",      "nvml", "opencl",
                                           "rsmi", "levelzero", "gl"};
    static const hwloc_obj_type_t devices[] = {HWLOC_OBJ_BRIDGE, HWLOC_OBJ_PCI_DEVICE,
                                               HWLOC_OBJ_OS_DEVICE};

    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        hwloc.hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                            unwanted[i]);
    for (size_t i = 0; with_devices && i < COUNT_OF(devices); i++)
        hwloc.hwloc_topology_set_type_filter(topology, devices[i], HWLOC_TYPE_FILTER_KEEP_ALL);
    return hwloc.hwloc_topology_load(topology) == 0;
}

bool discover_by_hwloc(struct hw_topo *topo, const struct discovery_params *params)
{
    static const struct library_symbol symbols[] = {HWLOC_FUNCTIONS(SYMBOL)};
    struct walk walk = {topo, params};

    if (!library_load("libhwloc.so.15", symbols, COUNT_OF(symbols), &hwloc,
                      &topo->no_layout_reason)) {
        library_append_remedy(&topo->no_layout_reason, "install hwloc 2.1 or later");
        return false;
    }
    if (hwloc.hwloc_topology_init(&walk.topology) != 0)
        return errmsg_set(&topo->no_layout_reason, "hwloc cannot start: %s", strerror(errno));
    bool is_whole = load(walk.topology, params->with_devices);

    for (struct hwloc_obj *object = is_whole ? hwloc.hwloc_get_obj_by_depth(walk.topology, 0, 0)
                                             : NULL;
         object && is_whole; object = next_object(object))
        is_whole = visit(&walk, object);
    if (!is_whole)
        errmsg_set(&topo->no_layout_reason,
                   "hwloc cannot read this machine: %s; check any HWLOC_ variables",
                   strerror(errno));
    hwloc.hwloc_topology_destroy(walk.topology);
    return is_whole;
}
