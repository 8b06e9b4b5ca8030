#include "progress/progress.h"
#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "accel/stream.h"
#include "base/clock.h"

#define WAIT_BEFORE_WARNING (10 * SECOND)

bool accel_needs_polling(void)
{
    return stream_has_ops() || gpu_sums_running || ipc_cache_has_work() || !gpu_requests_are_idle();
}

void accel_tick(uint64_t now)
{
    if (accel_needs_polling())
        gpus->tick(now);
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
    log_warning(
        "finalize is waiting for %zu starts that are queued on a stream. Unless kernels are "
        "still running, they are behind a message that has no partner. Still waiting",
        gpu_late_starts);
}

void accel_start_all(void)
{
    progress_wait(&(uint64_t){clock_now() + WAIT_BEFORE_WARNING}, have_all_started, warn_when_due,
                  1);
}

static bool have_all_finished(UNUSED void *nothing)
{
    gpu_requests_end_batches();
    return gpu_requests_are_idle();
}

void accel_finish_all(void)
{
    progress_wait(NULL, have_all_finished, NULL, 1);
    stream_ops_abandon();
}
