/* Registration, within the memory-lock limit. */
#pragma once

#include "state.h"

struct region_key {
    uint64_t start;
    uint32_t remote_key;
    uint32_t unused;
};

struct verbs_region {
    struct region base;
    struct region_key key;
    struct ibv_mr *mr;
    enum memory_kind kind;
};

/* What adapters charge for the queues. Soft-RoCE charges nothing. */
size_t lock_reserve_for_queues(const struct queue_sizes *sizing);

/* Takes the queues of a bulk connection from the limit, if that can spare them. */
bool lock_charge_for_bulk(struct verbs *verbs);
void lock_refund_for_bulk(struct verbs *verbs);

/* Gives up a part of its share of the lock limit, for another interface. Returns how much. */
size_t lock_lend(struct verbs *verbs);

/* Beside `enum access`, for memory that the processor looks at without a completion. */
enum { ACCESS_IN_ORDER = ACCESS_ALL + 1 };

/* NULL with errno set. Leaves enough of the limit for the queues of later connections. */
struct ibv_mr *region_pin(struct verbs *verbs, void *start, size_t bytes, unsigned access);
void region_unpin(struct verbs *verbs, struct ibv_mr *mr);

bool region_takes_dma_buf(const struct verbs *verbs);

struct region *region_register(struct iface *iface, const struct memory_range *range,
                               unsigned access);
void region_deregister(struct region *region);
