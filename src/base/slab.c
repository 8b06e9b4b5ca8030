#include "base/slab.h"

#include "base/heap.h"

bool slab_grow(struct slab *slab)
{
    if (slab->chunk_count >= UINT32_MAX / SLAB_CHUNK_OBJECTS)
        return false;
    char **chunks = heap_make_room(slab->chunks, slab->chunk_count, sizeof *chunks);

    if (!chunks)
        return false;
    slab->chunks = chunks;
    char *chunk = heap_allocate(SLAB_CHUNK_OBJECTS, slab_stride(slab));

    if (!chunk)
        return false;
    for (size_t i = SLAB_CHUNK_OBJECTS; i-- > 0;) {
        struct slab_header *header = (void *)(chunk + i * slab_stride(slab));

        header->index = slab_capacity(slab) + i;
        slab_give(slab, header + 1);
    }
    slab->chunks[slab->chunk_count++] = chunk;
    return true;
}

void slab_destroy(struct slab *slab)
{
    for (uint32_t i = 0; i < slab->chunk_count; i++)
        free(slab->chunks[i]);
    free(slab->chunks);
    *slab = (struct slab){.object_bytes = slab->object_bytes};
}
