#include "accel/ipc_cache.h"

#include "base/counters.h"
#include "base/slab.h"
#include "job/job.h"
#include "mem/segment.h"
#include "peer/packet.h"

#include <qmp.h>

/* While so many mappings wait to be closed, no more are made, and messages are staged. */
enum { CLOSED_MAPPINGS_MAX = 16 };

static struct slab export_records = SLAB_OF(struct export), import_records = SLAB_OF(struct import);
static struct list exports = LIST_EMPTY_AT(exports), imports = LIST_EMPTY_AT(imports);
static uint64_t last_serial, last_unmapping;

static bool advance(struct hook *hook);

static struct hook closing = HOOK_AT(closing, advance);

struct export *export_acquire(struct peer *peer, const struct gpu_memory *memory,
                              struct errmsg *err)
{
    struct ipc_key key = {0, (uintptr_t)memory->start, memory->bytes};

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
static bool close_if_unneeded(struct export *export)
{
    if (export->state == EXPORT_CLOSING || export->users ||
        (export->segment && !export->segment->has_left_pool))
        return true;
    bool is_sent =
        packet_add(export->peer,
                   (struct frame){FRAME_IPC_CLOSE, .export_id = export->key.serial}) != NULL;

    export->state = is_sent ? EXPORT_CLOSING : EXPORT_TO_CLOSE;
    return is_sent;
}

void export_release(struct export *export)
{
    if (--export->users)
        return;
    if (export->key.serial)
        hook_wake(&closing);
    else
        export_destroy(export);
}

void ipc_on_close_ack(struct peer *peer, const struct frame *frame)
{
    list_for_each(node, &exports) {
        struct export *export = container_of(node, struct export, node);

        if (export->peer == peer && export->key.serial == frame->export_id &&
            export->state == EXPORT_CLOSING) {
            export_destroy(export);
            return;
        }
    }
    protocol_error(peer, "an IPC_CLOSE_ACK that answers no IPC_CLOSE");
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

static void note_staging(struct peer *peer, const char *cause)
{
    if (peer_is_new_note(peer, NOTE_NO_IMPORT))
        log_detail(2, "device memory from rank %d is staged: %s", peer->rank, cause);
}

static void map(struct import *import, const struct ipc_key *key)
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
        note_staging(import->peer, err.text);
}

struct import *import_acquire(struct peer *peer, struct gpu *gpu, const struct ipc_key *key)
{
    struct import *import = NULL;
    size_t closed = 0;

    if (!job.settings.gpu_ipc) {
        note_staging(peer, "QMP_GPU_IPC is off");
        return NULL;
    }
    list_for_each(node, &imports) {
        struct import *each = container_of(node, struct import, node);

        if (each->peer == peer && each->serial == key->serial && each->gpu == gpu)
            import = each;
        closed += each->is_closed && each->start;
    }
    if (!import)
        import = import_create(peer, key->serial, gpu);
    if (!import->start && closed < CLOSED_MAPPINGS_MAX &&
        (!import->is_refused || (import->deserves_retry && !segments_defer_release)))
        map(import, key);
    import->users += import->start != NULL;
    return import->start ? import : NULL;
}

/* The ACK is queued as a record without a GPU, behind the mappings that have to go first. */
void ipc_on_close(struct peer *peer, const struct frame *frame)
{
    import_create(peer, frame->export_id, NULL);
    list_for_each(node, &imports) {
        struct import *import = container_of(node, struct import, node);

        import->is_closed |= import->peer == peer && import->serial == frame->export_id;
    }
    hook_wake(&closing);
}

static bool advance(struct hook *hook)
{
    list_for_each(node, &exports)
        if (!close_if_unneeded(container_of(node, struct export, node)))
            hook_wake(hook);
    /* Unmapping waits for the GPU, which may be waiting for us. The streams' end brings us back. */
    if (segments_defer_release)
        return false;
    list_for_each_safe(node, &imports) {
        struct import *import = container_of(node, struct import, node);

        if (!import->is_closed)
            continue;
        if (import->gpu || ((!last_unmapping || gpus->has_unmapped(last_unmapping)) &&
                            packet_add(import->peer, (struct frame){FRAME_IPC_CLOSE_ACK,
                                                                    .export_id = import->serial})))
            import_destroy(import);
        else
            hook_wake(hook);
    }
    return false;
}

bool ipc_cache_has_work(void)
{
    return closing.is_woken;
}

void ipc_cache_flush(void)
{
    closing.is_woken = false;
    advance(&closing);
    peers_flush();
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
}
