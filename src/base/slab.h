/*
 * Recycled objects of one size. Each has a small index that can stand for it on the wire.
 * A slab's memory stays in place, so it is safe to ask whether a stale pointer is still live.
 */
#pragma once

#include "base/compiler.h"

struct slab_header {
    union {
        struct slab_header *next_free;
        const struct slab *owner; /* while the object is live */
    };
    uint64_t index;
};

struct slab {
    size_t object_bytes;
    struct slab_header *free;
    char **chunks;
    uint32_t chunk_count;
};

#define SLAB_OF(type)                \
    {                                \
        .object_bytes = sizeof(type) \
    }

enum { SLAB_CHUNK_OBJECTS = 64 };

/* Adds a chunk of free objects; false when out of memory. */
bool slab_grow(struct slab *slab);

/* Gives the memory back. No object may be used afterwards. */
void slab_destroy(struct slab *slab);

static inline size_t slab_stride(const struct slab *slab)
{
    return sizeof(struct slab_header) + align_up(slab->object_bytes, sizeof(struct slab_header));
}

static inline uint32_t slab_capacity(const struct slab *slab)
{
    return slab->chunk_count * SLAB_CHUNK_OBJECTS;
}

/* An object with undefined contents, or NULL when out of memory. */
static inline void *slab_take(struct slab *slab)
{
    if (unlikely(!slab->free) && !slab_grow(slab))
        return NULL;
    struct slab_header *header = slab->free;

    slab->free = header->next_free;
    header->owner = slab;
    return header + 1;
}

static inline void slab_give(struct slab *slab, void *object)
{
    struct slab_header *header = (struct slab_header *)object - 1;

    header->next_free = slab->free;
    slab->free = header;
}

static inline bool slab_is_live(const struct slab *slab, const void *object)
{
    return ((const struct slab_header *)object - 1)->owner == slab;
}

static inline uint32_t slab_index(const void *object)
{
    return (uint32_t)((const struct slab_header *)object - 1)->index;
}

/* The live object with this index, or NULL. Any index is safe to ask for. */
static inline void *slab_find(const struct slab *slab, uint32_t index)
{
    if (unlikely(index >= slab_capacity(slab)))
        return NULL;
    void *object = slab->chunks[index / SLAB_CHUNK_OBJECTS] +
                   index % SLAB_CHUNK_OBJECTS * slab_stride(slab) + sizeof(struct slab_header);

    return slab_is_live(slab, object) ? object : NULL;
}
