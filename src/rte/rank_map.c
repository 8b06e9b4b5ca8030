#include "rte/rank_map.h"

#include "base/parse.h"

#include <limits.h>
#include <string.h>

enum { BLOCKS_MAX = 128 }; /* more than fit in a PMI value */

struct block {
    int64_t first_node, nodes, ranks_each;
};

static bool next_number(const char **text, const char *separators, int64_t lowest, int64_t *number)
{
    char item[24];

    return *text && parse_next_item(text, separators, item, sizeof item) &&
           parse_integer(item, number) && *number >= lowest && *number <= INT_MAX;
}

/* Returns how many there are, and in `period` how many ranks they cover. */
static size_t read_blocks(const char *text, struct block blocks[BLOCKS_MAX], int64_t *period)
{
    static const char opening[] = "(vector";
    size_t count = 0;

    if (strncmp(text, opening, strlen(opening)) != 0)
        return 0;
    for (text += strlen(opening); count < BLOCKS_MAX && strncmp(text, ",(", 2) == 0; count++) {
        struct block *block = &blocks[count];

        text += 2;
        if (!next_number(&text, ",", 0, &block->first_node) ||
            !next_number(&text, ",", 1, &block->nodes) ||
            !next_number(&text, ")", 1, &block->ranks_each) || !text)
            return 0;
        *period += block->nodes * block->ranks_each;
        if (*period > INT_MAX)
            return 0;
    }
    return strcmp(text, ")") == 0 ? count : 0;
}

static size_t add_range(int64_t first, int64_t end, int *ranks, size_t count)
{
    for (; first < end; first++, count++)
        if (ranks)
            ranks[count] = (int)first;
    return count;
}

size_t rank_map_from_vector(const char *text, int rank, int size, int *ranks)
{
    struct block blocks[BLOCKS_MAX];
    int64_t period = 0;
    size_t block_count = read_blocks(text, blocks, &period), count = 0, own = 0;

    if (!block_count || !period)
        return 0;
    int64_t place = rank % period;

    for (; own + 1 < block_count && place >= blocks[own].nodes * blocks[own].ranks_each; own++)
        place -= blocks[own].nodes * blocks[own].ranks_each;
    int64_t node = blocks[own].first_node + place / blocks[own].ranks_each;

    for (int64_t start = 0, turn = 0; start < size; turn++) {
        const struct block *block = &blocks[(size_t)turn % block_count];
        int64_t first = start + (node - block->first_node) * block->ranks_each;
        int64_t end = first + block->ranks_each;

        if (node >= block->first_node && node < block->first_node + block->nodes)
            count = add_range(first, end < size ? end : size, ranks, count);
        start += block->nodes * block->ranks_each;
    }
    return count;
}

size_t rank_map_from_list(const char *text, int rank, int size, int *ranks)
{
    bool has_own = false;
    size_t count = 0;

    while (text) {
        bool is_range = text[strcspn(text, ",-")] == '-';
        int64_t first, last;

        if (!next_number(&text, ",-", 0, &first))
            return 0;
        last = first;
        if ((is_range && !next_number(&text, ",", first, &last)) || last >= size)
            return 0;
        has_own |= first <= rank && rank <= last;
        count = add_range(first, last + 1, ranks, count);
    }
    return has_own ? count : 0;
}
