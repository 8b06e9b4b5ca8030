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
    size_t gap;   /* between blocks; 0 if the message is contiguous */
};

static inline size_t buffer_stride(const struct buffer *buffer)
{
    return buffer->block + buffer->gap;
}

static inline size_t buffer_span(const struct buffer *buffer)
{
    return buffer->bytes + (buffer->blocks - 1) * buffer->gap;
}

static inline bool buffer_is_from_library(const struct buffer *buffer)
{
    return buffer->memory == MEMORY_POOL || buffer->memory == MEMORY_STRIDED;
}

static inline size_t buffer_spacing(const struct options *options)
{
    return options->verifies ? sizeof(uint64_t) : options->touches ? CACHE_LINE : 0;
}

/* Zeroed memory from the heap, or the end of the job. */
void *allocate(size_t count, size_t bytes);

/* A strided one is shortened to whole blocks. Its pages are not touched. */
struct buffer buffer_create(const struct options *options, size_t bytes);

/* The second half of buffer_create, for a buffer that has its shape and its kind of memory. */
void buffer_allocate(struct buffer *buffer, const struct options *options);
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
