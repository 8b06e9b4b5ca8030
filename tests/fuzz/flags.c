/* A command line, with a word for each line of the input; the first byte is the job's size. */
#include "config/flags.h"
#include "fuzz.h"

enum { WORDS_MAX = 200 };

static void check_fit(const struct flags *flags, int ranks)
{
    int64_t product = 1;

    for (int axis = 0; axis < flags->geometry.count; axis++) {
        REQUIRE(flags->geometry.values[axis] > 0);
        REQUIRE((product *= flags->geometry.values[axis]) <= ranks);
        REQUIRE(!flags->jobs.count || flags->geometry.values[axis] % flags->jobs.values[axis] == 0);
    }
    REQUIRE(!flags->geometry.count || product == ranks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *owned[WORDS_MAX], *words[WORDS_MAX + 1] = {NULL};
    struct flags flags = {0};
    struct errmsg err = {""};
    int count = 0;

    for (size_t start = 1, end; start < size && count < WORDS_MAX; start = end + 1, count++) {
        for (end = start; end < size && data[end] != '\n';)
            end++;
        words[count] = owned[count] = text_from(data + start, end - start);
    }
    if (count && flags_read(&flags, count, words, &err) && flags_fit(&flags, 1 + data[0], &err)) {
        int left = flags_remove(count, words);

        check_fit(&flags, 1 + data[0]);
        REQUIRE(left >= 1 && left <= count && !words[left] && flags_remove(left, words) == left);
    } else {
        REQUIRE(!count || err.text[0]);
    }
    while (count)
        free(owned[--count]);
    return 0;
}
