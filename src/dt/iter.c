#include "dt/iter.h"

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
    return iter_left_in_block(iter) / element;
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

void iter_copy(struct iter *to, struct iter *from, size_t bytes, enum copy_style style)
{
    while (bytes) {
        size_t element =
            min_size(bytes, min_size(iter_left_in_block(to), iter_left_in_block(from)));
        size_t count = min_size(
            bytes / element, min_size(elements_ahead(to, element), elements_ahead(from, element)));

        copy_blocks(&(struct strided_copy){iter_address(to), element_spacing(to, element),
                                           iter_address(from), element_spacing(from, element),
                                           element, count},
                    style);
        skip_elements(to, element, count);
        skip_elements(from, element, count);
        bytes -= element * count;
    }
}

void iter_skip(struct iter *iter, size_t bytes)
{
    while (bytes) {
        size_t element = min_size(bytes, iter_left_in_block(iter));
        size_t count = min_size(bytes / element, elements_ahead(iter, element));

        skip_elements(iter, element, count);
        bytes -= element * count;
    }
}

char *iter_take(struct iter *iter, size_t bytes)
{
    char *start = iter_address(iter);

    assert(bytes <= iter_left_in_block(iter));
    if ((iter->within += bytes) == iter->vector->block)
        skip_blocks(iter, 1);
    return start;
}
