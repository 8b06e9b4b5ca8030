#include "shm/wakeup.h"

#include "sys/descriptor.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Opens both ends as one descriptor, so that waking a rank that has died raises no SIGPIPE. */
static int wakeup_open(int pid, int descriptor)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
    return descriptor_open(path, O_RDWR | O_NONBLOCK, 0);
}

int wakeup_create(void)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    int wakeup = wakeup_open(getpid(), ends[0]);

    close(ends[0]);
    close(ends[1]);
    return wakeup;
}

void wakeup_close(int wakeup)
{
    if (wakeup >= 0)
        close(wakeup);
}

/* A write to a full pipe may fail, since that pipe wakes its reader already. */
void wakeup_send(struct remote_wakeup *wakeup, struct ring *ring)
{
    if (wakeup->opened < 0 && (wakeup->opened = wakeup_open(wakeup->pid, wakeup->descriptor)) < 0) {
        wakeup->descriptor = -1;
        atomic_store_explicit(&ring->writer_cannot_wake, 1, memory_order_relaxed);
        return;
    }
    UNUSED ssize_t written = write(wakeup->opened, "", 1);
}

void wakeup_drain(int wakeup)
{
    char bytes[256];

    while (read(wakeup, bytes, sizeof bytes) == sizeof bytes)
        continue;
}
