#include "pages.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

#define MARGIN (16 * MIB)

void (*pages_on_replacement)(const char *start, size_t bytes);

void pages_replace(void *start, size_t bytes, enum replacement how)
{
    size_t page = (size_t)getpagesize(), before = -(uintptr_t)start % page;
    char *first = (char *)start + before;

    if (bytes < before + page)
        return;
    bytes = (bytes - before) / page * page;
    /* Beforehand, or what another thread registers just afterwards would be taken for stale. */
    if (pages_on_replacement)
        pages_on_replacement(first, bytes);
    if (how == DISCARD) {
        CHECK(syscall(SYS_madvise, first, bytes, MADV_DONTNEED) == 0);
    } else if (how == MAP_OVER) {
        CHECK(syscall(SYS_mmap, first, bytes, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0L) != -1);
    } else {
        long fresh = syscall(SYS_mmap, NULL, bytes, READ_WRITE, ANONYMOUS, -1, 0L);

        CHECK(syscall(SYS_mremap, fresh, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, first) != -1);
    }
}

char *pages_map_apart(size_t bytes)
{
    char *outer = mmap(NULL, bytes + 2 * MARGIN, PROT_NONE, ANONYMOUS, -1, 0);

    CHECK(outer != MAP_FAILED && mprotect(outer + MARGIN, bytes, READ_WRITE) == 0);
    return outer + MARGIN;
}

void pages_unmap_apart(char *start, size_t bytes)
{
    CHECK(munmap(start - MARGIN, bytes + 2 * MARGIN) == 0);
}

size_t memory_figure(const char *name)
{
    FILE *file = fopen(name[0] == 'V' ? "/proc/self/status" : "/proc/self/smaps_rollup", "r");
    size_t length = strlen(name);
    char line[256];

    CHECK(file);
    do
        CHECK(fgets(line, sizeof line, file));
    while (strncmp(line, name, length) != 0 || line[length] != ':');
    fclose(file);
    return strtoul(line + length + 1, NULL, 10) * KIB;
}

long page_faults(void)
{
    struct rusage usage;

    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_minflt;
}

void in_forked_child(void (*run)(void *argument), void *argument)
{
    int status;

    fflush(NULL);
    pid_t child = fork();

    if (child == 0) {
        run(argument);
        _exit(EXIT_SUCCESS);
    }
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    CHECK_EQUAL(status, 0);
}
