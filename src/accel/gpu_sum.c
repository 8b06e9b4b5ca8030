/*
 * A declared sum of values on a GPU is made on the host, between two copies, with the same bits. It
 * needs all the values there at once, so it has pinned memory of its own.
 */
#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "base/counters.h"
#include "base/heap.h"

struct gpu_sum {
    struct sum_wrapper wrapper;
    struct gpu_buffer buffer;
    struct block *on_host;
    struct gpu_copy copy;
    enum { COPY_IDLE, COPY_RUNNING, COPY_DONE } state;
};

static void on_copied(struct gpu_copy *copy)
{
    container_of(copy, struct gpu_sum, copy)->state = COPY_DONE;
}

static struct gpu_sum *sum_of(struct schedule *schedule)
{
    return (struct gpu_sum *)container_of(schedule, struct declared_sum, schedule)->wrapper;
}

/* A step of the schedule, which is called until it returns true. */
static bool copy(struct gpu_sum *sum, bool is_to_gpu)
{
    size_t bytes = sum->buffer.layout.bytes;

    if (sum->state == COPY_IDLE) {
        sum->copy = (struct gpu_copy){
            &sum->buffer, 0, bytes, sum->on_host->data, is_to_gpu, is_to_gpu ? QUEUE_IN : QUEUE_OUT,
            on_copied};
        sum->state = COPY_RUNNING;
        gpu_copy_start(&sum->copy);
        gpu_late_starts += !is_to_gpu;
        counter_add(COUNTER_GPU_STAGED_BYTES, bytes);
        counter_add(COUNTER_GPU_STAGED_PIECES, 1);
    }
    if (sum->state != COPY_DONE)
        return false;
    gpu_late_starts -= !is_to_gpu;
    sum->state = COPY_IDLE;
    return true;
}

static bool copy_to_host(struct schedule *schedule)
{
    return copy(sum_of(schedule), false);
}

static bool copy_to_gpu(struct schedule *schedule)
{
    return copy(sum_of(schedule), true);
}

static void release(struct sum_wrapper *wrapper)
{
    struct gpu_sum *sum = (struct gpu_sum *)wrapper;

    gpu_buffer_release(&sum->buffer);
    device_free(sum->on_host);
    free(sum);
}

struct handle *accel_declare_sum(struct comm *comm, const struct layout *layout,
                                 const struct gpu_memory *memory, struct errmsg *err)
{
    struct gpu_sum *sum = heap_allocate(1, sizeof *sum);
    struct device *device = device_of(memory->gpu);

    errmsg_set(err, "out of memory");
    if (!sum || !gpu_buffer_init(&sum->buffer, layout, device, err)) {
        free(sum);
        return NULL;
    }
    sum->wrapper = (struct sum_wrapper){copy_to_host, copy_to_gpu, release};
    devices_begin_sync();
    if (gpu_copier_open(device, err))
        sum->on_host = device_allocate_pinned(device, layout->bytes, err);
    devices_end_sync();
    if (!sum->on_host) {
        release(&sum->wrapper);
        return NULL;
    }
    return handle_create_for_sum(
        declared_sum_create(comm, (struct span){sum->on_host->data, layout->bytes}, &sum->wrapper));
}

struct device *accel_device_of_sum(const struct declared_sum *sum)
{
    return sum->wrapper ? ((const struct gpu_sum *)sum->wrapper)->buffer.device : NULL;
}
