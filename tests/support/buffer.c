#include "buffer.h"

#include <stdlib.h>
#include <string.h>

/* The guard is odd, so that nothing is aligned by accident. */
enum { GUARD = 67, CLEARED = 0xa5 };

const struct device_buffers *device_buffers;

struct stripe {
    size_t first, block;
    int count;
    ptrdiff_t stride;
};

static void add_block(struct buffer *buffer, size_t offset, size_t bytes)
{
    CHECK(offset + bytes + GUARD <= buffer->storage_bytes);
    buffer->blocks[buffer->block_count++] = (struct model_block){offset, bytes};
}

/* The longest block up to `most` that divides the length. */
static struct stripe add_stripe(struct buffer *buffer, size_t start, size_t bytes, size_t most,
                                bool reversed)
{
    size_t block = most;

    while (bytes % block)
        block--;
    struct stripe stripe = {start, block, (int)(bytes / block), (ptrdiff_t)(block + block / 4 + 1)};

    if (reversed && stripe.count) {
        stripe.first += (size_t)((stripe.count - 1) * stripe.stride);
        stripe.stride = -stripe.stride;
    }
    for (int i = 0; i < stripe.count; i++)
        add_block(buffer, stripe.first + (size_t)(i * stripe.stride), block);
    return stripe;
}

static QMP_msgmem_t declare_strided(struct buffer *buffer, size_t most, bool reversed)
{
    struct stripe stripe = add_stripe(buffer, GUARD, buffer->bytes, most, reversed);

    return QMP_declare_strided_msgmem(buffer->storage + stripe.first, stripe.block, stripe.count,
                                      stripe.stride);
}

static QMP_msgmem_t declare_array(struct buffer *buffer)
{
    static const size_t longest[] = {4096, 32, 2048};
    size_t third = buffer->bytes / 3, block[3];
    ptrdiff_t stride[3];
    void *base[3];
    int count[3];

    for (size_t i = 0; i < 3; i++) {
        struct stripe stripe =
            add_stripe(buffer, GUARD + (2 - i) * 2 * third, third, longest[i], i == 2);

        base[i] = buffer->storage + stripe.first;
        block[i] = stripe.block;
        count[i] = stripe.count;
        stride[i] = stripe.stride;
    }
    return QMP_declare_strided_array_msgmem(base, block, count, stride, 3);
}

/* The base lies in the middle, so some indices are negative. Some blocks are empty, some touch. */
static QMP_msgmem_t declare_indexed(struct buffer *buffer, size_t about)
{
    enum { ELEMENT = 4 };
    size_t left = buffer->bytes / ELEMENT, longest = 2 * left / about + 2;
    size_t middle = GUARD + buffer->bytes / 2 * 3;
    int *length = test_allocate((2 * left + 1) * sizeof *length), *index = length + left;
    int count = 0, above = 0, below = 0;
    uint64_t state = buffer->bytes;

    while (left) {
        size_t elements = random_below(&state, longest);

        if (elements > left || (size_t)count + 1 == buffer->bytes / ELEMENT)
            elements = left;
        int gap = (int)random_below(&state, elements / 2 + 1);

        length[count] = (int)elements;
        if (random_below(&state, 3)) {
            index[count] = above + gap;
            above += gap + length[count];
        } else {
            index[count] = below -= gap + length[count];
        }
        add_block(buffer, middle + (size_t)((ptrdiff_t)index[count++] * ELEMENT),
                  elements * ELEMENT);
        left -= elements;
    }
    QMP_msgmem_t msgmem =
        QMP_declare_indexed_msgmem(buffer->storage + middle, length, index, ELEMENT, count);

    free(length);
    return msgmem;
}

static QMP_msgmem_t declare(struct buffer *buffer, enum shape shape)
{
    switch (shape) {
    case CONTIGUOUS:
        add_block(buffer, GUARD, buffer->bytes);
        return QMP_declare_msgmem(buffer->storage + GUARD, buffer->bytes);
    case SHORT_STRIDED:
    case SHORT_REVERSED:
        return declare_strided(buffer, shape == SHORT_STRIDED ? 24 : 48, shape == SHORT_REVERSED);
    case LONG_STRIDED:
    case LONG_REVERSED:
        return declare_strided(buffer, shape == LONG_STRIDED ? 3072 : 6144, shape == LONG_REVERSED);
    case STRIDED_ARRAY:
        return declare_array(buffer);
    default:
        return declare_indexed(buffer, shape == FEW_INDEXED ? 10 : 400);
    }
}

struct buffer buffer_create(enum memory memory, enum shape shape, size_t bytes)
{
    return buffer_create_exactly(device_buffers ? device_buffers->in_place_of(memory) : memory,
                                 shape, bytes);
}

struct buffer buffer_create_exactly(enum memory memory, enum shape shape, size_t bytes)
{
    size_t spread = shape == CONTIGUOUS ? 1 : shape >= FEW_INDEXED ? 3 : 2;
    struct buffer buffer = {
        .memory = memory, .bytes = bytes, .storage_bytes = spread * bytes + 2 * (size_t)GUARD};

    CHECK(shape == CONTIGUOUS || bytes % SHAPE_UNIT == 0);
    if (memory == POOL) {
        buffer.pool_memory = QMP_allocate_memory(buffer.storage_bytes);
        CHECK(buffer.pool_memory);
        buffer.storage = QMP_get_memory_pointer(buffer.pool_memory);
    } else if (memory == HEAP) {
        buffer.storage = malloc(buffer.storage_bytes);
    } else {
        CHECK(device_buffers);
        device_buffers->allocate(&buffer);
    }
    buffer.blocks = malloc((shape == CONTIGUOUS ? 1 : bytes / 4 + 1) * sizeof *buffer.blocks);
    CHECK(buffer.storage && buffer.blocks);
    buffer.msgmem = declare(&buffer, shape);
    CHECK(buffer.msgmem);
    buffer_clear(&buffer);
    return buffer;
}

void buffer_destroy(struct buffer *buffer)
{
    QMP_free_msgmem(buffer->msgmem);
    if (buffer->pool_memory)
        QMP_free_memory(buffer->pool_memory);
    else if (buffer->memory == HEAP)
        free(buffer->storage);
    else
        device_buffers->release(buffer);
    free(buffer->blocks);
}

/* Bytes `start` to `start + bytes` of a seed's data. No two of its words are alike. */
static void generate(char *to, size_t start, size_t bytes, uint64_t seed)
{
    while (bytes) {
        uint64_t word = (seed + start / 8) * UINT64_C(0x9e3779b97f4a7c15);
        size_t part = 8 - start % 8 < bytes ? 8 - start % 8 : bytes;

        if (part == 8)
            memcpy(to, &word, 8);
        else
            memcpy(to, (char *)&word + start % 8, part);
        to += part;
        start += part;
        bytes -= part;
    }
}

static void lay_out(const struct buffer *buffer, char *storage, uint64_t seed, size_t bytes)
{
    for (size_t i = 0, done = 0; done < bytes; i++) {
        CHECK(i < buffer->block_count);
        size_t part =
            buffer->blocks[i].bytes < bytes - done ? buffer->blocks[i].bytes : bytes - done;

        generate(storage + buffer->blocks[i].offset, done, part, seed);
        done += part;
    }
}

static void compare(const char *actual, const char *expected, size_t bytes)
{
    if (memcmp(actual, expected, bytes) == 0)
        return;
    size_t first = 0;

    while (actual[first] == expected[first])
        first++;
    test_fail(__FILE__, __LINE__, "on rank %d, byte %zu of %zu is 0x%02x, not 0x%02x", rank, first,
              bytes, (unsigned char)actual[first], (unsigned char)expected[first]);
}

/* What the CPU may work on: the storage, or a copy of it. */
static char *open_storage(const struct buffer *buffer)
{
    if (buffer->memory < MEMORIES)
        return buffer->storage;
    char *copy = test_allocate(buffer->storage_bytes);

    device_buffers->copy(copy, buffer->storage, buffer->storage_bytes);
    return copy;
}

static void close_storage(const struct buffer *buffer, char *opened, bool has_changed)
{
    if (buffer->memory < MEMORIES)
        return;
    if (has_changed)
        device_buffers->copy(buffer->storage, opened, buffer->storage_bytes);
    free(opened);
}

void buffer_fill(const struct buffer *buffer, uint64_t seed)
{
    char *storage = open_storage(buffer);

    lay_out(buffer, storage, seed, buffer->bytes);
    close_storage(buffer, storage, true);
}

void buffer_clear(const struct buffer *buffer)
{
    char *storage = open_storage(buffer);

    memset(storage, CLEARED, buffer->storage_bytes);
    close_storage(buffer, storage, true);
}

void buffer_check(const struct buffer *buffer, uint64_t seed, size_t bytes)
{
    char *storage = open_storage(buffer), *expected = malloc(buffer->storage_bytes);

    CHECK(expected);
    memset(expected, CLEARED, buffer->storage_bytes);
    lay_out(buffer, expected, seed, bytes);
    compare(storage, expected, buffer->storage_bytes);
    free(expected);
    close_storage(buffer, storage, false);
}

void bytes_fill(void *memory, size_t bytes, uint64_t seed)
{
    generate(memory, 0, bytes, seed);
}

void bytes_check(const void *memory, size_t bytes, uint64_t seed)
{
    char *expected = test_allocate(bytes);

    generate(expected, 0, bytes, seed);
    compare(memory, expected, bytes);
    free(expected);
}

struct ring_pair ring_pair_declare(struct buffer out, struct buffer in)
{
    struct ring_pair pair = {out, in, QMP_declare_send_to(out.msgmem, next_rank, 0),
                             QMP_declare_receive_from(in.msgmem, previous_rank, 0), out.bytes << 8};

    CHECK(pair.send && pair.receive);
    return pair;
}

/* The sender spoils its buffer as soon as it may, which shows a send that completes too early. */
void ring_pair_run(struct ring_pair *pair, enum order order)
{
    pair->round++;
    buffer_fill(&pair->out, seed_of(rank, pair->round));
    buffer_clear(&pair->in);
    if (order == TOGETHER)
        CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_start(order == SENDER_FIRST ? pair->send : pair->receive));
    if (order != TOGETHER)
        CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_start(order == SENDER_FIRST ? pair->receive : pair->send));
    CHECK_OK(QMP_wait(pair->send));
    buffer_clear(&pair->out);
    CHECK_OK(QMP_wait(pair->receive));
    buffer_check(&pair->in, seed_of(previous_rank, pair->round), pair->out.bytes);
}

QMP_msghandle_t join_pair(struct ring_pair *pair)
{
    pair->send = QMP_declare_multiple((QMP_msghandle_t[]){pair->receive, pair->send}, 2);
    pair->receive = NULL;
    return pair->send;
}

uint64_t host_bytes_sent(void)
{
    return counter("eager_bytes") + counter("chunked_bytes") + counter("mapped_bytes") +
           counter("written_bytes") + counter("read_bytes");
}

void ring_pair_free(struct ring_pair *pair)
{
    QMP_free_msghandle(pair->send);
    QMP_free_msghandle(pair->receive);
    buffer_destroy(&pair->out);
    buffer_destroy(&pair->in);
}
