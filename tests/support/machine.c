#include "machine.h"

static FILE *out;
static unsigned last_index;

static void begin_cores(const char *type, unsigned number, uint32_t threads, uint32_t nodes)
{
    fprintf(out,
            "<object type=\"%s\" os_index=\"%u\" gp_index=\"%u\" cpuset=\"0x%x\" "
            "complete_cpuset=\"0x%x\" "
            "nodeset=\"0x%x\" complete_nodeset=\"0x%x\"",
            type, number, ++last_index, threads, threads, nodes, nodes);
}

static void begin_pci(const char *type, unsigned bus, unsigned slot, unsigned class,
                      unsigned vendor)
{
    fprintf(out,
            "<object type=\"%s\" gp_index=\"%u\" pci_busid=\"0000:%02x:%02x.0\" pci_type=\"%04x "
            "[%04x:0001] [0000:0000] 00\"",
            type, ++last_index, bus, slot, class, vendor);
}

static uint32_t threads_of(const struct machine *machine, unsigned first_core, unsigned cores)
{
    uint32_t threads = 0;

    for (unsigned core = first_core; core < first_core + cores; core++)
        for (unsigned i = 0; i < machine->threads_per_core; i++)
            threads |= 1U << (core + i * machine->sockets * machine->cores_per_socket);
    return threads;
}

static void write_switch(const struct machine *machine, unsigned number)
{
    unsigned bus = 0x11 + 0x10 * number;

    fprintf(out,
            "<object type=\"Bridge\" gp_index=\"%u\" bridge_type=\"0-1\" depth=\"0\" "
            "bridge_pci=\"0000:[%02x-%02x]\">\n",
            ++last_index, bus, bus + 1);
    begin_pci("Bridge", bus, 0, 0x0604, 0x1000);
    fprintf(out, " bridge_type=\"1-1\" depth=\"1\" bridge_pci=\"0000:[%02x-%02x]\">\n", bus + 1,
            bus + 1);
    for (unsigned gpu = 0; gpu < machine->gpus_per_switch; gpu++) {
        begin_pci("PCIDev", bus + 1, gpu, 0x0302, 0x10de);
        fputs("/>\n", out);
    }
    /* The console of a server, which is no GPU. */
    begin_pci("PCIDev", bus + 1, 8, 0x0300, 0x1a03);
    fputs("/>\n", out);
    begin_pci("PCIDev", bus + 1, 9, 0x0207, 0x15b3);
    fprintf(out, ">\n<object type=\"OSDev\" gp_index=\"%u\" osdev_type=\"3\" name=", ++last_index);
    if (machine->adapters)
        fprintf(out, "\"%s\">\n", machine->adapters[number]);
    else
        fprintf(out, "\"mlx5_%u\">\n", number);
    fprintf(out, "<info name=\"Port1State\" value=\"%d\"/>\n",
            machine->adapters_down >> number & 1 ? 1 : 4);
    fputs("</object></object></object></object>\n", out);
}

static void write_socket(const struct machine *machine, unsigned socket)
{
    unsigned first = socket * machine->cores_per_socket;
    uint32_t threads = threads_of(machine, first, machine->cores_per_socket), node = 1U << socket;

    begin_cores("Package", socket, threads, node);
    fputs(">\n", out);
    begin_cores("NUMANode", socket, threads, node);
    fprintf(out, " local_memory=\"%llu\"/>\n", (socket + 1ULL) << 30);
    for (unsigned core = first; core < first + machine->cores_per_socket; core++) {
        begin_cores("Core", core, threads_of(machine, core, 1), node);
        fputs(">\n", out);
        for (unsigned thread = 0; thread < 32; thread++) {
            if (threads_of(machine, core, 1) >> thread & 1) {
                begin_cores("PU", thread, 1U << thread, node);
                fputs("/>\n", out);
            }
        }
        fputs("</object>\n", out);
    }
    for (unsigned i = 0; i < machine->switches_per_socket; i++)
        write_switch(machine, socket * machine->switches_per_socket + i);
    fputs("</object>\n", out);
}

void machine_write(const struct machine *machine, FILE *file)
{
    uint32_t threads = threads_of(machine, 0, machine->sockets * machine->cores_per_socket);
    uint32_t nodes = (1U << machine->sockets) - 1;

    out = file;
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM "
          "\"hwloc2.dtd\">\n<topology version=\"2.0\">\n",
          out);
    begin_cores("Machine", 0, threads, nodes);
    fprintf(out, " allowed_cpuset=\"0x%x\" allowed_nodeset=\"0x%x\">\n",
            threads & ~machine->forbidden_threads, nodes & ~machine->forbidden_nodes);
    for (unsigned socket = 0; socket < machine->sockets; socket++)
        write_socket(machine, socket);
    fputs("</object>\n</topology>\n", out);
}
