#include "accel/progress.h"

#include "accel/gpu_request.h"
#include "accel/stream.h"
#include "base/clock.h"

#define FINALIZE_PATIENCE (10 * SECOND)

struct device_work device_work;

bool device_work_has_any(void)
{
    return !list_is_empty(&active_residents) || !list_is_empty(&stream_runs) || sharing_has_work;
}

bool device_work_advance(void)
{
    bool moved = residents_advance();

    moved |= stream_runs_advance();
    if (sharing_has_work)
        sharing_advance();
    peers_flush();
    return moved;
}

bool device_work_needs_polling(void)
{
    return device_work.has_begun && (!list_is_empty(&stream_runs) || device_work.sums ||
                                     sharing_has_work || residents_wait_for_a_gpu());
}

void device_work_tick(uint64_t now)
{
    if (device_work_needs_polling())
        gpus->tick(now);
}

void device_work_after_freeing(void)
{
    sharing_advance();
    peers_flush();
}

void device_work_launch_all(void)
{
    for (uint64_t deadline = clock_now() + FINALIZE_PATIENCE; device_work.late_starts;) {
        progress_turn();
        if (clock_now() < deadline)
            continue;
        deadline = UINT64_MAX;
        log_warning(
            "finalize is waiting for %zu starts that are queued on a stream. Unless kernels are "
            "still running, they are behind a message that has no partner. Still waiting",
            device_work.late_starts);
    }
}

void device_work_finish_all(void)
{
    if (!device_work.has_begun)
        return;
    do {
        progress();
        residents_stop_waiting_for_one_another();
        device_work_advance();
    } while (residents_wait_for_a_gpu());
    stream_runs_abandon();
}
