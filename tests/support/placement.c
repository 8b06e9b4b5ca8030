#include "placement.h"

#include "check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static int in_uneven_blocks(int of_rank, uint64_t seed, size_t most)
{
    int host = -1;

    for (; of_rank >= 0; host++)
        of_rank -= 1 + (int)random_below(&seed, most);
    return host;
}

static int drawn(int of_rank, uint64_t seed)
{
    int block = 1 + (int)random_below(&seed, 5), hosts = 2 + (int)random_below(&seed, 4);

    switch (random_below(&seed, 4)) {
    case 0:
        return of_rank / block;
    case 1:
        return of_rank / block % hosts;
    case 2:
        return in_uneven_blocks(of_rank, seed, 2 * (size_t)block);
    default:
        seed += (uint64_t)of_rank * UINT64_C(0xd6e8feb86659fd93);
        return (int)random_below(&seed, (size_t)hosts);
    }
}

int placement_host(const char *placement, int of_rank)
{
    const char *colon = strchr(placement, ':');

    CHECK(colon);
    uint64_t number = strtoull(colon + 1, NULL, 10);

    if (strstr(placement, "drawn:"))
        return drawn(of_rank, number);
    CHECK(number > 0);
    if (strstr(placement, "blocks:"))
        return of_rank / (int)number;
    if (strstr(placement, "cyclic:"))
        return of_rank % (int)number;
    CHECK(strstr(placement, "uneven:"));
    return in_uneven_blocks(of_rank, number, number);
}

int test_host_of(int of_rank)
{
    const char *placement = getenv("TEST_HOSTS");

    return placement ? placement_host(placement, of_rank) : 0;
}

/* In the place of the C library's. */
__attribute__((visibility("default"))) int gethostname(char *name, size_t len)
{
    const char *own = getenv("PMI_RANK");
    struct utsname system;

    if (own && getenv("TEST_HOSTS"))
        snprintf(name, len, "host%d", test_host_of((int)strtol(own, NULL, 10)));
    else if (uname(&system) == 0)
        snprintf(name, len, "%s", system.nodename);
    return 0;
}
