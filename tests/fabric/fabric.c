/* The file that the ranks of a job share, and each one's port in it. */
#include "fabric.h"

#include "clock.h"
#include "costs.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The same in every rank, so that the fabric can hold pointers. */
#define FABRIC_ADDRESS ((void *)0x200000000000)

enum { SPINS_BEFORE_YIELD = 1000 };

struct parameters parameters;
struct fabric *fabric;
int own_port;

void violation(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fprintf(stderr, "fabric, port %d: ", own_port);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

void fabric_lock(void)
{
    unsigned spins = 0;

    while (atomic_flag_test_and_set_explicit(&fabric->lock, memory_order_acquire))
        if (spins++ > SPINS_BEFORE_YIELD)
            sched_yield();
}

void fabric_unlock(void)
{
    atomic_flag_clear_explicit(&fabric->lock, memory_order_release);
}

static double number_from(const char *name, double usual, double least)
{
    const char *text = getenv(name);
    char *end;

    if (!text)
        return usual;
    double value = strtod(text, &end);

    if (end == text || *end || !(value >= least && value <= 1e9))
        violation("%s is \"%s\", which is not a number from %g to 1e9", name, text, least);
    return value;
}

static void read_parameters(void)
{
    const char *clock = getenv("FABRIC_CLOCK");

    parameters = (struct parameters){
        .ns_per_byte = 8 / number_from("FABRIC_GBPS", DEFAULT_GBPS, 0.001),
        .cpu_weight = number_from("FABRIC_CPU", 1, 0),
        .wire_ns = (int64_t)number_from("FABRIC_WIRE_NS", DEFAULT_WIRE_NS, 0),
        .is_real_time = clock && strcmp(clock, "real") == 0,
    };
    if (clock && !parameters.is_real_time && strcmp(clock, "virtual") != 0)
        violation("FABRIC_CLOCK is \"%s\", which is neither virtual nor real", clock);
}

/*
 * A mapping keeps its shared lock on the file until its process ends. So whoever gets the exclusive
 * lock is the first of a new job, and clears what the last one has left.
 */
static void map_fabric(void)
{
    const char *path = getenv("FABRIC_FILE");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    if (file < 0 || (flock(file, LOCK_EX | LOCK_NB) == 0 && ftruncate(file, 0) != 0) ||
        TEMP_FAILURE_RETRY(flock(file, LOCK_SH)) != 0 || ftruncate(file, sizeof *fabric) != 0)
        violation("FABRIC_FILE does not name a file that can be written");
    void *mapping = mmap(FABRIC_ADDRESS, sizeof *fabric, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_FIXED_NOREPLACE | MAP_NORESERVE, file, 0);

    if (mapping != FABRIC_ADDRESS)
        violation("the fabric cannot be mapped");
    close(file);
    fabric = mapping;
}

void fabric_attach(void)
{
    int64_t now = 0;

    if (fabric)
        return;
    read_parameters();
    map_fabric();
    /* Any rank may have to move this one's data. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    clock_calibrate();
    fabric_lock();
    own_port = fabric->port_count;
    if (own_port == RANKS_MAX)
        violation("more than %d ranks", RANKS_MAX);
    for (int i = 0; i < own_port; i++)
        if (fabric->ports[i].clock != NEVER)
            now = later(now, fabric->ports[i].clock);
    fabric->ports[own_port].process = getpid();
    fabric->ports[own_port].clock = now;
    fabric->port_count++;
    fabric_unlock();
    clock_start(now);
}

__attribute__((destructor)) static void detach(void)
{
    if (!fabric || fabric->ports[own_port].process != getpid())
        return;
    clock_abandon();
    fabric->ports[own_port].clock = NEVER;
}
