#include "payload.h"

#include <stdlib.h>
#include <string.h>

uint64_t address_of(uint32_t value, int port, uint64_t iova, size_t bytes, unsigned access)
{
    const struct key *key = &fabric->keys[value % KEYS_MAX];

    if (bytes && (key->value != value || key->port != port || (key->access & access) != access ||
                  iova < key->iova || iova + bytes > key->iova + key->bytes))
        violation("key %#x of port %d gives no access %#x to %zu bytes at %#lx", value, port,
                  access, bytes, iova);
    return key->start + (iova - key->iova);
}

struct place own_place(const struct request *request, int port, size_t skip, unsigned access)
{
    struct place place = {port, 0, {{0}}};

    for (int i = 0; i < request->piece_count; i++) {
        const struct ibv_sge *piece = &request->pieces[i];
        size_t skipped = min_size(skip, piece->length);
        uint64_t start = address_of(piece->lkey, port, piece->addr, piece->length, access);

        place.pieces[place.count++] =
            (struct iovec){(char *)start + skipped, piece->length - skipped};
        skip -= skipped;
    }
    return place;
}

struct place remote_place(const struct request *request, unsigned access)
{
    int port = request->target->port;
    uint64_t start =
        address_of(request->remote_key, port, request->remote_address, request->bytes, access);

    return (struct place){port, 1, {{(void *)start, request->bytes}}};
}

static void write_to(const struct place *to, const struct iovec *from, size_t count, size_t bytes)
{
    pid_t process = fabric->ports[to->port].process;

    if (bytes &&
        process_vm_writev(process, from, count, to->pieces, to->count, 0) != (ssize_t)bytes &&
        fabric->ports[to->port].clock != NEVER)
        violation("registered memory of port %d cannot be written", to->port);
}

static void read_from(const struct place *from, const struct iovec *to, size_t count, size_t bytes)
{
    pid_t process = fabric->ports[from->port].process;

    if (process_vm_readv(process, to, count, from->pieces, from->count, 0) != (ssize_t)bytes &&
        fabric->ports[from->port].clock != NEVER)
        violation("registered memory of port %d cannot be read", from->port);
}

void copy_between(const struct place *to, const struct place *from, size_t bytes)
{
    if (!bytes)
        return;
    if (from->port == own_port) {
        write_to(to, from->pieces, from->count, bytes);
    } else if (to->port == own_port) {
        read_from(from, to->pieces, to->count, bytes);
    } else {
        struct iovec bounce = {malloc(bytes), bytes};

        if (!bounce.iov_base)
            violation("there is no memory for a copy of %zu bytes", bytes);
        read_from(from, &bounce, 1, bytes);
        write_to(to, &bounce, 1, bytes);
        free(bounce.iov_base);
    }
}

void copy_payload(const struct place *to, struct request *send)
{
    if (send->is_carried && to->port == own_port && to->count == 1) {
        memcpy(to->pieces[0].iov_base, send->data, send->bytes);
    } else if (send->is_carried) {
        write_to(to, &(struct iovec){send->data, send->bytes}, 1, send->bytes);
    } else {
        struct place from = own_place(send, send->pair->port, 0, 0);

        copy_between(to, &from, send->bytes);
    }
}
