/*
 * How the CPU has a GPU copy without calling its driver. The CPU writes work items into a ring in
 * pinned memory, and any block of any running `serve` kernel takes the next one. No block waits for
 * another, so they need not be resident together. The kernel and the host compile this same code.
 */
#pragma once

#include "pack_desc.h"

/* The blocks spin for as long as a stream waits, so they are few. */
enum { WORK_ITEMS = 512, SERVE_BLOCKS = 16, SERVE_THREADS = 512 };

struct work_item {
    struct pack_desc desc;
    uint32_t done; /* its number, once its data is visible to all */
};

/* Items are numbered, and the numbers wrap. */
struct work_queue {
    uint32_t posted; /* the number of the next */
    struct work_item items[WORK_ITEMS];
};

struct serve_params {
    struct work_queue *queue; /* NULL for a launch that only loads the kernel */
    uint32_t *claimed;        /* in device memory, since atomics need not cross PCIe */
    /* The kernel ends when this word reaches the target; with NULL, when the queue is empty. */
    const uint32_t *ended;
    /* In a graph, the target is what this word holds when the kernel begins. */
    const uint32_t *started;
    uint32_t target;
};

/* Of a handle that graphs start, in pinned memory. */
struct graph_counts {
    uint32_t started;
    uint32_t is_closed; /* the job is over, so a start must fail: its wait would never end */
    uint32_t ended;
};

/*
 * A load that acquires and a store that releases, both for the whole system. qmp_device.h has its
 * own: it includes qmp.h, whose functions are exported only if api/api.h includes that first.
 */
#ifdef __CUDA_ARCH__
ON_BOTH uint32_t word_load(const uint32_t *word)
{
    uint32_t value;

    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

ON_BOTH void word_store(uint32_t *word, uint32_t value)
{
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

ON_BOTH int word_advance(uint32_t *word, uint32_t from)
{
    return atomicCAS(word, from, from + 1) == from;
}
#else
ON_BOTH uint32_t word_load(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

ON_BOTH void word_store(uint32_t *word, uint32_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

ON_BOTH int word_advance(uint32_t *word, uint32_t from)
{
    return __atomic_compare_exchange_n(word, &from, from + 1, 0, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED);
}
#endif

ON_BOTH int word_has_reached(const uint32_t *word, uint32_t value)
{
    return (int32_t)(word_load(word) - value) >= 0;
}

ON_BOTH uint32_t serve_target(const struct serve_params *params)
{
    return params->started ? word_load(params->started) : params->target;
}

enum serve_step { SERVE_ITEM, SERVE_NOTHING_YET, SERVE_END };

/* One look by one block. With SERVE_ITEM, the item of this number is the block's to do. */
ON_BOTH enum serve_step serve_look(const struct serve_params *params, uint32_t target,
                                   uint32_t *number)
{
    if (params->ended && word_has_reached(params->ended, target))
        return SERVE_END;
    uint32_t posted = word_load(&params->queue->posted);

    while ((int32_t)(posted - (*number = word_load(params->claimed))) > 0)
        if (word_advance(params->claimed, *number))
            return SERVE_ITEM;
    return params->ended ? SERVE_NOTHING_YET : SERVE_END;
}
