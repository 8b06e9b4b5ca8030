#include "config/rank_list.h"

#include "base/parse.h"

#include <string.h>

enum { ITEM_BYTES = 64 };

struct bound {
    int64_t rank;
    bool is_number;
};

static bool parse_bound(const char *text, int size, struct bound *bound)
{
    *bound = (struct bound){size - 1, false};
    if (parse_is_word(text, "middle"))
        bound->rank /= 2;
    else if (!parse_is_word(text, "end"))
        return bound->is_number = parse_integer(text, &bound->rank) && bound->rank >= 0;
    return true;
}

static enum rank_match match_item(char *item, int rank, int size)
{
    char *dash = strchr(item, '-');
    struct bound first, last;

    if (parse_is_word(item, "all"))
        return RANKS_ALL;
    if (dash)
        *dash = '\0';
    if (!parse_bound(item, size, &first) || !parse_bound(dash ? dash + 1 : item, size, &last))
        return RANKS_MALFORMED;
    /* "4-middle" is merely empty in a small job, but "4-2" is a mistake in any. */
    if (first.is_number && last.is_number && first.rank > last.rank)
        return RANKS_MALFORMED;
    return first.rank <= rank && rank <= last.rank ? RANKS_INCLUDE : RANKS_EXCLUDE;
}

enum rank_match rank_list_match(const char *list, int rank, int size)
{
    enum rank_match widest = RANKS_EXCLUDE;
    char item[ITEM_BYTES];

    while (list) {
        if (!parse_next_item(&list, ",", item, sizeof item))
            return RANKS_MALFORMED;
        enum rank_match match = match_item(item, rank, size);

        if (match == RANKS_MALFORMED)
            return match;
        if (match > widest)
            widest = match;
    }
    return widest;
}
