/* A declared sum of values on a GPU is made on the host, between two copies, with the same bits. */
#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "base/heap.h"

struct gpu_sum {
    struct sum_wrapper wrapper;
    struct staging staging;
    enum { SUM_IDLE, SUM_LEAVING_GPU, SUM_ON_HOST, SUM_RETURNING } state;
    uint32_t event;
};

size_t gpu_sums_running;

static struct gpu_sum *sum_of(struct schedule *schedule)
{
    return (struct gpu_sum *)container_of(schedule, struct declared_sum, schedule)->wrapper;
}

static bool copy_to_host(struct schedule *schedule)
{
    struct gpu_sum *sum = sum_of(schedule);

    if (sum->state == SUM_IDLE) {
        staging_reset(&sum->staging);
        staging_copy_out(&sum->staging);
        sum->state = SUM_LEAVING_GPU;
        gpu_late_starts++;
        gpu_sums_running++;
    }
    assert(sum->state == SUM_LEAVING_GPU);
    if (staging_bytes_out(&sum->staging) < sum->staging.layout.bytes)
        return false;
    gpu_late_starts--;
    sum->state = SUM_ON_HOST;
    return true;
}

static bool copy_to_gpu(struct schedule *schedule)
{
    struct gpu_sum *sum = sum_of(schedule);

    if (sum->state == SUM_ON_HOST) {
        staging_reset(&sum->staging);
        staging_copy_in(&sum->staging, sum->staging.layout.bytes);
        sum->event = gpus->record_event(sum->staging.gpu, QUEUE_IN);
        sum->state = SUM_RETURNING;
    }
    assert(sum->state == SUM_RETURNING);
    if (!gpus->query_event(sum->staging.gpu, QUEUE_IN, sum->event))
        return false;
    gpu_sums_running--;
    sum->state = SUM_IDLE;
    return true;
}

static void release(struct sum_wrapper *wrapper)
{
    staging_destroy(&((struct gpu_sum *)wrapper)->staging);
    free(wrapper);
}

struct handle *accel_declare_sum(struct comm *comm, const struct layout *layout,
                                 const struct gpu_memory *memory, struct errmsg *err)
{
    struct gpu_sum *sum = heap_allocate(1, sizeof *sum);

    errmsg_set(err, "out of memory");
    if (!sum || !staging_create(&sum->staging, layout, memory, err)) {
        free(sum);
        return NULL;
    }
    sum->wrapper = (struct sum_wrapper){copy_to_host, copy_to_gpu, release};
    return handle_create_for_sum(declared_sum_create(
        comm, (struct span){sum->staging.host->data, layout->bytes}, &sum->wrapper));
}
