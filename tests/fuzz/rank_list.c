/* Whether a list is malformed, or means all, does not depend on who reads it. */
#include "config/rank_list.h"
#include "fuzz.h"

#include <limits.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int readers[][2] = {{0, 8}, {3, 8}, {7, 8}, {0, 1}, {INT_MAX - 1, INT_MAX}};
    char *list = text_from(data, size);
    enum rank_match first = rank_list_match(list, 0, 8);

    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        enum rank_match match = rank_list_match(list, readers[i][0], readers[i][1]);

        REQUIRE((match == RANKS_MALFORMED) == (first == RANKS_MALFORMED));
        REQUIRE((match == RANKS_ALL) == (first == RANKS_ALL));
    }
    free(list);
    return 0;
}
