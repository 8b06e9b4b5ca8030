/* Packets wait in a buffer for the next poll, and all memory is "mapped" where it already is. */
#include "base/heap.h"
#include "base/slab.h"
#include "transport.h"

#include <string.h>

#define PACKET_PAYLOAD (16 * KIB)

struct packet_buffer {
    _Alignas(8) char packet[PACKET_PAYLOAD + PACKET_OVERHEAD];
    size_t bytes;
};

/* A packet may be answered while it is read, so one buffer is filled while the other is read. */
struct self_iface {
    struct iface base;
    struct conn conn;
    struct slab regions;
    struct packet_buffer buffers[2];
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

static struct self_iface *self_of(struct iface *iface)
{
    return container_of(iface, struct self_iface, base);
}

static struct iface *self_open(const struct iface_params *params, struct errmsg *err)
{
    struct self_iface *self = heap_allocate(1, sizeof *self);

    if (!self) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    self->base.transport = &self_transport;
    self->base.capabilities = (struct capabilities){
        .packet_payload = PACKET_PAYLOAD,
        .eager_bytes = 512,
        .put_bytes = SIZE_MAX,
        .registers_private_memory = true,
    };
    self->base.descriptor = -1;
    strcpy(self->base.device, "memory");
    self->conn = (struct conn){&self->base, params->rank};
    self->regions = (struct slab)SLAB_OF(struct self_region);
    return &self->base;
}

static void self_disconnect(UNUSED struct iface *iface)
{
}

static void self_close(struct iface *iface)
{
    slab_destroy(&self_of(iface)->regions);
    free(self_of(iface));
}

static bool self_reaches(struct iface *iface, UNUSED const void *address)
{
    return errmsg_set(&iface->err, "it reaches no other rank");
}

static struct conn *self_connect(struct iface *iface, UNUSED int rank, UNUSED const void *address)
{
    return &self_of(iface)->conn;
}

/* Packets are joined end to end: nothing in one depends on where it starts. */
static void *self_reserve(struct conn *conn, size_t bytes, size_t *room)
{
    struct self_iface *self = self_of(conn->iface);
    struct packet_buffer *buffer = &self->buffers[self->filling];

    *room = sizeof buffer->packet - buffer->bytes;
    return bytes <= *room ? buffer->packet + buffer->bytes : NULL;
}

static void self_commit(struct conn *conn, size_t bytes)
{
    struct self_iface *self = self_of(conn->iface);

    self->buffers[self->filling].bytes += bytes;
}

static int self_poll(struct iface *iface, struct event events[EVENTS_PER_POLL])
{
    struct self_iface *self = self_of(iface);
    struct packet_buffer *buffer = &self->buffers[self->filling];

    if (!buffer->bytes)
        return 0;
    events[0] =
        (struct event){EVENT_PACKET, self->conn.rank, .packet = {buffer->packet, buffer->bytes}};
    buffer->bytes = 0;
    self->filling ^= 1;
    return 1;
}

static bool self_is_quiet(struct iface *iface)
{
    const struct self_iface *self = self_of(iface);

    return !self->buffers[self->filling].bytes;
}

static struct region *self_register(struct iface *iface, const struct memory_range *range,
                                    UNUSED unsigned access)
{
    struct self_region *region = slab_take(&self_of(iface)->regions);

    if (!region) {
        errmsg_set(&iface->err, "out of memory");
        return NULL;
    }
    region->base = (struct region){iface, range->start, &region->key, sizeof region->key};
    region->key = (struct self_key){range->start, range->bytes};
    return &region->base;
}

static void self_deregister(struct region *region)
{
    slab_give(&self_of(region->iface)->regions, container_of(region, struct self_region, base));
}

static char *self_map(UNUSED struct conn *conn, const void *key, UNUSED size_t key_bytes,
                      size_t *region_bytes)
{
    struct self_key region;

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
