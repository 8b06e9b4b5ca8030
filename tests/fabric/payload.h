/* Checks keys, and moves bytes between the memories of any two ranks. All with the lock held. */
#pragma once

#include "fabric.h"

#include <sys/uio.h>

struct place {
    int port;
    size_t count;
    struct iovec pieces[PIECES_MAX];
};

/* Where `iova` lies in the port's process. It is a violation if the key gives no such access. */
uint64_t address_of(uint32_t value, int port, uint64_t iova, size_t bytes, unsigned access);

/* A request's own pieces without their first `skip` bytes, and the target of a READ or WRITE. */
struct place own_place(const struct request *request, int port, size_t skip, unsigned access);
struct place remote_place(const struct request *request, unsigned access);

void copy_between(const struct place *to, const struct place *from, size_t bytes);
void copy_payload(const struct place *to, struct request *send);
