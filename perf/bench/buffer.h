/* The memory of one message, and the pattern that it carries. */
#pragma once

#include "options.h"

struct buffer {
    char *start;
    size_t bytes; /* of the message: `blocks` times `block` */
    size_t block, blocks;
    enum memory memory;
    size_t spacing; /* of the words that carry a pattern; 0 if none does */
    void *allocation;
    char *shadow; /* where the CPU reads and writes; a copy if the buffer is on a GPU */
};

static inline size_t buffer_stride(const struct buffer *buffer)
{
    return 2 * buffer->block;
}

/* Zeroed memory from the heap, or the end of the job. */
void *allocate(size_t count, size_t bytes);

/* A strided one is shortened to whole blocks. Its pages are not touched. */
struct buffer buffer_create(const struct options *options, size_t bytes);
void buffer_destroy(const struct buffer *buffer);

/* Has the pages mapped, so that no measurement pays for that, or reads the kernel's zero page. */
void buffer_clear(const struct buffer *buffer);

/* Bring a GPU's buffer and its shadow into step. */
void buffer_upload(const struct buffer *buffer);
void buffer_download(const struct buffer *buffer);

/* Differs for every sender, message and iteration. */
static inline uint64_t pattern_of(int sender, int tag, uint64_t iteration)
{
    return ((iteration << 32 | (uint64_t)sender) * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t)tag) *
           UINT64_C(0xbf58476d1ce4e5b9);
}

#define NO_MISMATCH SIZE_MAX

void buffer_fill(const struct buffer *buffer, uint64_t pattern);

/* The offset in the message of the first word that is wrong, or NO_MISMATCH. */
size_t buffer_find_mismatch(const struct buffer *buffer, uint64_t pattern);

/* These two do nothing unless the options ask for it. A wrong word ends the job. */
static inline void buffer_write(const struct buffer *buffer, int sender, int tag,
                                uint64_t iteration)
{
    if (buffer->spacing)
        buffer_fill(buffer, pattern_of(sender, tag, iteration));
}

void buffer_verify(const struct buffer *buffer, int sender, int tag, uint64_t iteration);

static inline void buffer_check(const struct buffer *buffer, int sender, int tag,
                                uint64_t iteration)
{
    if (buffer->spacing)
        buffer_verify(buffer, sender, tag, iteration);
}
