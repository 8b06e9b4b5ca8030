/*
 * A message's memory, with a plain model of its layout: a list of blocks. Checking a buffer
 * compares every byte of its storage, so a stray write between or around the blocks is found too.
 */
#pragma once

#include "job.h"

enum memory {
    POOL,
    HEAP,
    MEMORIES,
    /* These need device_buffers. */
    DEVICE_POOL,
    DEVICE_PLAIN,
    DEVICE_ASYNC,
    DEVICE_VIRTUAL,
    DEVICE_MANAGED,
    HOST_PINNED,
};

enum shape {
    CONTIGUOUS,
    SHORT_STRIDED,  /* blocks of a few bytes */
    LONG_STRIDED,   /* blocks that an adapter would gather */
    SHORT_REVERSED, /* negative strides */
    LONG_REVERSED,
    STRIDED_ARRAY, /* three layouts of different kinds, the first of them highest in memory */
    FEW_INDEXED,   /* irregular blocks, out of order */
    MANY_INDEXED,  /* more of them than a rendezvous header holds */
    SHAPES
};

/* The length of a buffer that is not contiguous is a multiple of this. */
enum { SHAPE_UNIT = 96 };

struct buffer {
    QMP_msgmem_t msgmem;
    enum memory memory;
    size_t bytes;
    char *storage;
    size_t storage_bytes;
    QMP_mem_t *pool_memory;
    size_t block_count;
    struct model_block {
        size_t offset, bytes;
    } * blocks;
};

/* NULL unless the program is linked with the support for GPUs. */
extern const struct device_buffers {
    enum memory (*in_place_of)(enum memory memory);
    void (*allocate)(struct buffer *buffer);
    void (*release)(const struct buffer *buffer);
    void (*copy)(void *to, const void *from, size_t bytes);
} * device_buffers;

/* They start out cleared. Only the second is sure to be in the memory that is asked for. */
struct buffer buffer_create(enum memory memory, enum shape shape, size_t bytes);
struct buffer buffer_create_exactly(enum memory memory, enum shape shape, size_t bytes);
void buffer_destroy(struct buffer *buffer);

void buffer_fill(const struct buffer *buffer, uint64_t seed);
void buffer_clear(const struct buffer *buffer);

/* The first `bytes` are the data of this seed, and all else is as cleared. */
void buffer_check(const struct buffer *buffer, uint64_t seed, size_t bytes);

/* The same for plain memory. */
void bytes_fill(void *memory, size_t bytes, uint64_t seed);
void bytes_check(const void *memory, size_t bytes, uint64_t seed);

/* A send to the next rank and a receive from the previous one. */
struct ring_pair {
    struct buffer out, in;
    QMP_msghandle_t send, receive;
    uint64_t round;
};

enum order { SENDER_FIRST, RECEIVER_FIRST, TOGETHER, ORDERS };

struct ring_pair ring_pair_declare(struct buffer out, struct buffer in);

/* Makes one multiple of its receive and its send. The pair keeps that as its send. */
QMP_msghandle_t join_pair(struct ring_pair *pair);

/* What the library's own protocols have sent or read. */
uint64_t host_bytes_sent(void);

/* One exchange with new data, checked. */
void ring_pair_run(struct ring_pair *pair, enum order order);
void ring_pair_free(struct ring_pair *pair);
