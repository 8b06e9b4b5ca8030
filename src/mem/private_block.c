#include "mem/private_block.h"

#include "base/heap.h"
#include "mem/numa.h"
#include "sys/pages.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Shorter blocks are left to malloc, which is as quick with them. */
#define CACHED_BYTES_MIN (8 * KIB)

enum { CLASSES = 4 * 22, FIT_TRIES = 8 };

_Static_assert(CACHE_LINE << CLASSES / 4 > PRIVATE_CACHE_BYTES, "every length has a class");

static struct list by_class[CLASSES]; /* the newest first; zeros until it is used */
static struct list by_age = LIST_EMPTY_AT(by_age);
static size_t cached_bytes;

/* A kernel that overcommits would promise such sizes, and kill us later. */
static bool exceeds_machine(size_t bytes)
{
    struct sysinfo machine;

    return sysinfo(&machine) == 0 &&
           bytes / machine.mem_unit > machine.totalram + machine.totalswap;
}

/* A process has only so many mappings, so short blocks get none of their own. */
char *private_memory_acquire(size_t bytes)
{
    if (bytes < HUGE_PAGE)
        return heap_allocate_lines(bytes);
    char *start = exceeds_machine(bytes) ? NULL : pages_map(bytes);

    if (start)
        numa_place(start, bytes);
    return start;
}

/* malloc would keep the pages for as long as any block above them is in use. */
void private_memory_release(char *start, size_t bytes)
{
    size_t page = (size_t)getpagesize(), before = -(uintptr_t)start % page;

    if (bytes >= HUGE_PAGE) {
        munmap(start, bytes);
        return;
    }
    if (bytes >= CACHED_BYTES_MIN && bytes >= before + page)
        madvise(start + before, (bytes - before) / page * page, MADV_DONTNEED);
    free(start);
}

static bool is_cacheable(size_t bytes)
{
    return bytes >= CACHED_BYTES_MIN && bytes <= PRIVATE_CACHE_BYTES;
}

static struct list *class_of(size_t bytes)
{
    struct list *list = &by_class[block_size_class(bytes)];

    if (!list->next)
        list_init(list);
    return list;
}

static struct block *uncache(struct block *block)
{
    list_remove(&block->in_bin);
    list_remove(&block->by_age);
    cached_bytes -= block->bytes;
    return block;
}

struct block *private_cache_take(size_t bytes)
{
    unsigned tries = 0;

    if (!is_cacheable(bytes))
        return NULL;
    list_for_each(node, class_of(bytes)) {
        struct block *block = container_of(node, struct block, in_bin);

        if (block->bytes >= bytes)
            return uncache(block);
        if (++tries == FIT_TRIES)
            break;
    }
    return NULL;
}

static void shrink_to(size_t bytes, struct list *evicted)
{
    while (cached_bytes > bytes)
        list_append(evicted, &uncache(container_of(by_age.next, struct block, by_age))->by_age);
}

void private_cache_put(struct block *block, struct list *evicted)
{
    if (!is_cacheable(block->bytes)) {
        list_append(evicted, &block->by_age);
        return;
    }
    shrink_to(PRIVATE_CACHE_BYTES - block->bytes, evicted);
    list_insert_after(class_of(block->bytes), &block->in_bin);
    list_append(&by_age, &block->by_age);
    cached_bytes += block->bytes;
}

void private_cache_flush(struct list *evicted)
{
    shrink_to(0, evicted);
}
