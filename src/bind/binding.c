#include "bind/binding.h"

#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "base/heap.h"
#include "coll/coll.h"
#include "progress/progress.h"
#include "proto/channel.h"

#include <qmp.h>

static bool advance_all(struct hook *hook);

static bool waits_for_arrivals(void)
{
    return true;
}

static struct list all = LIST_EMPTY_AT(all);

/* Those that are being made, and those that the program has freed. */
static struct hook changing = HOOK_AT(changing, advance_all, waits_for_arrivals);

static COLD _Noreturn void out_of_memory(void)
{
    fatal(QMP_NOMEM_ERR, "out of memory for a bound handle");
}

/* ---- Messages about a request ---- */

static struct request *start_message(const struct request *about, uint64_t match_id, bool is_send,
                                     void *data, size_t bytes, struct completion *completion)
{
    struct layout layout = layout_contiguous(data, bytes);
    struct request *message = request_create(
        &(struct request_params){about->peer, match_id, is_send, COLL_BIND, about->axis}, &layout,
        completion);

    if (!message)
        out_of_memory();
    request_comm(message)->users++;
    request_take_seq(message);
    request_start(message);
    return message;
}

/* The request itself keeps the kind that it had. With a single rank, each way needs another. */
struct request *bound_message_start(const struct request *about, bool is_send, void *data,
                                    size_t bytes, struct completion *completion)
{
    uint64_t kind = is_send == about->is_send
                        ? MATCH_COLLECTIVE
                        : (about->queue->id % MATCH_KINDS + 1) % MATCH_COLLECTIVE;

    return start_message(about, request_comm(about)->id + kind, is_send, data, bytes, completion);
}

void bound_message_destroy(struct request *message)
{
    if (!message)
        return;
    struct comm *comm = request_comm(message);

    request_destroy(message);
    comm_drop(comm);
}

struct awaited {
    struct handle *handle;
    const size_t *pending;
};

static bool is_over(void *awaited)
{
    return !*((struct awaited *)awaited)->pending;
}

static void watch(void *awaited)
{
    handle_watch(((struct awaited *)awaited)->handle);
}

/* Only a handle with something pending is reported. */
void binding_wait_for(struct binding *binding, const struct completion *completion)
{
    peers_flush();
    binding->handle->completion.pending++;
    progress_wait(&(struct awaited){binding->handle, &completion->pending}, is_over, watch,
                  TURNS_PER_HANDLE_WATCH);
    binding->handle->completion.pending--;
}

/* ---- The handshake ---- */

static void move_to_comm(struct request *request, uint64_t id)
{
    struct comm *left = request_comm(request), *comm = comm_find(id);

    if (comm)
        comm->users++; /* the partner is on this rank */
    else if (!comm_create(id, !request->is_send, 2, NULL))
        out_of_memory();
    if (!(request->queue = match_queue_of(request->peer, id + request->queue->id % MATCH_KINDS)))
        out_of_memory();
    channel_close(request);
    comm_drop(left);
}

static void begin(struct binding *binding, struct bound_part *part)
{
    static uint32_t next_serial = COMM_SERIALS_FOR_SPLITS;
    struct request *request = part->request;
    const struct gpu_request *gpu = gpu_request_of(request);

    if (request->is_send && next_serial == COMM_SERIAL_LIMIT)
        fatal(QMP_NOTSUPPORTED, "a rank cannot bind more than 2^30 sends");
    if (request->is_send)
        part->terms.comm_id = comm_id(job.rank, next_serial++);
    if (gpu && gpu->path == GPU_PATH_IPC) {
        part->export = gpu->export;
        part->export->users++;
        part->terms.key = part->export->key;
    }
    part->offer = start_message(request, request->queue->id, request->is_send, &part->terms,
                                sizeof part->terms, &binding->completion);
    if (!request->is_send)
        return;
    move_to_comm(request, part->terms.comm_id);
    part->answer = bound_message_start(request, false, NULL, 0, &binding->completion);
}

static void accept_offer(struct binding *binding, struct bound_part *part)
{
    struct request *recv = part->request;
    uint64_t id = part->terms.comm_id;

    if (id != comm_id(recv->peer->rank, comm_serial(id)) ||
        comm_serial(id) < COMM_SERIALS_FOR_SPLITS)
        protocol_error(recv->peer, "a malformed offer to bind");
    move_to_comm(recv, id);
    if (recv->upper && part->terms.key.serial)
        import_release(
            import_acquire(recv->peer, gpu_request_of(recv)->buffer.device->gpu, &part->terms.key));
    part->answer = bound_message_start(recv, true, NULL, 0, &binding->completion);
}

static void end_handshake(struct binding *binding)
{
    struct handle *handle = binding->handle;

    for (struct bound_part *part = binding->parts; part < binding->parts + binding->part_count;
         part++) {
        bound_message_destroy(part->offer);
        bound_message_destroy(part->answer);
        if (part->export)
            export_release(part->export);
        part->offer = part->answer = NULL;
        part->export = NULL;
    }
    handle->awaits_partners = false;
    handle_update(handle);
}

/* Returns whether it has got on. */
static bool advance_handshake(struct binding *binding)
{
    const struct request *mismatch = binding->completion.truncated;
    bool moved = false;

    if (mismatch)
        fatal(QMP_BAD_MESSAGE,
              "rank %d has called QMP_bind for a receive, but rank %d on %s has started the "
              "matching send without binding it",
              job.rank, mismatch->peer->rank, mismatch->peer->host);
    for (struct bound_part *part = binding->parts; part < binding->parts + binding->part_count;
         part++) {
        if (!part->answer && part->offer->state == REQUEST_IDLE) {
            accept_offer(binding, part);
            moved = true;
        }
    }
    if (binding->completion.pending)
        return moved;
    end_handshake(binding);
    if (binding->has_held_start) {
        binding->handle->completion.pending--;
        gpu_late_starts--;
        handle_launch_queued(binding->handle);
    }
    return true;
}

static int hold_start(struct handle *handle)
{
    progress();
    if (!handle->awaits_partners)
        return handle->start(handle);
    handle->binding->has_held_start = true;
    handle->completion.pending++;
    gpu_late_starts++;
    return QMP_SUCCESS;
}

bool binding_create(struct handle *handle, struct errmsg *err)
{
    size_t count = 0;

    for (const struct request *each = handle->first; each; each = each->next)
        count++;
    struct binding *binding = heap_allocate(1, sizeof *binding + count * sizeof *binding->parts);

    errmsg_set(err, "out of memory");
    if (!binding || !accel_prepare_for_replay(handle, err)) {
        free(binding);
        return false;
    }
    accel_prepare(handle);
    binding->handle = handle;
    list_append(&all, &binding->in_all);
    hook_enqueue(&changing, &binding->in_changing);
    for (struct request *each = handle->first; each; each = each->next) {
        binding->parts[binding->part_count].request = each;
        peer_promote(each->peer);
        begin(binding, &binding->parts[binding->part_count++]);
    }
    handle->binding = binding;
    handle->is_bound = handle->awaits_partners = true;
    handle->start = hold_start;
    handle->short_recv = NULL;
    peers_flush();
    advance_handshake(binding);
    peers_flush();
    return true;
}

void binding_await(struct binding *binding)
{
    while (binding->handle->awaits_partners) {
        binding_wait_for(binding, &binding->completion);
        progress();
    }
}

/* ---- The end ---- */

void binding_free(struct binding *binding)
{
    binding->is_freed = true;
    binding->handle->state = HANDLE_INTERNAL;
    list_remove(&binding->in_changing);
    hook_enqueue(&changing, &binding->in_changing);
    advance_all(&changing);
    peers_flush();
}

void binding_drop(struct binding *binding)
{
    assert(binding->users);
    binding->users--;
    hook_wake(&changing);
}

static void destroy(struct binding *binding)
{
    handle_destroy(binding->handle);
    list_remove(&binding->in_all);
    list_remove(&binding->in_changing);
    free(binding);
}

static bool advance_all(struct hook *hook)
{
    bool moved = false;

    list_for_each_safe(node, &hook->queue) {
        struct binding *binding = container_of(node, struct binding, in_changing);
        const struct handle *handle = binding->handle;

        moved |= handle->awaits_partners && advance_handshake(binding);
        if (handle->awaits_partners)
            continue;
        if (!binding->is_freed)
            list_remove(node);
        else if (!binding->users && !handle->completion.pending)
            destroy(binding);
    }
    return moved;
}

void bindings_close(void)
{
    list_for_each_safe(node, &all) {
        struct binding *binding = container_of(node, struct binding, in_all);

        end_handshake(binding);
        destroy(binding);
    }
}
