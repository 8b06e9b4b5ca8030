#include "dt/iter.h"

#include "dt/copy.h"

static size_t left_in_block(const struct cursor *cursor)
{
    return cursor->run->block - cursor->within;
}

static char *cursor_address(const struct cursor *cursor)
{
    const struct run *run = cursor->run;

    return address_at(cursor->base, run->offset + (ptrdiff_t)cursor->block * run->stride +
                                        (ptrdiff_t)cursor->within);
}

static void skip_blocks(struct cursor *cursor, size_t blocks)
{
    cursor->within = 0;
    cursor->block += blocks;
    if (cursor->block == cursor->run->count) {
        cursor->block = 0;
        cursor->run++;
    }
}

/* How many pieces of this length lie evenly spaced ahead: whole blocks, or parts of one block. */
static size_t pieces_ahead(const struct cursor *cursor, size_t piece)
{
    if (piece == cursor->run->block)
        return cursor->run->count - cursor->block;
    return left_in_block(cursor) / piece;
}

static ptrdiff_t piece_spacing(const struct cursor *cursor, size_t piece)
{
    return piece == cursor->run->block ? cursor->run->stride : (ptrdiff_t)piece;
}

static void skip_pieces(struct cursor *cursor, size_t piece, size_t count)
{
    if (piece == cursor->run->block)
        skip_blocks(cursor, count);
    else if ((cursor->within += piece * count) == cursor->run->block)
        skip_blocks(cursor, 1);
}

static inline void walk(struct cursor *to, struct cursor *from, size_t bytes,
                        void (*copy)(const struct pieces *pieces))
{
    while (bytes) {
        size_t piece = min_size(bytes, min_size(left_in_block(to), left_in_block(from)));
        size_t count =
            min_size(bytes / piece, min_size(pieces_ahead(to, piece), pieces_ahead(from, piece)));

        copy(&(struct pieces){cursor_address(to), piece_spacing(to, piece), cursor_address(from),
                              piece_spacing(from, piece), piece, count});
        skip_pieces(to, piece, count);
        skip_pieces(from, piece, count);
        bytes -= piece * count;
    }
}

void cursor_copy(struct cursor *to, struct cursor *from, size_t bytes)
{
    walk(to, from, bytes, copy_pieces);
}

void cursor_prefetch(struct cursor *to, struct cursor *from, size_t bytes)
{
    walk(to, from, bytes, prefetch_pieces);
}

void cursor_string_copy(struct cursor *to, struct cursor *from, size_t bytes)
{
    walk(to, from, bytes, string_copy_pieces);
}

void cursor_stream(struct cursor *to, struct cursor *from, size_t bytes)
{
    walk(to, from, bytes, stream_pieces);
}

void cursor_skip(struct cursor *cursor, size_t bytes)
{
    while (bytes) {
        size_t piece = min_size(bytes, left_in_block(cursor));
        size_t count = min_size(bytes / piece, pieces_ahead(cursor, piece));

        skip_pieces(cursor, piece, count);
        bytes -= piece * count;
    }
}

void cursor_pack(void *to, struct cursor *from, size_t bytes)
{
    struct layout packed = layout_contiguous(to, bytes);
    struct cursor cursor = cursor_at_start(&packed);

    cursor_prefetch(&cursor, from, bytes);
}

void cursor_unpack(struct cursor *to, const void *from, size_t bytes)
{
    struct layout packed = layout_contiguous(from, bytes);
    struct cursor cursor = cursor_at_start(&packed);

    cursor_prefetch(to, &cursor, bytes);
}

char *cursor_next_block(struct cursor *cursor, size_t *bytes)
{
    char *start = cursor_address(cursor);

    *bytes = left_in_block(cursor);
    skip_blocks(cursor, 1);
    return start;
}
