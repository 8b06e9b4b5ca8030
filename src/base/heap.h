/* The library's only way to the C heap, so that every allocation is counted. Release with free. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

/* Zeroed memory for `count` items, or NULL. */
void *heap_allocate(size_t count, size_t item_bytes);

/* Whole cache lines with undefined contents, or NULL. */
void *heap_allocate_lines(size_t bytes);

/* Like realloc. The added part is not zeroed. */
void *heap_resize(void *memory, size_t count, size_t item_bytes);

/* For an array that only this function has grown: room for one more item, in amortised O(1). */
void *heap_make_room(void *array, size_t count, size_t item_bytes);
