#include "dt/iter.h"

#include "dt/copy.h"

static size_t left_in_block(const struct iter *iter)
{
    assert(iter->within < iter->vector->block);
    return iter->vector->block - iter->within;
}

static char *iter_address(const struct iter *iter)
{
    const struct vector *vector = iter->vector;

    return address_at(iter->base, vector->offset + (ptrdiff_t)iter->block * vector->stride +
                                      (ptrdiff_t)iter->within);
}

static void skip_blocks(struct iter *iter, size_t blocks)
{
    iter->within = 0;
    iter->block += blocks;
    if (iter->block == iter->vector->count) {
        iter->block = 0;
        iter->vector++;
    }
}

/* How many elements of this length lie evenly spaced ahead: whole blocks, or parts of one block. */
static size_t elements_ahead(const struct iter *iter, size_t element)
{
    if (element == iter->vector->block)
        return iter->vector->count - iter->block;
    return left_in_block(iter) / element;
}

static ptrdiff_t element_spacing(const struct iter *iter, size_t element)
{
    return element == iter->vector->block ? iter->vector->stride : (ptrdiff_t)element;
}

static void skip_elements(struct iter *iter, size_t element, size_t count)
{
    if (element == iter->vector->block)
        skip_blocks(iter, count);
    else if ((iter->within += element * count) == iter->vector->block)
        skip_blocks(iter, 1);
}

static inline void walk(struct iter *to, struct iter *from, size_t bytes,
                        void (*copy_with)(const struct strided_copy *copy))
{
    while (bytes) {
        size_t element = min_size(bytes, min_size(left_in_block(to), left_in_block(from)));
        size_t count = min_size(
            bytes / element, min_size(elements_ahead(to, element), elements_ahead(from, element)));

        copy_with(&(struct strided_copy){iter_address(to), element_spacing(to, element),
                                         iter_address(from), element_spacing(from, element),
                                         element, count});
        skip_elements(to, element, count);
        skip_elements(from, element, count);
        bytes -= element * count;
    }
}

void iter_copy(struct iter *to, struct iter *from, size_t bytes)
{
    walk(to, from, bytes, copy_blocks);
}

void iter_copy_prefetching(struct iter *to, struct iter *from, size_t bytes)
{
    walk(to, from, bytes, copy_blocks_prefetching);
}

void iter_copy_string(struct iter *to, struct iter *from, size_t bytes)
{
    walk(to, from, bytes, copy_blocks_string);
}

void iter_copy_nt(struct iter *to, struct iter *from, size_t bytes)
{
    walk(to, from, bytes, copy_blocks_nt);
}

void iter_skip(struct iter *iter, size_t bytes)
{
    while (bytes) {
        size_t element = min_size(bytes, left_in_block(iter));
        size_t count = min_size(bytes / element, elements_ahead(iter, element));

        skip_elements(iter, element, count);
        bytes -= element * count;
    }
}

void iter_pack(void *to, struct iter *from, size_t bytes)
{
    struct layout packed = layout_contiguous(to, bytes);
    struct iter iter = iter_begin(&packed);

    iter_copy_prefetching(&iter, from, bytes);
}

void iter_unpack(struct iter *to, const void *from, size_t bytes)
{
    struct layout packed = layout_contiguous(from, bytes);
    struct iter iter = iter_begin(&packed);

    iter_copy_prefetching(to, &iter, bytes);
}

char *iter_next_block(struct iter *iter, size_t *bytes)
{
    char *start = iter_address(iter);

    *bytes = left_in_block(iter);
    skip_blocks(iter, 1);
    return start;
}
