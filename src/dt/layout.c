#include "dt/layout.h"

#include "base/heap.h"

void vector_table_drop(struct vector_table *table)
{
    if (--table->users == 0)
        free(table);
}

/* Adds one vector to the totals so far. */
static bool measure_vector(const struct vector *vector, size_t *bytes, struct extent *extent)
{
    ptrdiff_t vector_bytes, total, last, high;

    if (!vector->block || !vector->count ||
        __builtin_mul_overflow(vector->block, vector->count, &vector_bytes) ||
        __builtin_add_overflow(*bytes, vector_bytes, &total) ||
        __builtin_mul_overflow(vector->count - 1, vector->stride, &last) ||
        __builtin_add_overflow(vector->offset, last, &last))
        return false;
    ptrdiff_t low = vector->stride < 0 ? last : vector->offset;

    if (__builtin_add_overflow(vector->stride < 0 ? vector->offset : last, vector->block, &high))
        return false;
    extent->low = *bytes && extent->low < low ? extent->low : low;
    extent->high = *bytes && extent->high > high ? extent->high : high;
    *bytes = (size_t)total;
    return !__builtin_sub_overflow(extent->high, extent->low, &total);
}

bool vectors_measure(const struct vector *vectors, size_t count, size_t *bytes,
                     struct extent *extent)
{
    *bytes = 0;
    *extent = (struct extent){0, 0};
    for (size_t i = 0; i < count; i++)
        if (!measure_vector(&vectors[i], bytes, extent))
            return false;
    return true;
}

size_t layout_block_count(const struct layout *layout)
{
    size_t blocks = 0;

    for (size_t i = 0; i < layout_vector_count(layout); i++)
        blocks += layout_vectors(layout)[i].count;
    return blocks;
}

/* Makes `last` cover `next` too, if one vector can. Both were measured, so nothing overflows. */
static bool extend_vector(struct vector *last, const struct vector *next)
{
    ptrdiff_t step = next->offset - (last->offset + (ptrdiff_t)(last->count - 1) * last->stride);

    if (last->count == 1 && next->count == 1 && step == (ptrdiff_t)last->block) {
        last->block += next->block;
        return true;
    }
    if (last->block != next->block || (last->count > 1 && last->stride != step) ||
        (next->count > 1 && next->stride != step))
        return false;
    last->stride = step;
    last->count += next->count;
    return true;
}

/* Most layouts are one vector, so the table appears only with the second. */
static bool append_vector(struct layout *layout, const struct vector *vector, size_t vectors_left)
{
    if (!layout->table) {
        layout->table =
            heap_allocate(1, sizeof *layout->table + (vectors_left + 1) * sizeof *vector);
        if (!layout->table)
            return false;
        layout->table->users = 1;
        layout->table->vectors[layout->table->count++] = layout->vector;
        layout->vector = (struct vector){0};
    }
    layout->table->vectors[layout->table->count++] = *vector;
    return true;
}

static struct vector *last_vector(struct layout *layout)
{
    return layout->table ? &layout->table->vectors[layout->table->count - 1] : &layout->vector;
}

enum layout_result layout_build(struct layout *layout, const void *base, size_t count,
                                struct vector (*vector_at)(const void *source, size_t index),
                                const void *source)
{
    struct extent extent = {0, 0};

    *layout = layout_contiguous(base, 0);
    for (size_t i = 0; i < count; i++) {
        struct vector vector = vector_at(source, i);
        bool is_first = layout->bytes == 0;

        if (!vector.block || !vector.count)
            continue;
        if (!measure_vector(&vector, &layout->bytes, &extent)) {
            layout_release(layout);
            return LAYOUT_OVERFLOWS;
        }
        if (vector.count == 1 || vector.stride == (ptrdiff_t)vector.block)
            vector = (struct vector){vector.offset, vector.block * vector.count, 1, 0};
        if (is_first)
            layout->vector = vector;
        else if (!extend_vector(last_vector(layout), &vector) &&
                 !append_vector(layout, &vector, count - i))
            return LAYOUT_OUT_OF_MEMORY;
    }
    return LAYOUT_BUILT;
}
