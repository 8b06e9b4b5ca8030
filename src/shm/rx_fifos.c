#include "shm/rx_fifos.h"

#include "sys/pages.h"
#include "sys/random.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_MAX (64 * KIB)
#define CONTROL_BYTES align_up(sizeof(struct control_block), PAGE_MAX)
#define RING_SPACING align_up(sizeof(struct ring), PAGE_MAX)

static size_t ring_offset(size_t ring)
{
    return CONTROL_BYTES + ring * RING_SPACING;
}

static struct ring *map_ring(int id, size_t index, struct errmsg *err)
{
    struct ring *ring = (void *)shared_pages_attach(id, ring_offset(index), sizeof *ring);

    if (!ring)
        errmsg_set(err, "cannot map a shared-memory ring: %s", strerror(errno));
    return ring;
}

bool rx_fifos_create(struct rx_fifos *fifos, size_t possible_writers, struct errmsg *err)
{
    size_t ring_count = min_size(possible_writers, RX_FIFOS_MAX);
    char *start = shared_pages_create(ring_offset(ring_count), &fifos->address.id);

    if (!start)
        return errmsg_set(err, "cannot set up %zu KiB of System V shared memory: %s%s",
                          ring_offset(ring_count) / KIB, strerror(errno),
                          errno == ENOSPC || errno == EINVAL
                              ? "; raise the sysctls kernel.shmmni, kernel.shmmax and kernel.shmall"
                              : "");
    munmap(start + CONTROL_BYTES, ring_count * RING_SPACING);
    fifos->control = (void *)start;
    fifos->control->cookie = fifos->address.cookie = random_number();
    fifos->control->ring_count = (uint32_t)ring_count;
    return true;
}

void rx_fifos_destroy(struct rx_fifos *fifos)
{
    munmap(fifos->control, CONTROL_BYTES);
}

struct ring *rx_fifos_map_ring(const struct rx_fifos *fifos, size_t ring, struct errmsg *err)
{
    return map_ring(fifos->address.id, ring, err);
}

static struct ring *claim_ring(struct control_block *control, int id, int own_rank,
                               struct errmsg *err)
{
    /* Relaxed: the counter only hands out distinct numbers. */
    uint32_t index = atomic_fetch_add_explicit(&control->claimed, 1, memory_order_relaxed);

    if (index >= control->ring_count) {
        errmsg_set(err, "that rank takes messages from at most %u others on its host",
                   control->ring_count);
        return NULL;
    }
    struct ring *ring = map_ring(id, index, err);

    if (ring && !atomic_load_explicit(&control->reader_sleeps, memory_order_relaxed))
        atomic_store_explicit(&ring->is_reader_awake, 1, memory_order_relaxed);
    /* Release: the reader must not clear is_reader_awake before the store above. */
    atomic_store_explicit(&control->writers[index], (uint32_t)own_rank + 1, memory_order_release);
    return ring;
}

struct ring *rx_fifos_claim_ring(const struct rx_fifos_address *address, int own_rank,
                                 struct errmsg *err)
{
    struct control_block *control = (void *)shared_pages_attach(address->id, 0, CONTROL_BYTES);
    struct ring *ring = NULL;

    if (control && control->cookie == address->cookie)
        ring = claim_ring(control, address->id, own_rank, err);
    else if (control || errno == EINVAL || errno == EIDRM)
        errmsg_set(err, "the peer's shared memory is gone; most likely its process has ended");
    else
        errmsg_set(err, "cannot map the peer's shared memory: %s", strerror(errno));
    if (control)
        munmap(control, CONTROL_BYTES);
    return ring;
}

void rx_fifos_unmap_ring(struct ring *ring)
{
    munmap(ring, sizeof *ring);
}
