#include "device/device.h"

#include "progress/progress.h"

struct devices devices;
const struct gpu_driver *gpus;

static bool is_not_synchronizing(UNUSED void *nothing)
{
    return !devices.is_synchronizing;
}

void devices_await_sync(void)
{
    progress_wait(NULL, is_not_synchronizing, NULL, 1);
}

void devices_begin_sync(void)
{
    devices_await_sync();
    devices.is_synchronizing = true;
}

void devices_end_sync(void)
{
    assert(devices.is_synchronizing);
    devices.is_synchronizing = false;
}
