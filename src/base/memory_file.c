#include "base/memory_file.h"

#include "base/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

int memory_file_create(const char *label)
{
    int descriptor = memfd_create(label, MFD_CLOEXEC);

    if (descriptor >= 0)
        fchmod(descriptor, S_IRUSR | S_IWUSR);
    return descriptor;
}

int memory_file_open(int pid, int descriptor)
{
    char path[64];

    /* This needs the right to inspect the process, not to trace it, so Yama does not object. */
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
    return open(path, O_RDWR | O_CLOEXEC);
}

bool memory_file_grow(int descriptor, uint64_t bytes)
{
    struct rlimit limit;

    /* Past `ulimit -f` the kernel would not just refuse, but raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    return ftruncate(descriptor, (off_t)bytes) == 0;
}

void *memory_file_map(int descriptor, uint64_t offset, size_t bytes)
{
    int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, descriptor, (off_t)offset);

    counter_add(COUNTER_ALLOCATIONS, 1);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_DONTFORK);
    return memory;
}

void memory_file_discard(int descriptor, uint64_t offset, size_t bytes)
{
    fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes);
}
