#include "sys/pages.h"

#include "base/counters.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* of Linux 6.1 */
#endif

/* Unmaps what lies outside `kept` and its `bytes`. */
static char *trim(char *start, const char *end, char *kept, size_t bytes)
{
    char *kept_end = kept + align_up(bytes, (size_t)getpagesize());

    if (start < kept)
        munmap(start, (size_t)(kept - start));
    if (kept_end < end)
        munmap(kept_end, (size_t)(end - kept_end));
    return kept;
}

static char *map_aligned(size_t bytes, int protection)
{
    size_t padded = align_up(bytes, (size_t)getpagesize()) + HUGE_PAGE;
    char *start = mmap(NULL, padded, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    counter_add_from_any_thread(COUNTER_ALLOCATIONS, 1);
    if (start == MAP_FAILED)
        return NULL;
    return trim(start, start + padded, start + -(uintptr_t)start % HUGE_PAGE, bytes);
}

char *pages_map(size_t bytes)
{
    char *start = map_aligned(bytes, PROT_READ | PROT_WRITE);

    if (start)
        madvise(start, bytes, MADV_HUGEPAGE);
    return start;
}

static char *attach_whole(int id, size_t bytes)
{
    char *start = map_aligned(bytes, PROT_NONE);

    if (!start)
        return NULL;
    if (shmat(id, start, SHM_REMAP) != start) {
        munmap(start, bytes);
        return NULL;
    }
    madvise(start, bytes, MADV_DONTFORK);
    return start;
}

/* Linux lets a segment be attached after it has been marked for removal. */
char *shared_pages_create(size_t bytes, int *id)
{
    if ((*id = shmget(IPC_PRIVATE, bytes, SHM_NORESERVE | SHM_R | SHM_W)) < 0)
        return NULL;
    char *start = attach_whole(*id, bytes);

    shmctl(*id, IPC_RMID, NULL);
    return start;
}

/* By default the kernel ignores the advice on shared memory. A collapse needs a first page. */
void shared_pages_make_huge(char *start, size_t bytes)
{
    madvise(start, bytes, MADV_HUGEPAGE);
    for (size_t offset = 0; offset < bytes; offset += HUGE_PAGE)
        start[offset] = 0;
    madvise(start, bytes, MADV_COLLAPSE);
}

char *shared_pages_attach(int id, size_t offset, size_t bytes)
{
    struct shmid_ds status;

    if (shmctl(id, IPC_STAT, &status) != 0)
        return NULL;
    if (!bytes || offset > status.shm_segsz || bytes > status.shm_segsz - offset) {
        errno = EINVAL;
        return NULL;
    }
    char *start = attach_whole(id, status.shm_segsz);

    return start ? trim(start, start + status.shm_segsz, start + offset, bytes) : NULL;
}

/* The kernel translates the owner into our own user namespace. */
bool shared_pages_are_another_users(int id)
{
    struct shmid_ds status;

    return shmctl(id, IPC_STAT, &status) == 0 ? status.shm_perm.cuid != geteuid() : errno == EACCES;
}
