#include "accel/accel.h"
#include "accel/gpu_request.h"

#include <qmp.h>

/* In order of preference. */
static const struct proto *const gpu_protos[] = {&gpu_ipc_proto, &gpu_direct_proto,
                                                 &gpu_pipeline_proto, &gpu_staged_proto};

struct handle *accel_declare(const struct request_params *params, const struct layout *layout,
                             const struct gpu_memory *memory, struct errmsg *err)
{
    struct gpu_request *gpu = gpu_request_create(layout, memory, err);

    if (!gpu)
        return NULL;
    struct layout on_host = staging_layout(&gpu->staging);
    struct handle *handle = handle_create(params, &on_host);

    if (!handle) {
        gpu_request_destroy(gpu);
        errmsg_set(err, "out of memory");
        return NULL;
    }
    gpu_request_attach(gpu, handle->first, gpu_protos);
    handle_update(handle);
    return handle;
}

const struct layout *accel_declared_layout(const struct request *request)
{
    return request->upper ? &gpu_request_of(request)->staging.layout : &request->layout;
}

static enum location locate_at(const struct request *request, void *base, struct layout *layout,
                               struct gpu_memory *memory, struct errmsg *err)
{
    *layout = *accel_declared_layout(request);
    layout->base = base;
    return device_locate(layout, memory, err);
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
        struct gpu_request *gpu = NULL;

        if (locate_at(each, *bases++, &layout, &memory, err) == LOCATION_GPU) {
            if (!(gpu = gpu_request_create(&layout, &memory, err)))
                fatal(QMP_NOMEM_ERR, "a handle cannot be moved: %s", err->text);
            layout = staging_layout(&gpu->staging);
        }
        request_move(each, &layout);
        if (gpu)
            gpu_request_attach(gpu, each, gpu_protos);
    }
    handle_update(handle);
    return true;
}
