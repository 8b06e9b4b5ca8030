/* Puts and gets, by the kernel's copies between processes. */
#include "simulated.h"

#include "pages.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

/* A peer reads it from our memory, to see what it may do. */
struct grant {
    uint64_t serial; /* 0 once it is withdrawn */
    char *start;
    size_t bytes;
    unsigned access;
    /* An adapter would go on using the pages that were here. Past so many, they go unnoticed. */
    size_t replaced_count;
    struct iovec replaced[8];
};

struct key {
    const struct grant *grant;
    uint64_t serial;
};

struct simulated_region {
    struct region base;
    struct grant grant;
    struct key key;
    size_t transfers;
    struct list node;
};

struct sge {
    struct piece piece;
    size_t offset; /* in the message */
};

struct transfer {
    struct list node;
    struct simulated_conn *conn;
    struct simulated_region *region;
    struct transfer_plan plan;

    /* The put or get that is under way; the bytes from `low` to `high` are still to move. */
    struct key key;
    uint64_t offset;
    size_t low, high;
    uint32_t imm;
    bool owes_imm;
    char *sent_body; /* a copy, for a zero-copy packet */

    struct sge sges[];
};

static struct list running = LIST_EMPTY_AT(running);
static size_t running_count;

/* The program replaces pages without the library's lock, while a progress thread may be in here. */
static pthread_mutex_t regions_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list regions = LIST_EMPTY_AT(regions);

static bool overlaps(const char *start, size_t bytes, struct iovec other)
{
    return start < (char *)other.iov_base + other.iov_len && (char *)other.iov_base < start + bytes;
}

static void note_replacement(const char *start, size_t bytes)
{
    struct iovec pages = {(void *)start, bytes};

    pthread_mutex_lock(&regions_mutex);
    list_for_each(node, &regions) {
        struct grant *grant = &container_of(node, struct simulated_region, node)->grant;

        if (overlaps(grant->start, grant->bytes, pages) &&
            grant->replaced_count < COUNT_OF(grant->replaced))
            grant->replaced[grant->replaced_count++] = pages;
    }
    pthread_mutex_unlock(&regions_mutex);
}

__attribute__((constructor)) static void watch_replacements(void)
{
    pages_on_replacement = note_replacement;
}

static void check_not_stale(const struct grant *grant, const char *start, size_t bytes)
{
    bool is_stale = false;

    pthread_mutex_lock(&regions_mutex);
    for (size_t i = 0; i < min_size(grant->replaced_count, COUNT_OF(grant->replaced)); i++)
        is_stale |= overlaps(start, bytes, grant->replaced[i]);
    pthread_mutex_unlock(&regions_mutex);
    CHECK(!is_stale);
}

struct region *simulated_register(struct iface *iface, const struct memory_range *range,
                                  unsigned access)
{
    static uint64_t serial;

    /* A refusal of the pool would last, and leave little to test. */
    if (range->file < 0 && one_in(20)) {
        errmsg_set(&iface->err, "the simulator has injected a failure");
        return NULL;
    }
    struct simulated_region *region = test_allocate(sizeof *region);

    region->base = (struct region){iface, range->start, &region->key, sizeof region->key};
    region->grant = (struct grant){++serial, range->start, range->bytes, access};
    region->key = (struct key){&region->grant, serial};
    pthread_mutex_lock(&regions_mutex);
    list_append(&regions, &region->node);
    pthread_mutex_unlock(&regions_mutex);
    return &region->base;
}

void simulated_deregister(struct region *base)
{
    struct simulated_region *region = container_of(base, struct simulated_region, base);

    CHECK_EQUAL(region->transfers, 0);
    pthread_mutex_lock(&regions_mutex);
    list_remove(&region->node);
    pthread_mutex_unlock(&regions_mutex);
    explicit_bzero(region, sizeof *region);
    free(region);
}

struct transfer *simulated_prepare(struct conn *conn, const struct transfer_plan *plan)
{
    struct transfer *transfer =
        test_allocate(sizeof *transfer + plan->piece_count * sizeof(struct sge));
    size_t offset = 0, remote_blocks = 0;
    uint64_t remote_end = 0;

    list_init(&transfer->node);
    transfer->conn = container_of(conn, struct simulated_conn, base);
    transfer->region = container_of(plan->region, struct simulated_region, base);
    transfer->region->transfers++;
    transfer->plan = *plan;
    const struct grant *own = &transfer->region->grant;

    CHECK(plan->direction == DIRECTION_PUT || own->access & ACCESS_LOCAL_WRITE);
    for (size_t i = 0; i < plan->piece_count; i++) {
        struct piece piece = plan->next_piece(plan->pieces);

        transfer->sges[i] = (struct sge){piece, offset};
        CHECK(piece.bytes && piece.start >= own->start &&
              piece.start + piece.bytes <= own->start + own->bytes);
        remote_blocks += i == 0 || piece.remote_offset != remote_end;
        remote_end = piece.remote_offset + piece.bytes;
        offset += piece.bytes;
    }
    CHECK(offset == plan->bytes && remote_blocks <= plan->remote_block_count);
    return transfer;
}

void simulated_release(struct transfer *transfer)
{
    CHECK(!list_is_linked(&transfer->node));
    transfer->region->transfers--;
    free(transfer->sent_body);
    free(transfer);
}

static bool launch(struct transfer *transfer, const struct remote_buffer *place, size_t bytes)
{
    CHECK(!list_is_linked(&transfer->node) && place->key_bytes == sizeof transfer->key);
    CHECK(bytes && bytes <= transfer->plan.bytes);
    memcpy(&transfer->key, place->key, sizeof transfer->key);
    transfer->offset = place->offset;
    transfer->low = 0;
    transfer->high = bytes;
    list_append(&running, &transfer->node);
    running_count++;
    return true;
}

bool simulated_put(struct transfer *transfer, const struct remote_buffer *to, uint32_t imm)
{
    CHECK(transfer->plan.direction == DIRECTION_PUT);
    transfer->imm = imm;
    transfer->owes_imm = true;
    return launch(transfer, to, transfer->plan.bytes);
}

bool simulated_get(struct transfer *transfer, const struct remote_buffer *from, size_t bytes)
{
    CHECK(transfer->plan.direction == DIRECTION_GET);
    return launch(transfer, from, bytes);
}

bool simulated_send_zcopy(struct transfer *transfer, struct packet_head head)
{
    struct conn *conn = &transfer->conn->base;
    const struct piece *body = &transfer->sges->piece;
    size_t room;
    char *packet = conn->iface->transport->reserve(conn, sizeof head + body->bytes, &room);

    CHECK(transfer->plan.direction == DIRECTION_PUT && transfer->plan.piece_count == 1);
    if (!packet)
        return false;
    memcpy(packet, &head, sizeof head);
    memcpy(packet + sizeof head, body->start, body->bytes);
    conn->iface->transport->commit(conn, sizeof head + body->bytes);
    transfer->sent_body = memcpy(test_allocate(body->bytes), body->start, body->bytes);
    transfer->low = transfer->high = 0;
    CHECK(!list_is_linked(&transfer->node));
    list_append(&running, &transfer->node);
    running_count++;
    return true;
}

static void copy(const struct transfer *transfer, bool writes, void *own, const void *its,
                 size_t bytes)
{
    struct iovec here = {own, bytes}, there = {(void *)its, bytes};

    CHECK_EQUAL((writes ? process_vm_writev : process_vm_readv)(transfer->conn->pid, &here, 1,
                                                                &there, 1, 0),
                bytes);
}

static void move_slice(struct transfer *transfer, size_t low, size_t high)
{
    bool writes = transfer->plan.direction == DIRECTION_PUT;
    struct grant grant = {0};

    copy(transfer, false, &grant, transfer->key.grant, sizeof grant);
    CHECK(grant.serial == transfer->key.serial);
    CHECK(grant.access & (writes ? ACCESS_REMOTE_WRITE : ACCESS_REMOTE_READ));
    for (size_t i = 0; i < transfer->plan.piece_count; i++) {
        const struct sge *sge = &transfer->sges[i];
        size_t from = max_size(low, sge->offset),
               to = min_size(high, sge->offset + sge->piece.bytes);

        if (from >= to)
            continue;
        char *own = sge->piece.start + (from - sge->offset);
        uint64_t there = transfer->offset + sge->piece.remote_offset + (from - sge->offset);

        CHECK(there <= grant.bytes && to - from <= grant.bytes - there);
        check_not_stale(&transfer->region->grant, own, to - from);
        check_not_stale(&grant, grant.start + there, to - from);
        copy(transfer, writes, own, grant.start + there, to - from);
        if (!writes && is_due_to_flip("transfer"))
            own[0] ^= 4;
    }
}

static void move_some(struct transfer *transfer)
{
    size_t left = transfer->high - transfer->low;
    size_t bytes = one_in(2) ? left : 1 + random_below(&rng, left);

    if (one_in(2)) {
        move_slice(transfer, transfer->low, transfer->low + bytes);
        transfer->low += bytes;
    } else {
        move_slice(transfer, transfer->high - bytes, transfer->high);
        transfer->high -= bytes;
    }
}

bool transfers_go_on(struct event *event)
{
    struct list *node = running.next;

    if (!running_count || one_in(3))
        return false;
    for (size_t skipped = random_below(&rng, running_count); skipped; skipped--)
        node = node->next;
    struct transfer *transfer = container_of(node, struct transfer, node);

    if (transfer->low < transfer->high) {
        move_some(transfer);
    } else if (transfer->owes_imm) {
        transfer->owes_imm = !send_imm(transfer->conn, transfer->imm);
    } else {
        CHECK(!transfer->sent_body ||
              memcmp(transfer->sent_body, transfer->sges->piece.start, transfer->plan.bytes) == 0);
        free(transfer->sent_body);
        transfer->sent_body = NULL;
        list_remove(node);
        running_count--;
        *event = (struct event){EVENT_TRANSFERRED, transfer->conn->base.rank,
                                .owner = transfer->plan.owner};
        return true;
    }
    return false;
}

void transfers_abandon(void)
{
    list_for_each_safe(node, &running)
        list_remove(node);
    running_count = 0;
}

void transfers_check_all_released(void)
{
    CHECK(list_is_empty(&regions));
}
