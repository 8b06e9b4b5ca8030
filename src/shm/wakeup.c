#include "shm/wakeup.h"

#include "sys/descriptor.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Both ends in one descriptor, so that ringing for a rank that has died raises no SIGPIPE. */
static int bell_open(int pid, int descriptor)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
    return descriptor_open(path, O_RDWR | O_NONBLOCK, 0);
}

int bell_create(void)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    int bell = bell_open(getpid(), ends[0]);

    close(ends[0]);
    close(ends[1]);
    return bell;
}

void bell_close(int bell)
{
    if (bell >= 0)
        close(bell);
}

/* A pipe that is full is ringing already. */
void bell_ring(struct remote_bell *bell, struct ring *ring)
{
    if (bell->opened < 0 && (bell->opened = bell_open(bell->pid, bell->descriptor)) < 0) {
        bell->descriptor = -1;
        atomic_store_explicit(&ring->is_writer_mute, 1, memory_order_relaxed);
        return;
    }
    UNUSED ssize_t written = write(bell->opened, "", 1);
}

void bell_silence(int bell)
{
    char rings[256];

    while (read(bell, rings, sizeof rings) == sizeof rings)
        continue;
}
