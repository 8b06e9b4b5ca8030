#include "api/msgmem.h"

struct slab msgmems = SLAB_OF(struct layout);

struct strided_arrays {
    const char *origin;
    void *const *base;
    const size_t *block;
    const int *blocks;
    const ptrdiff_t *stride;
};

struct indexed_blocks {
    const int *length, *index;
    int element_bytes;
};

static struct vector strided_vector(const void *source, size_t i)
{
    const struct strided_arrays *arrays = source;
    uintptr_t offset = (uintptr_t)arrays->base[i] - (uintptr_t)arrays->origin;

    return (struct vector){(ptrdiff_t)offset, arrays->block[i], (size_t)arrays->blocks[i],
                           arrays->stride[i]};
}

static struct vector indexed_vector(const void *source, size_t i)
{
    const struct indexed_blocks *blocks = source;

    return (struct vector){(ptrdiff_t)blocks->index[i] * blocks->element_bytes,
                           (size_t)blocks->length[i] * (size_t)blocks->element_bytes, 1, 0};
}

static COLD QMP_msgmem_t report_failure(const char *call, enum layout_result result)
{
    if (result == LAYOUT_OVERFLOWS)
        usage_error(call, QMP_MEMSIZE_TOOBIG, "its size or its span exceeds the address space");
    else
        soft_error(call, QMP_NOMEM_ERR, "out of memory");
    return NULL;
}

static QMP_msgmem_t declare(const char *call, const void *base, int count,
                            struct vector (*vector_at)(const void *source, size_t index),
                            const void *source)
{
    api_enter();
    struct layout *layout = slab_take(&msgmems);
    enum layout_result result = layout
                                    ? layout_build(layout, base, (size_t)count, vector_at, source)
                                    : LAYOUT_OUT_OF_MEMORY;

    if (layout && result != LAYOUT_BUILT)
        slab_give(&msgmems, layout);
    api_leave();
    return result == LAYOUT_BUILT ? (QMP_msgmem_t)layout : report_failure(call, result);
}

static QMP_msgmem_t declare_strided(const char *call, const struct strided_arrays *arrays, int n)
{
    for (int i = 0; i < n; i++)
        if (check_count(call, arrays->blocks[i], "the number of blocks") ||
            (arrays->block[i] && arrays->blocks[i] && check_pointer(call, arrays->base[i], "base")))
            return NULL;
    return declare(call, arrays->origin, n, strided_vector, arrays);
}

QMP_msgmem_t PQMP_declare_msgmem(const void *base, size_t bytes)
{
    if (check_running(CALL) || (bytes && check_pointer(CALL, base, "base")))
        return NULL;
    if (unlikely(bytes > PTRDIFF_MAX))
        return report_failure(CALL, LAYOUT_OVERFLOWS);
    api_enter();
    struct layout *layout = slab_take(&msgmems);

    api_leave();
    if (unlikely(!layout))
        return report_failure(CALL, LAYOUT_OUT_OF_MEMORY);
    layout_init_contiguous(layout, base, bytes);
    return (QMP_msgmem_t)layout;
}
EXPORT(declare_msgmem);

QMP_msgmem_t PQMP_declare_strided_msgmem(void *base, size_t block, int blocks, ptrdiff_t stride)
{
    if (check_running(CALL))
        return NULL;
    return declare_strided(CALL, &(struct strided_arrays){base, &base, &block, &blocks, &stride},
                           1);
}
EXPORT(declare_strided_msgmem);

QMP_msgmem_t PQMP_declare_strided_array_msgmem(void *base[], size_t block[], int blocks[],
                                               ptrdiff_t stride[], int n)
{
    if (check_running(CALL) || check_array(CALL, base, "base", n) ||
        check_array(CALL, block, "block", n) || check_array(CALL, blocks, "blocks", n) ||
        check_array(CALL, stride, "stride", n))
        return NULL;
    return declare_strided(
        CALL, &(struct strided_arrays){n ? base[0] : NULL, base, block, blocks, stride}, n);
}
EXPORT(declare_strided_array_msgmem);

QMP_msgmem_t PQMP_declare_indexed_msgmem(void *base, int length[], int index[], int element_size,
                                         int n)
{
    if (check_running(CALL) || check_count(CALL, element_size, "the element size") ||
        check_array(CALL, length, "length", n) || check_array(CALL, index, "index", n))
        return NULL;
    for (int i = 0; i < n; i++)
        if (check_count(CALL, length[i], "a length") ||
            (length[i] && element_size && check_pointer(CALL, base, "base")))
            return NULL;
    return declare(CALL, base, n, indexed_vector,
                   &(struct indexed_blocks){length, index, element_size});
}
EXPORT(declare_indexed_msgmem);

void PQMP_free_msgmem(QMP_msgmem_t msgmem)
{
    struct layout *layout = msgmem && may_free() ? live_layout(CALL, msgmem) : NULL;

    if (!layout)
        return;
    api_enter();
    layout_release(layout);
    slab_give(&msgmems, layout);
    api_leave();
}
EXPORT(free_msgmem);
