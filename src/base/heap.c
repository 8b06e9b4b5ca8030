#include "base/heap.h"

#include "base/compiler.h"
#include "base/counters.h"

void *heap_allocate(size_t count, size_t item_bytes)
{
    counter_add_from_any_thread(COUNTER_ALLOCATIONS, 1);
    return calloc(max_size(count, 1), item_bytes);
}

void *heap_allocate_lines(size_t bytes)
{
    counter_add_from_any_thread(COUNTER_ALLOCATIONS, 1);
    return aligned_alloc(CACHE_LINE, bytes);
}

void *heap_resize(void *memory, size_t count, size_t item_bytes)
{
    counter_add_from_any_thread(COUNTER_ALLOCATIONS, 1);
    return reallocarray(memory, max_size(count, 1), item_bytes);
}

/* The array doubles whenever `count` reaches a power of two. */
void *heap_make_room(void *array, size_t count, size_t item_bytes)
{
    return count & (count - 1) ? array : heap_resize(array, 2 * count, item_bytes);
}
