#include "region.h"

#include "base/counters.h"
#include "base/heap.h"
#include "conn.h"

#include <string.h>

/* Bounds what a peer can make us allocate. */
enum { REGIONS_MAX = 1 << 22 };

static ucs_status_t pack_key(struct ucx *ucx, struct ucx_region *region)
{
    void *packed;
    size_t bytes;
    ucs_status_t status = ucx->api.ucp_rkey_pack(ucx->context, region->handle, &packed, &bytes);

    if (status != UCS_OK)
        return status;
    if (bytes <= sizeof region->key.packed) {
        memset(region->key.packed, 0, sizeof region->key.packed);
        memcpy(region->key.packed, packed, bytes);
        region->base.key_bytes = (uint16_t)align_up(sizeof region->key.head + bytes, 8);
    } else {
        status = UCS_ERR_EXCEEDS_LIMIT;
    }
    ucx->api.ucp_rkey_buffer_release(packed);
    return status;
}

/* UCX grants all rights, whatever it is asked for. */
static ucs_status_t map(struct ucx *ucx, struct ucx_region *region,
                        const struct memory_range *range)
{
    ucp_mem_map_params_t parameters = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = range->start,
        .length = range->bytes,
        .memory_type = range->kind == MEMORY_HOST ? UCS_MEMORY_TYPE_HOST : UCS_MEMORY_TYPE_CUDA,
    };

    region->locked_bytes = range->kind == MEMORY_HOST ? range->bytes : 0;
    if (slab_index(region) >= REGIONS_MAX || region->locked_bytes > ucx->lockable_bytes)
        return UCS_ERR_EXCEEDS_LIMIT;
    counter_add(COUNTER_REGISTRATIONS, 1);
    ucs_status_t status = ucx->api.ucp_mem_map(ucx->context, &parameters, &region->handle);

    if (status != UCS_OK)
        return status;
    region->type = parameters.memory_type;
    region->base = (struct region){&ucx->base, range->start, &region->key};
    region->key.head =
        (struct key_head){(uintptr_t)range->start, ++ucx->last_serial, slab_index(region)};
    status = pack_key(ucx, region);
    if (status == UCS_OK)
        ucx->lockable_bytes -= region->locked_bytes;
    else
        ucx->api.ucp_mem_unmap(ucx->context, region->handle);
    return status;
}

struct region *region_map(struct iface *iface, const struct memory_range *range,
                          UNUSED unsigned access)
{
    struct ucx *ucx = ucx_of(iface);
    struct ucx_region *region = slab_take(&ucx->regions);
    ucs_status_t status = region ? map(ucx, region, range) : UCS_ERR_NO_MEMORY;

    if (region && status == UCS_OK)
        return &region->base;
    if (region)
        slab_give(&ucx->regions, region);
    if (!ucx->has_failed)
        errmsg_set(&iface->err,
                   "UCX cannot register %zu bytes: %s. Most likely ulimit -l is too low",
                   range->bytes, ucx->api.ucs_status_string(status));
    return NULL;
}

void region_unmap(struct region *region)
{
    struct ucx *ucx = ucx_of(region->iface);
    struct ucx_region *own = container_of(region, struct ucx_region, base);

    ucx->api.ucp_mem_unmap(ucx->context, own->handle);
    ucx->lockable_bytes += own->locked_bytes;
    slab_give(&ucx->regions, own);
}

static ucs_status_t make_room(struct ucx_conn *conn, uint64_t number)
{
    size_t count = align_up(number + 1, SLAB_CHUNK_OBJECTS);
    struct remote_region *regions = heap_resize(conn->regions, count, sizeof *regions);

    if (!regions)
        return UCS_ERR_NO_MEMORY;
    memset(regions + conn->region_count, 0, (count - conn->region_count) * sizeof *regions);
    conn->regions = regions;
    conn->region_count = count;
    return UCS_OK;
}

/* The region that had this number before is gone, so no transfer uses its key any more. */
static COLD ucs_status_t unpack(struct ucx_conn *conn, const struct key_head *head)
{
    const struct ucp_api *api = &conn->ucx->api;

    if (head->number >= conn->region_count && make_room(conn, head->number) != UCS_OK)
        return UCS_ERR_NO_MEMORY;
    struct remote_region *region = &conn->regions[head->number];

    if (region->serial)
        api->ucp_rkey_destroy(region->key);
    counter_add(COUNTER_UNPACKED_KEYS, 1);
    ucs_status_t status = api->ucp_ep_rkey_unpack(conn->ep, head + 1, &region->key);

    region->serial = status == UCS_OK ? head->serial : 0;
    return status;
}

bool remote_region_find(struct ucx_conn *conn, const struct remote_buffer *remote, ucp_rkey_h *key,
                        uint64_t *address)
{
    const struct key_head *head = remote->key;
    ucs_status_t status = UCS_OK;

    if (unlikely(remote->key_bytes <= sizeof *head || !head->serial || head->number >= REGIONS_MAX))
        status = UCS_ERR_INVALID_PARAM;
    else if (unlikely(head->number >= conn->region_count ||
                      conn->regions[head->number].serial != head->serial))
        status = unpack(conn, head);
    if (unlikely(status != UCS_OK))
        return note_failure(conn->ucx, conn->base.rank, "use the peer's key", status);
    *key = conn->regions[head->number].key;
    *address = head->start + remote->offset;
    return true;
}

void remote_regions_forget(struct ucx_conn *conn)
{
    for (size_t i = 0; i < conn->region_count; i++)
        if (conn->regions[i].serial)
            conn->ucx->api.ucp_rkey_destroy(conn->regions[i].key);
    free(conn->regions);
}
