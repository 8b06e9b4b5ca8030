/*
 * A segment is a range of this process's memory file: mapped once, registered at most once per
 * endpoint, and visible to the other ranks of the host.
 */
#pragma once

#include "transport.h"

#define SEGMENT_UNIT (2 * MIB)

struct segment {
    struct memory_range range;
    size_t holders; /* the pool, and each message that relies on the registrations */
    struct region *regions[ENDPOINTS_MAX];
    bool refused[ENDPOINTS_MAX]; /* registration failed, and is not worth another try */
};

/* A new segment with one holder, or NULL. `bytes` is a multiple of SEGMENT_UNIT. */
struct segment *segment_create(size_t bytes);

void segment_destroy(struct segment *segment);

static inline void segment_hold(struct segment *segment)
{
    segment->holders++;
}

static inline void segment_drop(struct segment *segment)
{
    if (unlikely(--segment->holders == 0))
        segment_destroy(segment);
}

/* The segment that contains all of this range, or NULL. */
struct segment *segment_containing(const char *start, size_t bytes);

struct region *segment_register(struct segment *segment, struct endpoint *endpoint);

/* Registers on first use; NULL if the endpoint will not have it. */
static inline struct region *segment_region(struct segment *segment, struct endpoint *endpoint)
{
    struct region *region = segment->regions[endpoint->index];

    return likely(region) ? region : segment_register(segment, endpoint);
}

/* Where the pages of segments are to be when first touched, by any process; -1 for anywhere. */
void segments_prefer_numa_node(int node);

/* Lets the endpoints close. The memory itself stays valid. */
void segments_deregister(void);
