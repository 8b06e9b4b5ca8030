/* The PMI stream, in pieces whose length the first byte gives, and the maps of ranks in it. */
#include "rte/pmi_line.h"
#include "fuzz.h"
#include "rte/rank_map.h"

#include <sys/socket.h>
#include <unistd.h>

enum { JOB_SIZE = 40, OWN_RANK = 17 };

static void check_map(size_t (*read_map)(const char *text, int rank, int size, int *ranks),
                      const char *text)
{
    size_t count = read_map(text, OWN_RANK, JOB_SIZE, NULL);
    bool has_own = false;

    if (!count)
        return;
    int *ranks = calloc(count, sizeof *ranks);

    REQUIRE(ranks && read_map(text, OWN_RANK, JOB_SIZE, ranks) == count);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(ranks[i] >= 0 && ranks[i] < JOB_SIZE);
        has_own |= ranks[i] == OWN_RANK;
    }
    REQUIRE(has_own);
    free(ranks);
}

static void check_line(const char *line)
{
    char value[PMI_VALUE_BYTES + 1], short_value[4];
    int64_t number;

    REQUIRE(!strchr(line, '\n'));
    pmi_field_integer(line, "rc", &number);
    if (pmi_field(line, "cmd", short_value, sizeof short_value))
        REQUIRE(pmi_field_is(line, "cmd", short_value));
    if (!pmi_field(line, "value", value, sizeof value))
        return;
    REQUIRE(!strchr(value, ' ') && strstr(line, value));
    check_map(rank_map_from_vector, value);
    check_map(rank_map_from_list, value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char line[PMI_LINE_BYTES];
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    struct pmi_stream stream = {.socket = ends[0]};

    for (size_t done = 1, piece; done < size; done += piece) {
        piece = min_size(size - done, 1 + (size_t)data[0]);
        REQUIRE(write(ends[1], data + done, piece) == (ssize_t)piece);
        if (!pmi_receive(&stream))
            break;
        while (pmi_take_line(&stream, line))
            check_line(line);
    }
    close(ends[0]);
    close(ends[1]);
    return 0;
}
