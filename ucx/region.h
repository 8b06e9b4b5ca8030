/* Mapped memory, and the keys of peers' memory, each of which is unpacked once. */
#pragma once

#include "state.h"

struct key_head {
    uint64_t start;
    uint64_t serial; /* never used again by its owner */
    uint64_t number; /* small, and used again only when the region is gone */
};

struct ucx_region {
    struct region base;
    ucp_mem_h handle;
    ucs_memory_type_t type;
    size_t locked_bytes;
    struct {
        struct key_head head;
        char packed[KEY_BYTES_MAX - sizeof(struct key_head)];
    } key;
};

struct region *region_map(struct iface *iface, const struct memory_range *range, unsigned access);
void region_unmap(struct region *region);

/* False, with a failure, if the key cannot be used. */
bool remote_region_find(struct ucx_conn *conn, const struct remote_buffer *remote, ucp_rkey_h *key,
                        uint64_t *address);

void remote_regions_forget(struct ucx_conn *conn);
