#include "device/allocation.h"

#include <unistd.h>

/* A registration keeps memory from going back to the GPU, so only so much outlives its handles. */
#define UNUSED_BYTES_MAX (256 * MIB)

enum { CHECKS_PER_CALL = 8 };

static struct slab records = SLAB_OF(struct allocation);
static struct hash_table by_id = HASH_EMPTY_AT(by_id);
static struct list all = LIST_EMPTY_AT(all); /* the one that is to be checked next comes first */
static struct list unused = LIST_EMPTY_AT(unused); /* the oldest first */
static size_t count, unused_bytes;

/* The mappings of one reservation of the virtual memory API may share an id. */
static uint64_t key_of(const struct gpu_memory *memory)
{
    return memory->id << 48 ^ memory->id >> 16 ^ (uintptr_t)memory->start;
}

static struct allocation *find(const struct gpu_memory *memory)
{
    struct hash_node *node = hash_find(&by_id, key_of(memory));
    struct allocation *found = node ? container_of(node, struct allocation, by_id) : NULL;

    return found && found->memory.id == memory->id && found->memory.start == memory->start &&
                   found->memory.bytes == memory->bytes
               ? found
               : NULL;
}

static struct allocation *create(const struct gpu_memory *memory)
{
    struct allocation *allocation = slab_take(&records);

    if (!allocation)
        return NULL;
    *allocation = (struct allocation){*memory};
    list_init(&allocation->users);
    list_init(&allocation->in_unused);
    list_append(&all, &allocation->in_all);
    count++;
    return allocation;
}

static void unlist(struct allocation *allocation)
{
    if (allocation->is_listed)
        hash_remove(&by_id, &allocation->by_id);
    allocation->is_listed = false;
}

/* The pool has a limit of its own. */
static size_t charge_for(const struct allocation *allocation)
{
    return allocation->is_pooled ? 0 : allocation->memory.bytes;
}

static void take_from_unused(struct allocation *allocation)
{
    if (list_is_linked(&allocation->in_unused))
        unused_bytes -= charge_for(allocation);
    list_remove(&allocation->in_unused);
}

static void destroy(struct allocation *allocation)
{
    assert(list_is_empty(&allocation->users));
    take_from_unused(allocation);
    unlist(allocation);
    region_set_clear(&allocation->regions);
    list_remove(&allocation->in_all);
    count--;
    slab_give(&records, allocation);
}

static void attach(struct allocation_user *user, struct allocation *allocation)
{
    take_from_unused(allocation);
    list_append(&allocation->users, &user->node);
    user->allocation = allocation;
}

bool allocation_join(struct allocation_user *user, const struct gpu_memory *memory)
{
    struct allocation *allocation = find(memory);

    if (!allocation) {
        if (!(allocation = create(memory)))
            return false;
        allocation->is_listed = true;
        allocation->is_pooled = segment_containing(memory->start, 1) != NULL;
        hash_insert(&by_id, &allocation->by_id, key_of(memory));
    }
    attach(user, allocation);
    return true;
}

static bool is_registered(const struct allocation *allocation)
{
    for (size_t i = 0; i < IFACES_MAX; i++)
        if (allocation->regions.regions[i])
            return true;
    return false;
}

void allocation_leave(struct allocation_user *user)
{
    struct allocation *allocation = user->allocation;

    if (!allocation)
        return;
    user->allocation = NULL;
    list_remove(&user->node);
    if (!list_is_empty(&allocation->users))
        return;
    if (!allocation->is_listed || !is_registered(allocation) ||
        charge_for(allocation) > UNUSED_BYTES_MAX) {
        destroy(allocation);
        return;
    }
    list_append(&unused, &allocation->in_unused);
    unused_bytes += charge_for(allocation);
    for (struct list *node = unused.next; unused_bytes > UNUSED_BYTES_MAX;) {
        struct allocation *oldest = container_of(node, struct allocation, in_unused);

        node = node->next;
        if (charge_for(oldest))
            destroy(oldest);
    }
}

bool allocation_narrow(struct allocation_user *user, char *start, size_t bytes)
{
    struct gpu_memory memory = user->allocation->memory;

    memory.start = start;
    memory.bytes = bytes;
    struct allocation *part = create(&memory);

    if (!part)
        return false;
    /* Nobody will find it to say that it is exported. */
    part->is_exported = true;
    allocation_leave(user);
    attach(user, part);
    return true;
}

/* ---- Registration ---- */

static struct region *register_by_dma_buf(const struct gpu_memory *memory, struct iface *iface,
                                          struct errmsg *err)
{
    struct memory_range range = {memory->start, memory->bytes, MEMORY_DEVICE,
                                 .file_offset = (uintptr_t)memory->start % (size_t)getpagesize()};

    WITHOUT_LOCK(range.file = gpus->open_dma_buf(memory->gpu, range.start, range.bytes, err));
    if (range.file < 0)
        return NULL;
    struct region *region = iface->transport->register_memory(iface, &range, ACCESS_ALL);

    if (!region)
        *err = iface->err;
    close(range.file); /* the registration has a reference of its own */
    return region;
}

static struct region *try_to_register(const struct gpu_memory *memory, struct iface *iface,
                                      struct errmsg *err)
{
    struct memory_range range = {memory->start, memory->bytes, MEMORY_DEVICE, .file = -1};
    struct region *region = NULL;

    errmsg_set(err, "%s takes no DMA-BUF", iface->device);
    if (iface->capabilities.takes_dma_buf && (region = register_by_dma_buf(memory, iface, err)))
        return region;
    if (iface->capabilities.needs_peer_memory && !gpus->has_peer_memory())
        errmsg_append(err, "; and nvidia-peermem is not loaded");
    else if (!(region = iface->transport->register_memory(iface, &range, ACCESS_ALL)))
        *err = iface->err;
    return region;
}

static bool evict_unused(void)
{
    bool has_any = !list_is_empty(&unused);

    list_for_each_safe(node, &unused)
        destroy(container_of(node, struct allocation, in_unused));
    return has_any;
}

/* A GPU's BAR may be small. */
bool allocation_register(struct allocation_user *user, struct iface *iface, struct errmsg *err)
{
    struct allocation *allocation = user->allocation;

    assert(devices.is_synchronizing);
    if (region_set_find(&allocation->regions, iface))
        return true;
    if (!region_set_is_due(&allocation->regions, iface))
        return errmsg_set(err, "%s has refused the allocation before", iface->device);
    struct region *region = try_to_register(&allocation->memory, iface, err);

    if (!region && evict_unused())
        region = try_to_register(&allocation->memory, iface, err);
    region_set_note(&allocation->regions, iface, region);
    return region != NULL;
}

/* ---- Memory that has been freed ---- */

/* `guard` is a user too, so that the record stays while the others leave. */
static void forget(struct allocation_user *guard)
{
    unlist(guard->allocation);
    list_for_each_safe(node, &guard->allocation->users) {
        struct allocation_user *user = container_of(node, struct allocation_user, node);

        if (user->on_freed)
            user->on_freed(user);
    }
}

void allocations_check(void)
{
    for (size_t left = min_size(count, CHECKS_PER_CALL); left && count; left--) {
        struct allocation *allocation = container_of(all.next, struct allocation, in_all);
        struct allocation_user guard = {NULL};
        uint64_t id;

        list_remove(&allocation->in_all);
        list_append(&all, &allocation->in_all);
        if (!is_registered(allocation) && !allocation->is_exported)
            continue;
        attach(&guard, allocation);
        WITHOUT_LOCK(id = gpus->id_of(allocation->memory.start));
        /* Another thread may be setting up one of its users. */
        if (id != allocation->memory.id && !devices.is_synchronizing)
            forget(&guard);
        allocation_leave(&guard);
    }
}

void allocations_forget(const char *start)
{
    list_for_each(node, &all) {
        struct allocation *allocation = container_of(node, struct allocation, in_all);
        struct allocation_user guard = {NULL};

        if (allocation->is_listed && allocation->is_pooled && allocation->memory.start == start) {
            attach(&guard, allocation);
            forget(&guard);
            allocation_leave(&guard);
            return;
        }
    }
}

void allocations_close(void)
{
    evict_unused();
    assert(!count);
}
