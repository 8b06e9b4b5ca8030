/* The library's only way to the C heap, so that every allocation is counted. Release with free. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

/* Zeroed memory for `count` items, or NULL. */
void *heap_allocate(size_t count, size_t item_bytes);

/* Like realloc. The added part is not zeroed. */
void *heap_resize(void *memory, size_t count, size_t item_bytes);
