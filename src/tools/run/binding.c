#include "binding.h"

#include <stdio.h>
#include <stdlib.h>

/* The first number in one of the CPU's topology files. */
static int topology_number(int cpu, const char *name, int fallback)
{
    char path[128], text[32];

    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name);
    FILE *file = fopen(path, "re");

    if (!file)
        return fallback;
    int number = fgets(text, sizeof text, file) ? (int)strtol(text, NULL, 10) : fallback;

    fclose(file);
    return number;
}

size_t binding_discover(struct hardware_thread threads[CPU_SETSIZE])
{
    cpu_set_t allowed;
    size_t count = 0;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET((size_t)cpu, &allowed))
            threads[count++] =
                (struct hardware_thread){cpu, topology_number(cpu, "physical_package_id", 0),
                                         topology_number(cpu, "thread_siblings_list", cpu)};
    return count;
}

static int by_place(const void *left, const void *right)
{
    const struct hardware_thread *a = left, *b = right;

    if (a->package != b->package)
        return a->package - b->package;
    return a->core != b->core ? a->core - b->core : a->cpu - b->cpu;
}

static bool starts_core(const struct hardware_thread *threads, size_t i)
{
    return i == 0 || threads[i].core != threads[i - 1].core ||
           threads[i].package != threads[i - 1].package;
}

bool binding_share(struct hardware_thread *threads, size_t count, int rank, int ranks,
                   cpu_set_t *share)
{
    size_t cores = 0;

    if (count < (size_t)ranks)
        return false;
    qsort(threads, count, sizeof *threads, by_place);
    for (size_t i = 0; i < count; i++)
        cores += starts_core(threads, i);
    bool by_core = cores >= (size_t)ranks;
    size_t units = by_core ? cores : count, units_begun = 0;

    CPU_ZERO(share);
    for (size_t i = 0; i < count; i++) {
        units_begun += !by_core || starts_core(threads, i);
        if ((units_begun - 1) * (size_t)ranks / units == (size_t)rank)
            CPU_SET((size_t)threads[i].cpu, share);
    }
    return true;
}
