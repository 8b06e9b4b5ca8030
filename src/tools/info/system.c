#include "system.h"

#include <glob.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

/* The first line of the file, if there is one, after `title`. */
static void append_file(struct errmsg *text, const char *title, const char *folder,
                        const char *name)
{
    char path[512], line[80];

    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");

    if (!file)
        return;
    /* A port's state is written as "4: ACTIVE". */
    if (fgets(line, sizeof line, file) && line[0] != '\n') {
        const char *start = strstr(line, ": ") ? strstr(line, ": ") + 2 : line;

        errmsg_append(text, "%s%.*s", title, (int)strcspn(start, "\n"), start);
    }
    fclose(file);
}

static void append_adapter(struct errmsg *text, const char *folder)
{
    char pattern[512];
    glob_t ports;

    errmsg_append(text, "; %s", strrchr(folder, '/') + 1);
    append_file(text, " ", folder, "hca_type");
    append_file(text, " firmware ", folder, "fw_ver");
    snprintf(pattern, sizeof pattern, "%s/ports/*", folder);
    if (glob(pattern, 0, NULL, &ports) != 0)
        return;
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        append_file(text, ", ", ports.gl_pathv[i], "state");
        append_file(text, " ", ports.gl_pathv[i], "rate");
    }
    globfree(&ports);
}

void describe_system(struct errmsg *text)
{
    struct utsname kernel = {0};
    glob_t adapters;

    uname(&kernel);
    errmsg_set(text, "%s %s %s, glibc %s", kernel.sysname, kernel.release, kernel.machine,
               gnu_get_libc_version());
    append_file(text, ", NVIDIA driver ", "/sys/module/nvidia", "version");
    append_file(text, ", mlx5 driver ", "/sys/module/mlx5_core", "version");
    if (glob("/sys/class/infiniband/*", 0, NULL, &adapters) != 0)
        return;
    for (size_t i = 0; i < adapters.gl_pathc; i++)
        append_adapter(text, adapters.gl_pathv[i]);
    globfree(&adapters);
}
