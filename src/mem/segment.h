/*
 * A segment is the unit in which a pool's memory is registered with an interface and mapped by the
 * other ranks of the host. Its pages stay the same for as long as it lives.
 */
#pragma once

#include "regcache/region_set.h"
#include "sys/pages.h"

#define SEGMENT_UNIT HUGE_PAGE

struct segment;

/* For segments that are on a GPU, or are pinned for one. */
struct memory_source {
    enum memory_kind kind;
    /* Sets the start of a range that has its length. Other threads may run meanwhile. */
    bool (*acquire)(struct memory_source *source, struct memory_range *range);
    /* Its last holder has gone. Giving the memory back has to wait for a time that suits. */
    void (*retire)(struct segment *segment);
};

struct segment {
    struct memory_range range;
    struct memory_source *source; /* NULL for one of the arena */
    struct segment *next_retired;
    bool has_left_pool;
    size_t holders; /* the pool, and each request that relies on the registrations */
    struct region_set regions;
};

/* A new segment with one holder, or NULL. `bytes` is a multiple of SEGMENT_UNIT. */
struct segment *segment_create(size_t bytes, struct memory_source *source);

/* Lookups no longer find it, and it has no registrations. Its record is the source's to free. */
void segment_retire(struct segment *segment);

/* Lookups no longer find one whose memory has gone behind the library's back. */
void segment_unlist(struct segment *segment);

static inline void segment_hold(struct segment *segment)
{
    segment->holders++;
}

static inline void segment_drop(struct segment *segment)
{
    assert(segment->holders);
    if (unlikely(--segment->holders == 0))
        segment_retire(segment);
}

static inline bool segment_contains(const struct segment *segment, const char *start, size_t bytes)
{
    size_t offset = (uintptr_t)start - (uintptr_t)segment->range.start;

    return offset < segment->range.bytes && bytes <= segment->range.bytes - offset;
}

/* The segment that contains all of this range, or NULL. */
struct segment *segment_containing(const char *start, size_t bytes);

struct region *segment_register(struct segment *segment, struct iface *iface);

/* Registers on first use; NULL if the interface cannot register it now. */
static inline struct region *segment_region(struct segment *segment, struct iface *iface)
{
    struct region *region = region_set_find(&segment->regions, iface);

    return likely(region) ? region : segment_register(segment, iface);
}

/* Call it after the preferred NUMA node has changed. */
void segments_place(void);

/* Comes before the interfaces close. The memory itself stays valid. */
void segments_deregister(void);
