#include "device/ipc_cache.h"

#include "base/counters.h"
#include "base/slab.h"
#include "job/job.h"
#include "mem/segment.h"
#include "peer/packet.h"

#include <qmp.h>

static struct slab export_records = SLAB_OF(struct export), import_records = SLAB_OF(struct import);
static struct list exports = LIST_EMPTY_AT(exports), imports = LIST_EMPTY_AT(imports);
static uint64_t last_serial;
static bool needs_update, is_any_wanted;

static bool advance(struct hook *hook);

static struct hook closing = HOOK_AT(closing, advance);

/* ---- Exports ---- */

struct export *export_acquire(struct peer *peer, const struct gpu_memory *memory,
                              struct errmsg *err)
{
    struct ipc_key key = {0, (uintptr_t)memory->start, memory->bytes,
                          .own_gpu = (uintptr_t)memory->gpu};

    list_for_each(node, &exports) {
        struct export *export = container_of(node, struct export, node);

        if (export->peer == peer && export->memory_id == memory->id &&
            export->key.start == key.start && export->state == EXPORT_LIVE) {
            export->users++;
            return export;
        }
    }
    bool is_exported = true;

    if (peer->rank != job.rank)
        WITHOUT_LOCK(is_exported = gpus->export(memory, &key.export, err));
    if (!is_exported)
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

/* ---- Imports ---- */

static struct import *import_at(const struct list *node)
{
    return container_of(node, struct import, node);
}

static struct import *import_create(struct peer *peer, const struct ipc_key *key, struct gpu *gpu)
{
    struct import *import = slab_take(&import_records);

    if (!import)
        fatal(QMP_NOMEM_ERR, "out of memory for a message from rank %d", peer->rank);
    *import = (struct import){peer, *key, gpu};
    list_append(&imports, &import->node);
    return import;
}

static void import_destroy(struct import *import)
{
    list_remove(&import->node);
    slab_give(&import_records, import);
}

static void refuse(struct import *import, const char *cause)
{
    import->state = IMPORT_REFUSED;
    if (peer_is_new_note(import->peer, NOTE_NO_IMPORT))
        log_detail(2, "device memory from rank %d is staged: %s", import->peer->rank, cause);
}

struct import *import_acquire(struct peer *peer, struct gpu *gpu, const struct ipc_key *key)
{
    struct list *node = imports.next;

    while (node != &imports && (import_at(node)->key.serial != key->serial ||
                                import_at(node)->peer != peer || import_at(node)->gpu != gpu))
        node = node->next;
    struct import *import = node != &imports ? import_at(node) : import_create(peer, key, gpu);

    if (!job.settings.gpu_ipc)
        refuse(import, "QMP_GPU_IPC is off");
    if (import->state == IMPORT_UNMAPPED) {
        import->state = IMPORT_WANTED;
        needs_update = is_any_wanted = true;
    }
    import->users++;
    return import;
}

void import_release(struct import *import)
{
    if (--import->users || !import->is_closed)
        return;
    needs_update = true;
    hook_wake(&closing);
}

/* A record that is changing stays, so a loop over the list can go on from it afterwards. */
static void unmap(struct import *import)
{
    import->state = IMPORT_CHANGING;
    WITHOUT_LOCK(gpus->unmap(import->gpu, import->start));
    import->start = NULL;
    import->state = import->users ? IMPORT_WANTED : IMPORT_UNMAPPED;
    needs_update |= import->users > 0;
}

/* Those that are closed, and with a peer all of its own that are idle. */
static bool unmap_idle(const struct peer *peer)
{
    bool has_unmapped = false;

    list_for_each(node, &imports) {
        struct import *import = import_at(node);

        if (import->state == IMPORT_MAPPED && !import->users &&
            (import->is_closed || import->peer == peer)) {
            unmap(import);
            has_unmapped = true;
        }
    }
    return has_unmapped;
}

/* The mapping of a buffer that the peer has freed stands in the way of a new one at its address. */
static void map(struct import *import)
{
    struct errmsg err;
    char *start;

    import->state = IMPORT_CHANGING;
    WITHOUT_LOCK(start = gpus->map(import->gpu, &import->key.export, &err));
    if (!start && unmap_idle(import->peer))
        WITHOUT_LOCK(start = gpus->map(import->gpu, &import->key.export, &err));
    import->state = IMPORT_MAPPED;
    if ((import->start = start))
        counter_add(COUNTER_GPU_MAPPINGS, 1);
    else
        refuse(import, err.text);
    needs_update |= import->is_closed;
}

bool imports_need_update(void)
{
    return needs_update;
}

bool imports_are_wanted(void)
{
    return is_any_wanted;
}

void imports_update(void)
{
    assert(devices.is_synchronizing);
    while (needs_update) {
        needs_update = is_any_wanted = false;
        unmap_idle(NULL);
        list_for_each(node, &imports)
            if (import_at(node)->state == IMPORT_WANTED && !import_at(node)->is_closed)
                map(import_at(node));
        hook_wake(&closing);
    }
}

/* The ACK is queued as a record without a GPU, behind the mappings that have to go first. */
void ipc_on_close(struct peer *peer, const struct frame *frame)
{
    import_create(peer, &(struct ipc_key){frame->export_id}, NULL);
    list_for_each(node, &imports) {
        struct import *import = import_at(node);

        if (import->peer == peer && import->key.serial == frame->export_id) {
            import->is_closed = true;
            needs_update |= import->state == IMPORT_MAPPED;
        }
    }
    hook_wake(&closing);
}

static bool is_still_open(const struct import *ack)
{
    for (const struct list *node = imports.next; node != &ack->node; node = node->next)
        if (import_at(node)->peer == ack->peer && import_at(node)->key.serial == ack->key.serial)
            return true;
    return false;
}

static bool advance(struct hook *hook)
{
    list_for_each(node, &exports)
        if (!close_if_unneeded(container_of(node, struct export, node)))
            hook_wake(hook);
    list_for_each_safe(node, &imports) {
        struct import *import = import_at(node);
        struct frame ack = {FRAME_IPC_CLOSE_ACK, .export_id = import->key.serial};

        if (!import->is_closed || import->users || import->state == IMPORT_CHANGING ||
            import->state == IMPORT_MAPPED || (!import->gpu && is_still_open(import)))
            continue;
        if (import->gpu || packet_add(import->peer, ack))
            import_destroy(import);
        else
            hook_wake(hook);
    }
    return false;
}

void ipc_cache_flush(void)
{
    closing.is_woken = false;
    advance(&closing);
    peers_flush();
}

/* No other thread is left. */
void imports_close(void)
{
    list_for_each(node, &imports) {
        if (import_at(node)->state == IMPORT_MAPPED)
            gpus->unmap(import_at(node)->gpu, import_at(node)->start);
        import_at(node)->state = IMPORT_REFUSED;
    }
    needs_update = false;
}

void ipc_cache_close(void)
{
    list_for_each_safe(node, &imports)
        import_destroy(import_at(node));
    list_for_each_safe(node, &exports)
        export_destroy(container_of(node, struct export, node));
}
