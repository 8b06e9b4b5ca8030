#include "rte/backend.h"

#include "sys/library.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A connection that a signal has interrupted goes on, and the next call waits for it. */
static int connect_to(const struct addrinfo *address)
{
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), result;

    if (descriptor < 0)
        return -1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    do
        result = connect(descriptor, address->ai_addr, address->ai_addrlen);
    while (result != 0 && errno == EINTR);
    if (result == 0)
        return descriptor;
    int error = errno;

    close(descriptor);
    errno = error;
    return -1;
}

int pmi_port_connect(const char *place, struct errmsg *err)
{
    const char *colon = strrchr(place, ':');
    struct addrinfo *addresses, hints = {AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    char host[NI_MAXHOST];
    int descriptor = -1;

    if (!colon || colon == place || !colon[1]) {
        errmsg_set(err, "PMI_PORT is \"%.200s\", which is not HOST:PORT", place);
        return -1;
    }
    snprintf(host, sizeof host, "%.*s", (int)(colon - place), place);
    /* To look up a name, the C library loads the modules that nsswitch.conf lists. */
    if (program_is_static())
        hints.ai_flags |= AI_NUMERICHOST;
    int error = getaddrinfo(host, colon + 1, &hints, &addresses);

    if (error == EAI_NONAME && (hints.ai_flags & AI_NUMERICHOST)) {
        errmsg_set(err,
                   "PMI_PORT is \"%.200s\", and a program that is linked statically cannot look up "
                   "a host's name; link it without -static, or let the launcher pass PMI_FD",
                   place);
        return -1;
    }
    if (error) {
        errmsg_set(err, "PMI_PORT is \"%.200s\", which cannot be resolved: %s", place,
                   gai_strerror(error));
        return -1;
    }
    for (const struct addrinfo *each = addresses; each && descriptor < 0; each = each->ai_next)
        if ((descriptor = connect_to(each)) < 0)
            errmsg_set(err, "PMI_PORT is \"%.200s\", which cannot be reached: %s", place,
                       strerror(errno));
    freeaddrinfo(addresses);
    return descriptor;
}
