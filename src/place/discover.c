/* Fills a view from hwloc. Without hwloc, the view has only the binding and the ports. */
#include "place/hw_topo.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

cpu_set_t survey_binding(void)
{
    cpu_set_t binding;

    if (sched_getaffinity(0, sizeof binding, &binding) != 0)
        CPU_ZERO(&binding);
    return binding;
}

static bool list_threads_as_cores(struct view *view, const cpu_set_t *binding)
{
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, binding))
            continue;
        struct resource *core = view_add(view, RESOURCE_CORE);

        if (!core)
            return false;
        core->number = (int)cpu;
        snprintf(core->name, sizeof core->name, "%zu", cpu);
        CPU_SET(cpu, &core->threads);
    }
    return true;
}

/* `path` is FOLDER/DEVICE/ports/NUMBER/state. */
static bool add_port(struct view *view, const char *path, size_t folder_length)
{
    const char *device = path + folder_length, *number = strchr(device, '/') + strlen("/ports/");
    char name[RESOURCE_NAME_BYTES];

    snprintf(name, sizeof name, "%.*s:%.*s", (int)strcspn(device, "/"), device,
             (int)strcspn(number, "/"), number);
    if (view_find(view, RESOURCE_ADAPTER, name))
        return true;
    struct resource *port = view_add(view, RESOURCE_ADAPTER);
    FILE *state = port ? fopen(path, "re") : NULL;

    if (port) {
        memcpy(port->name, name, sizeof name);
        port->is_usable = state && fgetc(state) == '0' + PORT_IS_ACTIVE;
        port->place.anchor = 1; /* beside no core */
    }
    if (state)
        fclose(state);
    return port != NULL;
}

/* hwloc lists only adapters that are on a bus, and Soft-RoCE is on none. */
static bool add_ports_without_a_place(struct view *view, const char *root)
{
    static const char ending[] = "*/ports/*/state";
    char pattern[PATH_MAX];
    bool is_whole = true;
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/sys/class/infiniband/%s", root, ending);
    if (glob(pattern, 0, NULL, &found) != 0)
        return true;
    for (size_t i = 0; i < found.gl_pathc && is_whole; i++)
        is_whole = add_port(view, found.gl_pathv[i], strlen(pattern) - strlen(ending));
    globfree(&found);
    return is_whole;
}

bool survey(struct view *view, const struct survey_request *request)
{
    bool is_known = false;

    *view = (struct view){0};
#if WITH_HWLOC
    is_known = survey_by_hwloc(view, request);
#else
    errmsg_set(&view->shortcoming, "this QMP was built without hwloc; build it with libhwloc-dev");
#endif
    if (!is_known) {
        struct errmsg why = view->shortcoming;

        view_release(view);
        view->shortcoming = why;
        if (!list_threads_as_cores(view, &request->binding))
            return false;
    }
    if (request->with_devices && !add_ports_without_a_place(view, request->file_root))
        return false;
    view->binding = request->binding;
    view_mark_nearest(view);
    return true;
}
