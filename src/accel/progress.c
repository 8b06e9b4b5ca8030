#include "progress/progress.h"
#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "accel/stream.h"
#include "base/clock.h"

#define CHECK_INTERVAL (100 * MILLISECOND)
#define WAIT_BEFORE_WARNING (10 * SECOND)

static bool is_check_due;

bool accel_is_waiting(void)
{
    return stream_has_ops() || gpu_copies_are_running();
}

bool accel_needs_polling(void)
{
    return accel_is_waiting() || devices.unseen_waits || devices.proxies;
}

/* It needs no lock: records are only ever added, at the front. */
static void check_devices(const struct device *first)
{
    for (const struct device *device = first; device; device = device->next)
        gpus->check(device->gpu);
}

void accel_tick(uint64_t now)
{
    static uint64_t next_check;

    if (!devices.all || now < next_check)
        return;
    next_check = now + CHECK_INTERVAL;
    is_check_due = true;
    if (accel_is_waiting() && devices_take_work() && !devices.is_synchronizing)
        check_devices(devices.all);
}

static void check(void)
{
    const struct device *first = devices.all;

    is_check_due = false;
    if (accel_is_waiting() && !devices_take_work())
        WITHOUT_LOCK(check_devices(first));
    allocations_check();
}

static bool has_chores(void)
{
    return devices_have_garbage() || imports_need_update();
}

/* A segment that leaves its pool may have to wait for peers to unmap it, and then comes back. */
static void do_chores(void)
{
    devices_begin_sync();
    imports_update();
    for (struct segment *segment; (segment = devices_take_garbage());) {
        allocations_forget(segment->range.start);
        device_release(segment);
    }
    devices_end_sync();
    if (peers.by_rank)
        ipc_cache_flush();
}

void accel_synchronize(void)
{
    if (has_chores() && !devices_queued_calls())
        do_chores();
}

void accel_on_return(void)
{
    if (has_chores() && devices_may_synchronize() && !devices.is_synchronizing)
        do_chores();
    gpu_copies_issue();
    if (!stream_is_calling || !devices.stream_waits)
        gpu_copies_kick();
}

void accel_in_wait(void)
{
    accel_on_return();
    if (is_check_due)
        check();
}

static bool have_all_started(UNUSED void *deadline)
{
    return !gpu_late_starts;
}

static void warn_when_due(void *deadline)
{
    if (clock_now() < *(uint64_t *)deadline)
        return;
    *(uint64_t *)deadline = UINT64_MAX;
    log_warning("finalize is waiting for %zu starts that have not begun. Unless kernels are "
                "still running, they are on a stream behind a message that has no partner, or wait "
                "for a partner's QMP_bind. Still waiting",
                gpu_late_starts);
}

/* Nothing else can tell whether replays or kernels are still queued. */
void accel_start_all(void)
{
    for (const struct device *each = devices.all; each && devices.unseen_waits; each = each->next)
        WITHOUT_LOCK(gpus->synchronize(each->gpu));
    progress_wait(&(uint64_t){clock_now() + WAIT_BEFORE_WARNING}, have_all_started, warn_when_due,
                  1);
}

static bool have_all_finished(UNUSED void *nothing)
{
    return !gpu_copies_are_running();
}

void accel_finish_all(void)
{
    progress_wait(NULL, have_all_finished, NULL, 1);
    stream_ops_abandon();
}
