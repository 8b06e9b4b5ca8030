/* The job that the tests of ports and of start-up run. */
#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TEST(print_published_bytes)
{
    printf("published_bytes %" PRIu64 "\n", counter("published_bytes"));
}

/* The messages are long enough for every rail, if QMP_STRIPE_MIN is 16 KiB. */
TEST(all_pairs_exchange)
{
    size_t bytes = 64 * KIB;
    QMP_mem_t *memory = QMP_allocate_memory(2 * bytes);
    char *out = QMP_get_memory_pointer(memory), *in = out + bytes;
    QMP_msgmem_t source = QMP_declare_msgmem(out, bytes), target = QMP_declare_msgmem(in, bytes);

    memset(out, rank + 1, bytes);
    for (int distance = 1; distance < ranks; distance++) {
        int from = (rank + ranks - distance) % ranks;
        QMP_msghandle_t parts[] = {QMP_declare_receive_from(target, from, 0),
                                   QMP_declare_send_to(source, (rank + distance) % ranks, 0)};
        QMP_msghandle_t both = QMP_declare_multiple(parts, 2);

        CHECK_OK(QMP_start(both));
        CHECK_OK(QMP_wait(both));
        CHECK(in[0] == (char)(from + 1) && memcmp(in, in + 1, bytes - 1) == 0);
        QMP_free_msghandle(both);
    }
    QMP_free_msgmem(source);
    QMP_free_msgmem(target);
    QMP_free_memory(memory);
}
