/* Discovers the hardware topology. Without hwloc, it has only the binding and the ports. */
#include "place/hw_topo.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

cpu_set_t current_binding(void)
{
    cpu_set_t binding;

    if (sched_getaffinity(0, sizeof binding, &binding) != 0)
        CPU_ZERO(&binding);
    return binding;
}

static bool list_threads_as_cores(struct hw_topo *topo, const cpu_set_t *binding)
{
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, binding))
            continue;
        struct resource *core = hw_topo_add(topo, RESOURCE_CORE);

        if (!core)
            return false;
        core->number = (int)cpu;
        snprintf(core->name, sizeof core->name, "%zu", cpu);
        CPU_SET(cpu, &core->threads);
    }
    return true;
}

/* `path` is FOLDER/DEVICE/ports/NUMBER/state. */
static bool add_port(struct hw_topo *topo, const char *path, size_t folder_length)
{
    const char *device = path + folder_length, *number = strchr(device, '/') + strlen("/ports/");
    char name[RESOURCE_NAME_BYTES];

    snprintf(name, sizeof name, "%.*s:%.*s", (int)strcspn(device, "/"), device,
             (int)strcspn(number, "/"), number);
    if (hw_topo_find(topo, RESOURCE_ADAPTER, name))
        return true;
    struct resource *port = hw_topo_add(topo, RESOURCE_ADAPTER);
    FILE *state = port ? fopen(path, "re") : NULL;

    if (port) {
        memcpy(port->name, name, sizeof name);
        port->is_usable = state && fgetc(state) == '0' + PORT_IS_ACTIVE;
        port->path.anchor = 1; /* beside no core */
    }
    if (state)
        fclose(state);
    return port != NULL;
}

/* hwloc lists only adapters that are on a bus, and Soft-RoCE is on none. */
static bool add_ports_off_the_bus(struct hw_topo *topo, const char *root)
{
    static const char solution[] = "*/ports/*/state";
    char pattern[PATH_MAX];
    bool is_whole = true;
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/sys/class/infiniband/%s", root, solution);
    if (glob(pattern, 0, NULL, &found) != 0)
        return true;
    for (size_t i = 0; i < found.gl_pathc && is_whole; i++)
        is_whole = add_port(topo, found.gl_pathv[i], strlen(pattern) - strlen(solution));
    globfree(&found);
    return is_whole;
}

bool hw_topo_discover(struct hw_topo *topo, const struct discovery_params *params)
{
    bool is_known = false;

    *topo = (struct hw_topo){0};
#if WITH_HWLOC
    is_known = discover_by_hwloc(topo, params);
#else
    errmsg_set(&topo->no_layout_reason,
               "this QMP was built without hwloc; build it with libhwloc-dev");
#endif
    if (!is_known) {
        struct errmsg why = topo->no_layout_reason;

        hw_topo_release(topo);
        topo->no_layout_reason = why;
        if (!list_threads_as_cores(topo, &params->binding))
            return false;
    }
    if (params->with_devices && !add_ports_off_the_bus(topo, params->file_root))
        return false;
    topo->binding = params->binding;
    hw_topo_mark_nearest(topo);
    return true;
}
