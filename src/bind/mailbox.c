#include "bind/mailbox.h"

#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "base/heap.h"
#include "mem/allocator.h"

#include <sys/mman.h>
#include <unistd.h>

/* Each side writes lines of its own. The slots of a shared mailbox follow. */
struct words {
    _Alignas(CACHE_LINE) uint32_t filled[2];
    _Alignas(CACHE_LINE) uint32_t emptied[2];
};

/* In host memory. A kernel has its counts on its GPU, and a shared mailbox has its own words. */
struct local_words {
    struct words flags;
    _Alignas(CACHE_LINE) uint64_t counts[2];
    uint32_t status[QMP_DEVICE_STATUS_WORDS_];
};

/* What a GPU reads in one go. Slots in host memory start on a cache line. */
enum { SLOT_ALIGNMENT = sizeof(struct words) };

/* What each side tells the other first. A send then says whether it has reached the mailbox. */
struct terms {
    uint64_t bytes;
    bool is_on_gpu, is_direct, is_on_gpu_rail, is_shared;
    int32_t shared_id;
    struct ipc_key key;
    uint64_t offset;
};

struct negotiation {
    struct terms ours, theirs;
    bool is_shared;
    struct request *messages[3];
};

static void *or_fail(void *result, const struct errmsg *err)
{
    if (!result)
        fatal(QMP_NOMEM_ERR, "QMP_get_device_parts has failed: %s",
              err ? err->text : "out of memory");
    return result;
}

/* ---- Memory ---- */

static struct block *allocate_on_host(const struct mailbox *mailbox, size_t bytes)
{
    struct errmsg err;

    if (!mailbox->device)
        return or_fail(scratch_allocate(bytes), NULL);
    devices_begin_sync();
    struct block *block = or_fail(device_allocate_pinned(mailbox->device, bytes, &err), &err);

    devices_end_sync();
    return block;
}

static void free_on_host(const struct mailbox *mailbox, struct block *block)
{
    if (block)
        (mailbox->device ? device_free : scratch_free)(block);
}

/* It starts with `zeros` bytes of zeros. */
static struct block *allocate_on_gpu(struct device *device, size_t bytes, size_t zeros)
{
    static const struct words none;
    struct errmsg err;

    assert(zeros <= sizeof none);
    devices_begin_sync();
    struct block *block = or_fail(
        gpu_copier_open(device, &err) ? device_allocate(device, bytes, SLOT_ALIGNMENT, &err) : NULL,
        &err);

    if (zeros)
        WITHOUT_LOCK(gpus->upload(device->gpu, block->data, &none, zeros));
    devices_end_sync();
    return block;
}

static void init(struct mailbox *mailbox, struct request *request)
{
    size_t bytes = request->layout.bytes;

    mailbox->request = request;
    mailbox->device = request->upper ? gpu_request_of(request)->buffer.device : NULL;
    mailbox->words = allocate_on_host(mailbox, sizeof(struct local_words));
    struct local_words *words = memset(mailbox->words->data, 0, sizeof *words);

    mailbox->view = (QMP_device_part_t){.bytes = bytes,
                                        .slot_bytes = align_up(bytes, SLOT_ALIGNMENT),
                                        .filled = words->flags.filled,
                                        words->flags.emptied,
                                        words->counts,
                                        words->status};
    if (mailbox->device) {
        mailbox->counts =
            allocate_on_gpu(mailbox->device, sizeof words->counts, sizeof words->counts);
        mailbox->view.counts = (void *)mailbox->counts->data;
    }
}

/* ---- A shared mailbox ---- */

static size_t shared_bytes(const struct mailbox *mailbox)
{
    return align_up(sizeof(struct words) + 2 * mailbox->view.slot_bytes, (size_t)getpagesize());
}

static bool offer_on_gpu(struct mailbox *mailbox, struct terms *terms)
{
    struct peer *peer = mailbox->request->peer;
    struct gpu_memory memory;
    struct errmsg err;

    if (!job.settings.gpu_ipc && peer->rank != job.rank)
        return false;
    mailbox->on_gpu = allocate_on_gpu(mailbox->device, shared_bytes(mailbox), sizeof(struct words));
    struct layout layout = layout_contiguous(mailbox->on_gpu->data, shared_bytes(mailbox));

    devices_begin_sync();
    if (device_locate(&layout, &memory, &err) == LOCATION_GPU)
        mailbox->export = export_acquire(peer, &memory, &err);
    devices_end_sync();
    if (!mailbox->export)
        return false;
    terms->key = mailbox->export->key;
    terms->offset = (uintptr_t)layout.base - terms->key.start;
    return true;
}

static bool offer(struct mailbox *mailbox, struct terms *terms)
{
    if (mailbox->device)
        return offer_on_gpu(mailbox, terms);
    mailbox->attached_bytes = shared_bytes(mailbox);
    mailbox->attached = shared_pages_create(mailbox->attached_bytes, &terms->shared_id);
    return mailbox->attached != NULL;
}

static char *reach_on_gpu(struct mailbox *mailbox, const struct terms *terms)
{
    struct peer *peer = mailbox->request->peer;
    struct gpu *gpu = mailbox->device->gpu;
    char *start;

    if (!ipc_key_covers(&terms->key, terms->offset, shared_bytes(mailbox)))
        protocol_error(peer, "the description of a buffer that lies outside its region");
    if (peer->rank == job.rank) {
        start = ipc_key_address_on(&terms->key, gpu);
    } else {
        mailbox->import = import_acquire(peer, gpu, &terms->key);
        devices_begin_sync();
        imports_update();
        devices_end_sync();
        start = mailbox->import->start;
    }
    return start ? start + terms->offset : NULL;
}

static char *reach(struct mailbox *mailbox, const struct terms *terms)
{
    if (mailbox->device)
        return reach_on_gpu(mailbox, terms);
    mailbox->attached_bytes = shared_bytes(mailbox);
    return mailbox->attached = shared_pages_attach(terms->shared_id, 0, mailbox->attached_bytes);
}

static void use_shared(struct mailbox *mailbox, char *start)
{
    mailbox->view.filled = (void *)(start + offsetof(struct words, filled));
    mailbox->view.emptied = (void *)(start + offsetof(struct words, emptied));
    mailbox->view.slots = start + sizeof(struct words);
}

/* ---- A mailbox of its own ---- */

static void declare_slots(struct mailbox *mailbox, char *slots)
{
    const struct request *request = mailbox->request;
    struct request_params params = {request->peer, request->queue->id, request->is_send,
                                    .axis = request->axis};

    mailbox->view.slots = slots;
    for (size_t i = 0; i < 2; i++) {
        struct layout layout =
            layout_contiguous(slots + i * mailbox->view.slot_bytes, mailbox->view.bytes);
        struct gpu_memory memory;
        struct errmsg err = {"out of memory"};
        struct handle *handle = device_locate(&layout, &memory, &err) == LOCATION_GPU
                                    ? accel_declare(&params, &layout, &memory, &err)
                                    : handle_create(&params, &layout);

        mailbox->proxied[i].handle = or_fail(handle, &err);
        handle->state = HANDLE_INTERNAL;
        handle->is_bound = true;
        accel_prepare(handle);
    }
}

/* Slots on different rails would be staged, so each takes its last path now. */
static bool goes_direct(const struct request *request, bool *is_on_gpu_rail)
{
    struct gpu_request *gpu = gpu_request_of(request);

    gpu_direct_settle(gpu);
    *is_on_gpu_rail = gpu->rail_use == RAIL_USED;
    return gpu->path == GPU_PATH_DIRECT;
}

static bool try_direct(struct mailbox *mailbox, struct terms *terms)
{
    bool is_second_on_gpu_rail;

    if (!mailbox->device || !goes_direct(mailbox->request, &terms->is_on_gpu_rail))
        return false;
    mailbox->on_gpu = allocate_on_gpu(mailbox->device, 2 * mailbox->view.slot_bytes, 0);
    declare_slots(mailbox, mailbox->on_gpu->data);
    return goes_direct(mailbox->proxied[0].handle->first, &terms->is_on_gpu_rail) &&
           goes_direct(mailbox->proxied[1].handle->first, &is_second_on_gpu_rail) &&
           is_second_on_gpu_rail == terms->is_on_gpu_rail;
}

/* All but its local words. */
static void give_up_slots(struct mailbox *mailbox)
{
    for (size_t i = 0; i < 2; i++) {
        if (mailbox->proxied[i].handle)
            handle_destroy(mailbox->proxied[i].handle);
        mailbox->proxied[i].handle = NULL;
    }
    if (mailbox->attached)
        munmap(mailbox->attached, mailbox->attached_bytes);
    if (mailbox->export)
        export_release(mailbox->export);
    if (mailbox->import)
        import_release(mailbox->import);
    device_free(mailbox->on_gpu);
    free_on_host(mailbox, mailbox->slots);
    mailbox->attached = NULL;
    mailbox->export = NULL;
    mailbox->import = NULL;
    mailbox->on_gpu = mailbox->slots = NULL;
}

/* ---- The negotiation. Each step is made for all parts before any waits for its partner. ---- */

static void propose(struct mailbox *mailbox, struct negotiation *negotiation,
                    struct completion *completion)
{
    const struct request *request = mailbox->request;
    struct terms *ours = &negotiation->ours;

    ours->bytes = mailbox->view.bytes;
    ours->is_on_gpu = mailbox->device != NULL;
    if (request->peer->maps)
        ours->is_shared = !request->is_send && offer(mailbox, ours);
    else
        ours->is_direct = try_direct(mailbox, ours);
    negotiation->messages[0] = bound_message_start(request, true, ours, sizeof *ours, completion);
    negotiation->messages[1] =
        bound_message_start(request, false, &negotiation->theirs, sizeof *ours, completion);
    peers_flush();
}

static void answer(struct mailbox *mailbox, struct negotiation *negotiation,
                   struct completion *completion)
{
    const struct request *request = mailbox->request;
    const struct terms *theirs = &negotiation->theirs;
    char *start;

    if (theirs->bytes != mailbox->view.bytes)
        fatal(QMP_MEMSIZE_ERR,
              "QMP_get_device_parts needs equal lengths, but a message has %zu bytes on rank %d "
              "and %zu on rank %d",
              mailbox->view.bytes, job.rank, (size_t)theirs->bytes, request->peer->rank);
    if (theirs->is_shared && theirs->is_on_gpu == negotiation->ours.is_on_gpu &&
        (start = reach(mailbox, theirs))) {
        use_shared(mailbox, start);
        negotiation->is_shared = true;
    }
    negotiation->messages[2] = bound_message_start(
        request, request->is_send, &negotiation->is_shared, sizeof(bool), completion);
    peers_flush();
}

static void conclude(struct mailbox *mailbox, struct negotiation *negotiation,
                     UNUSED struct completion *completion)
{
    bool is_direct = negotiation->ours.is_direct && negotiation->theirs.is_direct &&
                     negotiation->ours.is_on_gpu_rail == negotiation->theirs.is_on_gpu_rail;
    const struct request *request = mailbox->request;

    for (size_t i = 0; i < COUNT_OF(negotiation->messages); i++)
        bound_message_destroy(negotiation->messages[i]);
    if (negotiation->is_shared && negotiation->ours.is_shared) {
        use_shared(mailbox, mailbox->device ? mailbox->on_gpu->data : mailbox->attached);
    } else if (!negotiation->is_shared && !is_direct) {
        give_up_slots(mailbox);
        mailbox->slots = allocate_on_host(mailbox, 2 * mailbox->view.slot_bytes);
        declare_slots(mailbox, mailbox->slots->data);
    }
    log_detail(2, "a part %s rank %d is %s", request->is_send ? "to" : "from", request->peer->rank,
               negotiation->is_shared ? "written in place"
               : is_direct            ? "proxied, by GPUDirect RDMA"
                                      : "proxied, from host memory");
}

struct mailboxes *mailboxes_create(struct binding *binding)
{
    static void (*const steps[])(struct mailbox *, struct negotiation *,
                                 struct completion *) = {propose, answer, conclude};
    size_t count = binding->part_count;
    struct mailboxes *mailboxes =
        or_fail(heap_allocate(1, sizeof *mailboxes + count * sizeof *mailboxes->all), NULL);
    struct negotiation *negotiations =
        or_fail(heap_allocate(count + 1, sizeof *negotiations), NULL);

    mailboxes->binding = binding;
    binding_await(binding);
    accel_prepare(binding->handle);
    for (size_t i = 0; i < count; i++)
        init(&mailboxes->all[i], binding->parts[i].request);
    for (size_t step = 0; step < COUNT_OF(steps); step++) {
        for (size_t i = 0; i < count; i++)
            steps[step](&mailboxes->all[i], &negotiations[i], &mailboxes->completion);
        binding_wait_for(binding, &mailboxes->completion);
    }
    free(negotiations);
    for (size_t i = 0; i < count; i++) {
        mailboxes->needs_proxy |= mailboxes->all[i].proxied[0].handle != NULL;
        mailboxes->is_on_gpu |= mailboxes->all[i].device != NULL;
    }
    return binding->mailboxes = mailboxes;
}

void mailboxes_destroy(struct mailboxes *mailboxes)
{
    for (size_t i = 0; i < mailboxes->binding->part_count; i++) {
        struct mailbox *mailbox = &mailboxes->all[i];

        give_up_slots(mailbox);
        bound_message_destroy(mailbox->farewell);
        device_free(mailbox->counts);
        free_on_host(mailbox, mailbox->words);
    }
    mailboxes->binding->mailboxes = NULL;
    free(mailboxes);
}
