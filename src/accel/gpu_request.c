#include "accel/gpu_request.h"

#include "job/job.h"
#include "mem/segment.h"
#include "proto/rndv_rdma.h"

#include <qmp.h>

static struct slab residents = SLAB_OF(struct resident);

struct resident *resident_create(const struct layout *layout, const struct gpu_memory *memory,
                                 struct errmsg *err)
{
    struct resident *resident = slab_take(&residents);

    if (!resident) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    *resident = (struct resident){0};
    list_init(&resident->in_active);
    list_init(&resident->gate.node);
    if (mirror_create(&resident->mirror, layout, memory, err))
        return resident;
    slab_give(&residents, resident);
    return NULL;
}

/* A segment of the pool is registered once, as a whole; if that fails, a part of it may yet fit. */
static struct region *find_region(struct resident *resident, struct iface *iface,
                                  struct errmsg *err)
{
    const struct mirror *mirror = &resident->mirror;
    struct segment *segment = segment_containing(mirror->packed, mirror->layout.bytes);
    struct region_set *regions = segment ? &segment->regions : NULL;

    if (regions && !region_set_find(regions, iface) && region_set_is_due(regions, iface))
        region_set_note(regions, iface,
                        device_register(iface, mirror->gpu, segment->range.start,
                                        segment->range.bytes, ACCESS_ALL, err));
    if (regions && region_set_find(regions, iface)) {
        segment_hold(resident->direct.segment = segment);
        return region_set_find(regions, iface);
    }
    return device_register(iface, mirror->gpu, mirror->packed, mirror->layout.bytes,
                           resident->message->is_send ? ACCESS_REMOTE_READ
                                                      : ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITE,
                           err);
}

static bool register_directly(struct resident *resident, struct errmsg *err)
{
    struct message *message = resident->message;
    struct iface *iface = message->peer->conn->iface;
    const struct mirror *mirror = &resident->mirror;
    struct layout packed = layout_contiguous(mirror->packed, mirror->layout.bytes);

    if (!device_suits(iface, &mirror->memory, message->is_send ? RDMA_SOURCE : RDMA_TARGET, err) ||
        !(resident->direct.region = find_region(resident, iface, err)))
        return false;
    resident->direct.transfer = expose_transfer(message, resident->direct.region, &packed);
    return resident->direct.transfer || errmsg_set(err, "out of memory");
}

static bool share(struct resident *resident, struct errmsg *err)
{
    struct peer *peer = resident->message->peer;

    if (!job.settings.gpu_ipc && peer->rank != job.rank)
        return errmsg_set(err, "QMP_GPU_IPC is off");
    resident->export = export_acquire(peer, &resident->mirror.memory, err);
    return resident->export != NULL;
}

void resident_tell_path(struct peer *peer, const char *obstacle)
{
    bool *has_told = &peer->has_told_path[obstacle != NULL];

    if (*has_told)
        return;
    *has_told = true;
    if (obstacle)
        log_detail(2, "device memory and rank %d: staged through the host, since %s", peer->rank,
                   obstacle);
    else
        log_detail(2, "device memory and rank %d: %s", peer->rank,
                   !peer->maps              ? "GPUDirect RDMA"
                   : peer->rank == job.rank ? "copies on the device"
                                            : "CUDA IPC");
}

/* Short messages are better off in a packet, but those to oneself stay on the device. */
static bool wants_shortcut(const struct message *message)
{
    const struct capabilities *can = peer_capabilities(message->peer);
    size_t bytes = message->layout.bytes;

    if (message->peer->maps)
        return message->is_send && (bytes > can->eager_bytes || message->peer->rank == job.rank);
    return bytes > can->eager_bytes && bytes >= can->device_bytes_min;
}

static void find_shortcut(struct resident *resident)
{
    struct message *message = resident->message;
    const struct mirror *mirror = &resident->mirror;
    size_t offset = (uintptr_t)mirror->packed - (uintptr_t)mirror->memory.start;
    struct errmsg obstacle;

    if (wants_shortcut(message)) {
        bool is_found =
            offset > mirror->memory.bytes || mirror->layout.bytes > mirror->memory.bytes - offset
                ? errmsg_set(&obstacle, "the buffer spans several allocations")
                : (message->peer->maps ? share : register_directly)(resident, &obstacle);

        resident_tell_path(message->peer, is_found ? NULL : obstacle.text);
    }
    message->is_eager = message->is_send && !resident_has_shortcut(resident) &&
                        !message->exposure.region && mirror_piece_count(mirror) == 1 &&
                        message->layout.bytes <= peer_capabilities(message->peer)->packet_payload;
    /* Without the offer, a receive would not know how much to copy or unpack. */
    message->invites = !message->is_send && resident->direct.transfer && !mirror->packing &&
                       message->layout.bytes >= peer_capabilities(message->peer)->put_bytes;
}

static void drop_shortcut(struct resident *resident)
{
    if (resident->direct.region)
        exposure_release(&resident->direct, resident->message->peer->transport);
    if (resident->export)
        export_release(resident->export);
    resident->direct = (struct exposure){0};
    resident->export = NULL;
}

void resident_attach(struct resident *resident, struct message *message)
{
    resident->message = message;
    message->resident = resident;
    find_shortcut(resident);
    if (message->is_send)
        relay_prepare(resident);
}

void resident_check_identity(struct resident *resident)
{
    struct mirror *mirror = &resident->mirror;
    struct errmsg ignored;

    if (!resident_has_shortcut(resident) || mirror->packing ||
        likely(gpus->id_of(mirror->packed) == mirror->memory.id))
        return;
    drop_shortcut(resident);
    if (gpus->locate(mirror->packed, &mirror->memory, &ignored) != LOCATION_GPU ||
        mirror->memory.gpu != mirror->gpu)
        fatal(QMP_BAD_MEMORY, "a handle has been started whose buffer on GPU %s has been freed",
              mirror->gpu->name);
    find_shortcut(resident);
}

void resident_destroy(struct resident *resident)
{
    list_remove(&resident->in_active);
    list_remove(&resident->gate.node);
    drop_shortcut(resident);
    relay_release(resident);
    mirror_destroy(&resident->mirror);
    slab_give(&residents, resident);
}
