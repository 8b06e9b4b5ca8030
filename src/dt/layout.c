#include "dt/layout.h"

#include "base/heap.h"

void run_table_drop(struct run_table *table)
{
    if (--table->users == 0)
        free(table);
}

/* Adds one run to the totals so far. */
static bool measure_run(const struct run *run, size_t *bytes, struct extent *extent)
{
    ptrdiff_t run_bytes, total, last, high;

    if (!run->block || !run->count || __builtin_mul_overflow(run->block, run->count, &run_bytes) ||
        __builtin_add_overflow(*bytes, run_bytes, &total) ||
        __builtin_mul_overflow(run->count - 1, run->stride, &last) ||
        __builtin_add_overflow(run->offset, last, &last))
        return false;
    ptrdiff_t low = run->stride < 0 ? last : run->offset;

    if (__builtin_add_overflow(run->stride < 0 ? run->offset : last, run->block, &high))
        return false;
    extent->low = *bytes && extent->low < low ? extent->low : low;
    extent->high = *bytes && extent->high > high ? extent->high : high;
    *bytes = (size_t)total;
    return !__builtin_sub_overflow(extent->high, extent->low, &total);
}

bool runs_measure(const struct run *runs, size_t count, size_t *bytes, struct extent *extent)
{
    *bytes = 0;
    *extent = (struct extent){0, 0};
    for (size_t i = 0; i < count; i++)
        if (!measure_run(&runs[i], bytes, extent))
            return false;
    return true;
}

size_t layout_block_count(const struct layout *layout)
{
    size_t blocks = 0;

    for (size_t i = 0; i < layout_run_count(layout); i++)
        blocks += layout_runs(layout)[i].count;
    return blocks;
}

/* Makes `last` cover `next` as well, if one run can. Both lie within an extent that was measured.
 */
static bool extend_run(struct run *last, const struct run *next)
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

/* Most layouts are one run, so the table appears only with the second. */
static bool append_run(struct layout *layout, const struct run *run, size_t runs_left)
{
    if (!layout->table) {
        layout->table = heap_allocate(1, sizeof *layout->table + (runs_left + 1) * sizeof *run);
        if (!layout->table)
            return false;
        layout->table->users = 1;
        layout->table->runs[layout->table->count++] = layout->run;
        layout->run = (struct run){0};
    }
    layout->table->runs[layout->table->count++] = *run;
    return true;
}

static struct run *last_run(struct layout *layout)
{
    return layout->table ? &layout->table->runs[layout->table->count - 1] : &layout->run;
}

enum layout_result layout_build(struct layout *layout, const void *base, size_t count,
                                struct run (*run_at)(const void *source, size_t index),
                                const void *source)
{
    struct extent extent = {0, 0};

    *layout = layout_contiguous(base, 0);
    for (size_t i = 0; i < count; i++) {
        struct run run = run_at(source, i);
        bool is_first = layout->bytes == 0;

        if (!run.block || !run.count)
            continue;
        if (!measure_run(&run, &layout->bytes, &extent)) {
            layout_release(layout);
            return LAYOUT_OVERFLOWS;
        }
        if (run.count == 1 || run.stride == (ptrdiff_t)run.block)
            run = (struct run){run.offset, run.block * run.count, 1, 0};
        if (is_first)
            layout->run = run;
        else if (!extend_run(last_run(layout), &run) && !append_run(layout, &run, count - i))
            return LAYOUT_OUT_OF_MEMORY;
    }
    return LAYOUT_BUILT;
}
