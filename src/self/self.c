/* Packets wait in a buffer for the next poll, and all memory is "mapped" where it already is. */
#include "self/self.h"

#include "base/heap.h"
#include "base/slab.h"

#include <string.h>

#define PACKET_PAYLOAD (16 * KIB)

struct mailbag {
    _Alignas(8) char packet[PACKET_PAYLOAD + PACKET_OVERHEAD];
    size_t bytes;
};

/* Core answers a packet while it reads it, so one bag is filled while the other is read. */
struct self_endpoint {
    struct endpoint base;
    struct link link;
    struct slab regions;
    struct mailbag bags[2];
    unsigned filling;
};

struct self_key {
    char *start;
    size_t bytes;
};

struct self_region {
    struct region base;
    struct self_key key;
};

static struct self_endpoint *self_of(struct endpoint *endpoint)
{
    return container_of(endpoint, struct self_endpoint, base);
}

static struct endpoint *self_open(const struct endpoint_request *request, struct fault *fault)
{
    struct self_endpoint *self = heap_allocate(1, sizeof *self);

    if (!self) {
        fault_set(fault, "out of memory");
        return NULL;
    }
    self->base.transport = &self_transport;
    self->base.capabilities = (struct capabilities){
        .packet_payload = PACKET_PAYLOAD,
        .eager_bytes = 512,
        .push_bytes = SIZE_MAX,
        .registers_private_memory = true,
    };
    self->base.descriptor = -1;
    strcpy(self->base.device, "memory");
    self->link = (struct link){&self->base, request->rank};
    self->regions = (struct slab)SLAB_OF(struct self_region);
    return &self->base;
}

static void self_disconnect(struct endpoint *endpoint)
{
    (void)endpoint;
}

static void self_close(struct endpoint *endpoint)
{
    slab_destroy(&self_of(endpoint)->regions);
    free(self_of(endpoint));
}

static bool self_reaches(struct endpoint *endpoint, const void *address)
{
    (void)address;
    return fault_set(&endpoint->fault, "it reaches no other rank");
}

static struct link *self_connect(struct endpoint *endpoint, int rank, const void *address)
{
    (void)rank, (void)address;
    return &self_of(endpoint)->link;
}

/* Packets are joined end to end: core puts nothing in one that depends on where it starts. */
static void *self_reserve(struct link *link, size_t bytes, size_t *room)
{
    struct self_endpoint *self = self_of(link->endpoint);
    struct mailbag *bag = &self->bags[self->filling];

    *room = sizeof bag->packet - bag->bytes;
    return bytes <= *room ? bag->packet + bag->bytes : NULL;
}

static void self_commit(struct link *link, size_t bytes)
{
    struct self_endpoint *self = self_of(link->endpoint);

    self->bags[self->filling].bytes += bytes;
}

static int self_poll(struct endpoint *endpoint, struct event events[EVENTS_PER_POLL])
{
    struct self_endpoint *self = self_of(endpoint);
    struct mailbag *bag = &self->bags[self->filling];

    if (!bag->bytes)
        return 0;
    events[0] = (struct event){EVENT_PACKET, self->link.rank, .packet = {bag->packet, bag->bytes}};
    bag->bytes = 0;
    self->filling ^= 1;
    return 1;
}

static bool self_is_quiet(struct endpoint *endpoint)
{
    const struct self_endpoint *self = self_of(endpoint);

    return !self->bags[self->filling].bytes;
}

static struct region *self_register(struct endpoint *endpoint, const struct memory_range *range,
                                    unsigned access)
{
    struct self_region *region = slab_take(&self_of(endpoint)->regions);

    (void)access;
    if (!region) {
        fault_set(&endpoint->fault, "out of memory");
        return NULL;
    }
    region->base = (struct region){endpoint, range->start, &region->key, sizeof region->key};
    region->key = (struct self_key){range->start, range->bytes};
    return &region->base;
}

static void self_deregister(struct region *region)
{
    slab_give(&self_of(region->endpoint)->regions, container_of(region, struct self_region, base));
}

static char *self_map(struct link *link, const void *key, size_t key_bytes, size_t *region_bytes)
{
    struct self_key region;

    (void)link, (void)key_bytes;
    memcpy(&region, key, sizeof region);
    *region_bytes = region.bytes;
    return region.start;
}

const struct transport self_transport = {
    .name = "self",
    .open = self_open,
    .disconnect = self_disconnect,
    .close = self_close,
    .reaches = self_reaches,
    .connect = self_connect,
    .reserve = self_reserve,
    .commit = self_commit,
    .poll = self_poll,
    .is_quiet = self_is_quiet,
    .register_memory = self_register,
    .deregister_memory = self_deregister,
    .map = self_map,
};
