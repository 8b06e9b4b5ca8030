#include "machine.h"

#include "base/parse.h"
#include "buffer.h"
#include "tools/json_writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

struct ranks ranks;

static struct utsname system_name;
static char (*hosts)[sizeof system_name.nodename];

void machine_gather(void)
{
    uname(&system_name);
    hosts = allocate((size_t)ranks.count, sizeof *hosts);
    library_allgather(hosts, system_name.nodename, sizeof *hosts);
}

void machine_free(void)
{
    free(hosts);
}

const char *host_of(int rank)
{
    return hosts[rank];
}

/* NULL where the kernel names no model, as on most Arm machines. */
static const char *find_processor(char *line, int room)
{
    FILE *processors = fopen("/proc/cpuinfo", "re");
    const char *model = NULL;
    size_t length;

    while (processors && !model && fgets(line, room, processors))
        if (strncmp(line, "model name", 10) == 0 && strchr(line, ':')) {
            model = parse_trim(strchr(line, ':') + 1, &length);
            line[(size_t)(model - line) + length] = '\0';
        }
    if (processors)
        fclose(processors);
    return model;
}

void machine_describe(void)
{
    char line[256];

    json_open("machine", '{');
    json_text("host", system_name.nodename);
    json_text("processor", find_processor(line, sizeof line));
    json_integer("hardware_threads", sysconf(_SC_NPROCESSORS_ONLN));
    json_text("architecture", system_name.machine);
    json_text("kernel", system_name.release);
    json_close('}');
    json_open("hosts", '[');
    for (int rank = 0; rank < ranks.count; rank++)
        json_text(NULL, hosts[rank]);
    json_close(']');
}
