#include "place/survey.h"

#include <stdio.h>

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

bool survey(struct view *view, const struct survey_request *request)
{
    bool is_known = false;

    *view = (struct view){0};
#if WITH_HWLOC
    is_known = survey_by_hwloc(view, request);
#else
    fault_set(&view->shortcoming, "this QMP was built without hwloc; build it with libhwloc-dev");
#endif
    if (!is_known) {
        struct fault why = view->shortcoming;

        view_release(view);
        view->shortcoming = why;
        if (!list_threads_as_cores(view, &request->binding))
            return false;
    }
    view->binding = request->binding;
    view_mark_nearest(view);
    return true;
}
