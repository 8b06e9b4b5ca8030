#include "accel/accel.h"
#include "accel/gpu_request.h"

#include <qmp.h>

struct handle *accel_declare(const struct request_params *params, const struct layout *layout,
                             const struct gpu_memory *memory, struct errmsg *err)
{
    struct gpu_request *gpu = gpu_request_create(params, layout, memory, err);
    struct layout none = layout_contiguous(NULL, 0);

    if (!gpu)
        return NULL;
    struct handle *handle = handle_create(params, &none);

    if (!handle) {
        gpu_request_destroy(gpu);
        errmsg_set(err, "out of memory");
        return NULL;
    }
    gpu_request_attach(gpu, handle->first);
    handle_update(handle);
    return handle;
}

const struct layout *accel_declared_layout(const struct request *request)
{
    return request->upper ? &gpu_request_of(request)->buffer.layout : &request->layout;
}

bool accel_uses_device(const struct handle *handle, const struct device *device)
{
    for (const struct request *each = handle->first; each; each = each->next)
        if (each->upper && gpu_request_of(each)->buffer.device == device)
            return true;
    for (const struct declared_sum *sum = handle->sums; sum; sum = sum->next)
        if (accel_device_of_sum(sum) == device)
            return true;
    return false;
}

static enum location locate_at(const struct request *request, void *base, struct layout *layout,
                               struct gpu_memory *memory, struct errmsg *err)
{
    *layout = *accel_declared_layout(request);
    layout->base = base;
    return device_locate(layout, memory, err);
}

bool accel_prepare_for_replay(struct handle *handle, struct errmsg *err)
{
    for (struct request *each = handle->first; each; each = each->next)
        if (each->upper && !gpu_request_go_by_address(gpu_request_of(each), err))
            return false;
    return true;
}

bool accel_move(struct handle *handle, void *const bases[], struct errmsg *err)
{
    void *const *base = bases;
    struct gpu_memory memory;
    struct layout layout;

    for (const struct request *each = handle->first; each; each = each->next)
        if (locate_at(each, *base++, &layout, &memory, err) == LOCATION_UNUSABLE)
            return false;
    for (struct request *each = handle->first; each; each = each->next) {
        if (locate_at(each, *bases++, &layout, &memory, err) != LOCATION_GPU) {
            request_move(each, &layout);
            continue;
        }
        struct gpu_request *gpu = gpu_request_create(
            &(struct request_params){each->peer, .is_send = each->is_send}, &layout, &memory, err);

        if (!gpu)
            fatal(QMP_NOMEM_ERR, "a handle cannot be moved: %s", err->text);
        gpu_request_attach(gpu, each);
    }
    if (handle->is_bound && !accel_prepare_for_replay(handle, err))
        fatal(QMP_NOMEM_ERR, "a handle cannot be moved: %s", err->text);
    handle_update(handle);
    return true;
}

/* Without the lock. Neighbours in one allocation, as a halo's faces often are, take one call. */
static bool has_same_memory(const struct handle *handle)
{
    uint64_t checked = 0;

    for (const struct request *each = handle->first; each; each = each->next) {
        const struct gpu_request *gpu = gpu_request_of(each);

        if (!gpu || !gpu->packed || gpu->packing || gpu->memory_id == checked)
            continue;
        if (gpus->id_of(gpu->packed) != gpu->memory_id)
            return false;
        checked = gpu->memory_id;
    }
    return true;
}

bool accel_is_prepared(const struct handle *handle)
{
    for (const struct request *each = handle->first; each; each = each->next)
        if (each->upper && gpu_request_of(each)->path == GPU_PATH_UNCHOSEN)
            return false;
    return true;
}

/* One that has moved since the last call may have become direct. */
static void follow_gpu_rails(struct handle *handle)
{
    for (struct request *each = handle->first; each; each = each->next) {
        if (each->upper)
            gpu_direct_prepare_move(gpu_request_of(each));
        if (each->flags & ~handle->flags & REQUEST_RDMA)
            handle_update(handle);
    }
}

/* The program may have freed a buffer, and got another at the same address. */
void accel_prepare_slowly(struct handle *handle)
{
    struct errmsg err;
    bool is_same;

    WITHOUT_LOCK(is_same = has_same_memory(handle));
    if (likely(is_same))
        follow_gpu_rails(handle);
    if (likely(is_same && accel_is_prepared(handle)))
        return;
    if (handle->completion.pending)
        fatal(QMP_BAD_MEMORY, "a buffer on a GPU has been freed while its message was active");
    allocations_check();
    devices_begin_sync();
    for (struct request *each = handle->first; each; each = each->next)
        if (each->upper && (!is_same || gpu_request_of(each)->path == GPU_PATH_UNCHOSEN) &&
            !gpu_request_choose_path(gpu_request_of(each), is_same, &err))
            fatal(QMP_BAD_MEMORY, "%s", err.text);
    devices_end_sync();
    handle_update(handle);
}
