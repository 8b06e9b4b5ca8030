/* Compiled layouts and their copies, against a model that lists every byte's offset. */
#include "check.h"
#include "dt/iter.h"
#include "pack_desc.h"

enum { VECTORS_MAX = 6, BYTES_MAX = 100000, ARENA = 1 << 20 };

struct model {
    struct layout layout;
    size_t offsets[BYTES_MAX];
};

static struct vector listed_vector(const void *vectors, size_t index)
{
    return ((const struct vector *)vectors)[index];
}

static struct layout build(const void *base, const struct vector *vectors, size_t count)
{
    struct layout layout;

    CHECK_EQUAL(layout_build(&layout, base, count, listed_vector, vectors), LAYOUT_BUILT);
    return layout;
}

/* Small numbers, so that vectors often touch or continue one another. They never overlap. */
static void draw(struct model *model, char *arena, uint64_t *state)
{
    struct vector vectors[VECTORS_MAX];
    size_t count = random_below(state, VECTORS_MAX + 1), bytes = 0, next = 0;
    size_t scale = (size_t[]){1, 1, 5, 11, 50, 1111}[random_below(state, 6)];

    for (size_t i = 0; i < count; i++) {
        size_t block = random_below(state, 4) * scale, blocks = random_below(state, 5);
        size_t spacing = block + random_below(state, 2) * scale;
        bool reversed = blocks && random_below(state, 4) == 0;

        vectors[i] =
            (struct vector){(ptrdiff_t)(next + (reversed ? (blocks - 1) * spacing : 0)), block,
                            blocks, reversed ? -(ptrdiff_t)spacing : (ptrdiff_t)spacing};
        next += blocks * spacing;
        for (size_t byte = 0; byte < block * blocks; byte++)
            model->offsets[bytes++] =
                (size_t)(vectors[i].offset + (ptrdiff_t)(byte / block) * vectors[i].stride) +
                byte % block;
    }
    model->layout = build(arena, vectors, count);
    CHECK_EQUAL(model->layout.bytes, bytes);
}

static void check_extent(const struct model *model)
{
    struct extent extent = layout_extent(&model->layout);
    size_t low = SIZE_MAX, high = 0;

    for (size_t i = 0; i < model->layout.bytes; i++) {
        low = min_size(low, model->offsets[i]);
        high = max_size(high, model->offsets[i] + 1);
    }
    CHECK(!model->layout.bytes || ((size_t)extent.low == low && (size_t)extent.high == high));
}

TEST(copies_between_layouts_match_the_model)
{
    static char source[ARENA], target[ARENA], expected[ARENA];
    static struct model from, to;
    uint64_t state = 1;

    for (size_t i = 0; i < ARENA; i++)
        source[i] = (char)random_next(&state);
    for (uint64_t seed = 0; seed < 3000; seed++) {
        test_context("seed %d", (int)seed);
        state = seed;
        draw(&from, source, &state);
        draw(&to, target, &state);
        check_extent(&from);
        struct iter reading = iter_begin(&from.layout), writing = iter_begin(&to.layout);
        size_t bytes = min_size(from.layout.bytes, to.layout.bytes);

        for (size_t done = 0, part; done < bytes; done += part) {
            part = 1 + random_below(&state, bytes - done);
            iter_copy(&writing, &reading, part, (enum copy_style)(seed % (COPY_PLAIN + 1)));
        }
        for (size_t i = 0; i < bytes; i++)
            expected[to.offsets[i]] = source[from.offsets[i]];
        CHECK(memcmp(target, expected, 2 * (size_t)BYTES_MAX) == 0);
        layout_release(&from.layout);
        layout_release(&to.layout);
    }
}

TEST(regular_blocks_compile_to_one_vector)
{
    struct vector touching[] = {{8, 4, 1, 0}, {0, 0, 1, 0}, {12, 10, 2, 10}};
    struct vector spaced[] = {{40, 4, 1, 0}, {30, 4, 1, 0}, {20, 4, 3, -10}};
    struct layout layout = build(NULL, touching, COUNT_OF(touching));

    CHECK(layout_is_contiguous(&layout) && layout.vector.offset == 8 && layout.bytes == 24);
    layout = build(NULL, spaced, COUNT_OF(spaced));
    CHECK(!layout.table && layout.vector.count == 5 && layout.vector.stride == -10);
}

/* Without memory, so that it can reach past 4 GiB, where the kernel divides in another way. */
TEST(the_kernel_finds_each_byte_where_an_iterator_does)
{
    uint64_t random = 5;

    for (int round = 0; round < 2000; round++) {
        struct vector vectors[6];
        struct pack_vector table[COUNT_OF(vectors)];
        size_t count = 1 + random_below(&random, COUNT_OF(vectors)), bytes = 0;

        for (size_t i = 0; i < count; bytes += vectors[i].block * vectors[i].count, i++) {
            size_t scale = (size_t)1 << random_below(&random, 35);

            vectors[i] =
                (struct vector){(ptrdiff_t)random_below(&random, scale) - 1000,
                                1 + random_below(&random, scale), 1 + random_below(&random, 1000),
                                (ptrdiff_t)random_below(&random, 4 * scale) - (ptrdiff_t)scale};
            table[i] =
                (struct pack_vector){bytes, vectors[i].offset, vectors[i].block, vectors[i].stride};
        }
        struct pack_desc desc = {UINT64_C(1) << 46, .only_vector = table[0], table,
                                 (uint32_t)count};
        struct iter iter = {(const char *)(uintptr_t)desc.base, vectors};
        size_t position = round % 4 ? random_below(&random, bytes) : table[count - 1].packed_start,
               left;

        test_context("round %d", round);
        iter_skip(&iter, position);
        CHECK_EQUAL(pack_address(&desc, position), (uintptr_t)iter_next_block(&iter, &left));
    }
    CHECK(pack_unit(48) == 16 && pack_unit(24) == 8 && pack_unit(12) == 4 && pack_unit(6) == 1);
}
