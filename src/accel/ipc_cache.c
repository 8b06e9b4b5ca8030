#include "accel/ipc_cache.h"

#include "accel/progress.h"
#include "base/counters.h"
#include "base/slab.h"
#include "job/job.h"
#include "mem/segment.h"

#include <qmp.h>

/* Past so many that wait for the streams to let them go, further memory is staged. */
enum { REVOKED_MAPPINGS_MAX = 16 };

static struct slab export_records = SLAB_OF(struct export), import_records = SLAB_OF(struct import);
static struct list exports = LIST_EMPTY_AT(exports), imports = LIST_EMPTY_AT(imports);
static uint64_t last_serial, last_unmapping;

bool sharing_has_work;

struct export *export_acquire(struct peer *peer, const struct gpu_memory *memory,
                              struct errmsg *err)
{
    struct device_key key = {0, (uintptr_t)memory->start, memory->bytes};

    list_for_each(node, &exports) {
        struct export *export = container_of(node, struct export, node);

        if (export->peer == peer && export->memory_id == memory->id &&
            export->key.start == key.start && export->state == EXPORT_LIVE) {
            export->users++;
            return export;
        }
    }
    if (peer->rank != job.rank && !gpus->export(memory, &key.export, err))
        return NULL;
    struct export *export = slab_take(&export_records);

    if (!export) {
        errmsg_set(err, "out of memory");
        return NULL;
    }
    key.serial = peer->rank == job.rank ? 0 : ++last_serial;
    *export = (struct export){key, peer, memory->id,
                              key.serial ? segment_containing(memory->start, 1) : NULL, 1};
    if (export->segment)
        segment_hold(export->segment);
    list_append(&exports, &export->node);
    return export;
}

static void export_destroy(struct export *export)
{
    if (export->segment)
        segment_drop(export->segment);
    list_remove(&export->node);
    slab_give(&export_records, export);
}

/* Returns false if it has to be tried again. */
static bool revoke_if_unneeded(struct export *export)
{
    if (export->state == EXPORT_REVOKED || export->users ||
        (export->segment && !export->segment->has_left_pool))
        return true;
    bool is_sent = peer_add_frame(export->peer,
                                  (struct frame){FRAME_REVOKE, .lane = export->key.serial}) != NULL;

    export->state = is_sent ? EXPORT_REVOKED : EXPORT_TO_REVOKE;
    return is_sent;
}

void export_release(struct export *export)
{
    if (--export->users)
        return;
    if (export->key.serial)
        sharing_has_work = true;
    else
        export_destroy(export);
}

void sharing_on_unmapped(struct peer *peer, const struct frame *frame)
{
    list_for_each(node, &exports) {
        struct export *export = container_of(node, struct export, node);

        if (export->peer == peer && export->key.serial == frame->lane &&
            export->state == EXPORT_REVOKED) {
            export_destroy(export);
            return;
        }
    }
    protocol_error(peer, "word of a mapping that was not revoked");
}

static struct import *import_create(struct peer *peer, uint64_t serial, struct gpu *gpu)
{
    struct import *import = slab_take(&import_records);

    if (!import)
        fatal(QMP_NOMEM_ERR, "out of memory for a message from rank %d", peer->rank);
    *import = (struct import){peer, serial, gpu};
    list_append(&imports, &import->node);
    return import;
}

static void unmap(struct import *import)
{
    if (import->start)
        last_unmapping = gpus->unmap(import->gpu, import->start);
    import->start = NULL;
}

static void import_destroy(struct import *import)
{
    unmap(import);
    list_remove(&import->node);
    slab_give(&import_records, import);
}

/* The mapping of a buffer that the peer has freed stands in the way of a new one at its address. */
static bool unmap_idle(const struct peer *peer)
{
    bool has_unmapped = false;

    list_for_each(node, &imports) {
        struct import *import = container_of(node, struct import, node);

        if (import->peer == peer && import->start && !import->users) {
            unmap(import);
            has_unmapped = true;
        }
    }
    return has_unmapped;
}

static void map(struct import *import, const struct device_key *key)
{
    struct errmsg err;

    import->start = gpus->map(import->gpu, &key->export, &err);
    if (!import->start && !segments_defer_release) {
        bool was_in_the_way = unmap_idle(import->peer);

        if (gpus->finish_deferred_frees() || was_in_the_way)
            import->start = gpus->map(import->gpu, &key->export, &err);
    }
    counter_add(COUNTER_GPU_MAPPINGS, import->start != NULL);
    import->is_refused = !import->start;
    import->deserves_retry = import->is_refused && segments_defer_release;
    if (import->is_refused)
        sharing_tell_of_staging(import->peer, err.text);
}

void sharing_tell_of_staging(struct peer *peer, const char *cause)
{
    if (!peer->has_refused_mapping)
        log_detail(2, "device memory from rank %d is staged: %s", peer->rank, cause);
    peer->has_refused_mapping = true;
}

struct import *import_acquire(struct peer *peer, struct gpu *gpu, const struct device_key *key)
{
    struct import *import = NULL;
    size_t revoked = 0;

    list_for_each(node, &imports) {
        struct import *each = container_of(node, struct import, node);

        if (each->peer == peer && each->serial == key->serial && each->gpu == gpu)
            import = each;
        revoked += each->is_revoked && each->start;
    }
    if (!import)
        import = import_create(peer, key->serial, gpu);
    if (!import->start && revoked < REVOKED_MAPPINGS_MAX &&
        (!import->is_refused || (import->deserves_retry && !segments_defer_release)))
        map(import, key);
    import->users += import->start != NULL;
    return import->start ? import : NULL;
}

/* A record without a GPU stands for the answer, and comes after those that it answers for. */
void sharing_on_revoke(struct peer *peer, const struct frame *frame)
{
    device_work.has_begun = true;
    import_create(peer, frame->lane, NULL);
    list_for_each(node, &imports) {
        struct import *import = container_of(node, struct import, node);

        import->is_revoked |= import->peer == peer && import->serial == frame->lane;
    }
    sharing_has_work = true;
}

void sharing_advance(void)
{
    sharing_has_work = false;
    list_for_each(node, &exports)
        sharing_has_work |= !revoke_if_unneeded(container_of(node, struct export, node));
    /* Unmapping waits for the GPU, which may be waiting for us. The streams' end brings us back. */
    if (segments_defer_release)
        return;
    list_for_each_safe(node, &imports) {
        struct import *import = container_of(node, struct import, node);

        if (!import->is_revoked)
            continue;
        if (import->gpu ||
            ((!last_unmapping || gpus->has_unmapped(last_unmapping)) &&
             peer_add_frame(import->peer, (struct frame){FRAME_UNMAPPED, .lane = import->serial})))
            import_destroy(import);
        else
            sharing_has_work = true;
    }
}

void imports_close(void)
{
    list_for_each_safe(node, &imports)
        import_destroy(container_of(node, struct import, node));
    if (last_unmapping)
        gpus->finish_deferred_frees();
}

void exports_close(void)
{
    list_for_each_safe(node, &exports)
        export_destroy(container_of(node, struct export, node));
    sharing_has_work = false;
}
