#include "shm/rx_fifos.h"

#include "sys/pages.h"
#include "sys/random.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_MAX (64 * KIB)
#define DOOR_BYTES align_up(sizeof(struct door), PAGE_MAX)
#define RING_SPACING align_up(sizeof(struct ring), PAGE_MAX)

static size_t ring_offset(size_t ring)
{
    return DOOR_BYTES + ring * RING_SPACING;
}

static struct ring *map_ring(int id, size_t index, struct errmsg *err)
{
    struct ring *ring = (void *)shared_pages_attach(id, ring_offset(index), sizeof *ring);

    if (!ring)
        errmsg_set(err, "cannot map a shared-memory ring: %s", strerror(errno));
    return ring;
}

bool inbox_create(struct inbox *inbox, size_t possible_writers, struct errmsg *err)
{
    size_t ring_count = min_size(possible_writers, INBOX_RINGS_MAX);
    char *start = shared_pages_create(ring_offset(ring_count), &inbox->address.id);

    if (!start)
        return errmsg_set(err, "cannot set up %zu KiB of System V shared memory: %s%s",
                          ring_offset(ring_count) / KIB, strerror(errno),
                          errno == ENOSPC || errno == EINVAL
                              ? "; raise the sysctls kernel.shmmni, kernel.shmmax and kernel.shmall"
                              : "");
    munmap(start + DOOR_BYTES, ring_count * RING_SPACING);
    inbox->door = (void *)start;
    inbox->door->secret = inbox->address.secret = random_number();
    inbox->door->ring_count = (uint32_t)ring_count;
    return true;
}

void inbox_destroy(struct inbox *inbox)
{
    munmap(inbox->door, DOOR_BYTES);
}

struct ring *inbox_map_ring(const struct inbox *inbox, size_t ring, struct errmsg *err)
{
    return map_ring(inbox->address.id, ring, err);
}

static struct ring *claim_at_door(struct door *door, int id, int own_rank, struct errmsg *err)
{
    /* Relaxed: the counter only hands out distinct numbers. */
    uint32_t index = atomic_fetch_add_explicit(&door->claimed, 1, memory_order_relaxed);

    if (index >= door->ring_count) {
        errmsg_set(err, "that rank takes messages from at most %u others on its host",
                   door->ring_count);
        return NULL;
    }
    struct ring *ring = map_ring(id, index, err);

    if (ring && !atomic_load_explicit(&door->has_sleeper, memory_order_relaxed))
        atomic_store_explicit(&ring->is_reader_awake, 1, memory_order_relaxed);
    /* Release: the reader's first word that it sleeps must come after that. */
    atomic_store_explicit(&door->writers[index], (uint32_t)own_rank + 1, memory_order_release);
    return ring;
}

struct ring *inbox_claim_ring(const struct inbox_address *address, int own_rank, struct errmsg *err)
{
    struct door *door = (void *)shared_pages_attach(address->id, 0, DOOR_BYTES);
    struct ring *ring = NULL;

    if (door && door->secret == address->secret)
        ring = claim_at_door(door, address->id, own_rank, err);
    else if (door || errno == EINVAL || errno == EIDRM)
        errmsg_set(err, "the peer's shared memory is gone; most likely its process has ended");
    else
        errmsg_set(err, "cannot map the peer's shared memory: %s", strerror(errno));
    if (door)
        munmap(door, DOOR_BYTES);
    return ring;
}

void inbox_unmap_ring(struct ring *ring)
{
    munmap(ring, sizeof *ring);
}
