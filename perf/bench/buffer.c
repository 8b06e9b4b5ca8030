#include "buffer.h"

#include "device.h"
#include "machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORD sizeof(uint64_t)

void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(max_size(count, 1), max_size(bytes, 1));

    if (!memory)
        bench_fatal("out of memory for %zu times %zu bytes", count, bytes);
    return memory;
}

void buffer_allocate(struct buffer *buffer, const struct options *options)
{
    size_t span = buffer_span(buffer);
    /* CUDA pins whole pages, and none twice. */
    size_t unit = buffer->memory == MEMORY_PINNED ? (size_t)getpagesize() : CACHE_LINE;
    size_t padded = align_up(max_size(span, 1), unit);

    buffer->start = buffer->shadow = buffer_is_from_library(buffer)
                                         ? library_allocate(span, &buffer->allocation)
                                         : aligned_alloc(unit, padded);
    if (!buffer->shadow)
        bench_fatal("out of memory for a buffer of %zu bytes", span);
    if (buffer->memory == MEMORY_PINNED)
        device_pin(options, buffer->start, padded);
    if (buffer->memory == MEMORY_ON_GPU)
        buffer->start = device_allocate(options, span);
}

struct buffer buffer_create(const struct options *options, size_t bytes)
{
    size_t block = (size_t)options->block;
    struct buffer buffer = {.bytes = bytes, .block = bytes, .blocks = 1};

    if (block && block < bytes)
        buffer = (struct buffer){NULL, bytes / block * block, block, bytes / block, .gap = block};
    buffer.memory = (enum memory)options->memory;
    buffer.spacing = buffer_spacing(options);
    buffer_allocate(&buffer, options);
    return buffer;
}

void buffer_destroy(const struct buffer *buffer)
{
    if (buffer->memory == MEMORY_PINNED)
        device_unpin(buffer->start);
    if (buffer->memory == MEMORY_ON_GPU)
        device_free(buffer->start);
    if (buffer->allocation)
        library_free(buffer->allocation);
    else
        free(buffer->shadow);
}

void buffer_upload(const struct buffer *buffer)
{
    if (buffer->memory == MEMORY_ON_GPU)
        device_copy(buffer->start, buffer->shadow, buffer_span(buffer));
}

void buffer_download(const struct buffer *buffer)
{
    if (buffer->memory == MEMORY_ON_GPU)
        device_copy(buffer->shadow, buffer->start, buffer_span(buffer));
}

void buffer_clear(const struct buffer *buffer)
{
    memset(buffer->shadow, 0, buffer_span(buffer));
    buffer_upload(buffer);
}

/* Its low bytes vary too, since they are all that a short tail holds. */
static uint64_t word_at(uint64_t pattern, size_t offset)
{
    return (pattern ^ pattern >> 32) + offset * UINT64_C(0x0123456789abcdef);
}

void buffer_fill(const struct buffer *buffer, uint64_t pattern)
{
    const size_t block = buffer->block, spacing = buffer->spacing;
    char *start = buffer->shadow;

    for (size_t done = 0; done < buffer->bytes; done += block, start += buffer_stride(buffer)) {
        size_t at = 0;

        for (; at + WORD <= block; at += spacing)
            memcpy(start + at, &(uint64_t){word_at(pattern, done + at)}, WORD);
        if (at < block)
            memcpy(start + at, &(uint64_t){word_at(pattern, done + at)}, block - at);
    }
    buffer_upload(buffer);
}

size_t buffer_find_mismatch(const struct buffer *buffer, uint64_t pattern)
{
    const size_t block = buffer->block, spacing = buffer->spacing;
    const char *start = buffer->shadow;

    buffer_download(buffer);
    for (size_t done = 0; done < buffer->bytes; done += block, start += buffer_stride(buffer)) {
        size_t at = 0;

        for (; at + WORD <= block; at += spacing)
            if (memcmp(start + at, &(uint64_t){word_at(pattern, done + at)}, WORD) != 0)
                return done + at;
        if (at < block &&
            memcmp(start + at, &(uint64_t){word_at(pattern, done + at)}, block - at) != 0)
            return done + at;
    }
    return NO_MISMATCH;
}

void buffer_verify(const struct buffer *buffer, int sender, int tag, uint64_t iteration)
{
    size_t offset = buffer_find_mismatch(buffer, pattern_of(sender, tag, iteration));

    if (offset != NO_MISMATCH)
        bench_fatal(
            "wrong data from rank %d on %s to rank %d on %s: in the word at byte %zu of %zu, "
            "in iteration %" PRIu64,
            sender, host_of(sender), ranks.own, host_of(ranks.own), offset, buffer->bytes,
            iteration);
}
