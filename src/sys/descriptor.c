#include "sys/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

unsigned standard_streams_hold(void)
{
    unsigned held = 0;

    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        int placeholder = fcntl(stream, F_GETFD) < 0 ? open("/", O_PATH | O_CLOEXEC) : -1;

        if (placeholder > STDERR_FILENO)
            close(placeholder);
        else if (placeholder >= 0)
            held |= 1U << placeholder;
    }
    return held;
}

/* Another thread may have put a stream in a placeholder's place since. */
void standard_streams_release(unsigned held)
{
    int error = errno;

    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (held >> stream & 1 && fcntl(stream, F_GETFL) == O_PATH)
            close(stream);
    errno = error;
}

int descriptor_open(const char *path, int flags, mode_t mode)
{
    unsigned held = standard_streams_hold();
    int descriptor = open(path, flags | O_CLOEXEC, mode);

    standard_streams_release(held);
    return descriptor;
}
