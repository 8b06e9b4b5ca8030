/* Divides the cores that qmp-run was given among the ranks. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

struct hardware_thread {
    int cpu;
    int package;
    int core; /* any number that the threads of one core share */
};

/* The threads that this process may use. Returns how many, or 0 if that is not known. */
size_t binding_discover(struct hardware_thread threads[CPU_SETSIZE]);

/*
 * The rank's share: whole neighbouring cores if there are enough, and else hardware threads. False
 * if ranks outnumber even those: they are then better left to the scheduler. Sorts `threads`.
 */
bool binding_share(struct hardware_thread *threads, size_t count, int rank, int ranks,
                   cpu_set_t *share);
