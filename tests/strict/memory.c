#include "memory.h"

#include "buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { REMOTE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE };

size_t longest_request;

static size_t charged;
static struct {
    const char *start;
    size_t bytes;
    unsigned access;
} last;

/* Root is exempt. */
bool memory_charge(size_t bytes)
{
    struct rlimit limit;

    CHECK(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    bytes = pages_under(NULL, bytes);
    if (geteuid() != 0 && charged + bytes > limit.rlim_cur) {
        errno = ENOMEM;
        return false;
    }
    charged += bytes;
    return true;
}

void memory_refund(size_t bytes)
{
    charged -= pages_under(NULL, bytes);
}

size_t pages_under(const void *start, size_t bytes)
{
    size_t page = (size_t)getpagesize();

    return align_up((uintptr_t)start % page + bytes, page);
}

static bool is_in_pool(const void *start, size_t bytes)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], *end;
    bool is_found = false;

    CHECK(maps);
    while (!is_found && fgets(line, sizeof line, maps))
        is_found = strtoull(line, &end, 16) <= (uintptr_t)start &&
                   (uintptr_t)start + bytes <= strtoull(end + 1, NULL, 16) &&
                   strstr(line, "qmp-pool");
    fclose(maps);
    return is_found;
}

void memory_check_rights(const void *start, size_t bytes, unsigned access)
{
    access &= ~(unsigned)IBV_ACCESS_RELAXED_ORDERING;
    CHECK(!(access & ~(unsigned)(REMOTE | IBV_ACCESS_LOCAL_WRITE)));
    CHECK((access & REMOTE) != REMOTE || is_in_pool(start, bytes));
    CHECK(last.start || !(access & REMOTE)); /* the first is of the packet slots */
    last.start = start;
    last.bytes = bytes;
    last.access = access;
}

TEST(a_buffer_gets_only_the_rights_that_it_needs)
{
    static const struct {
        enum shape shape;
        bool is_send;
        unsigned access;
    } cases[] = {
        {CONTIGUOUS, true, IBV_ACCESS_REMOTE_READ},
        {CONTIGUOUS, false, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE},
        {LONG_STRIDED, true, 0},
        {LONG_STRIDED, false, IBV_ACCESS_LOCAL_WRITE},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer buffer = buffer_create(HEAP, cases[i].shape, 48 * KIB);
        size_t before = charged;
        QMP_msghandle_t handle =
            (cases[i].is_send ? QMP_declare_send_to : QMP_declare_receive_from)(buffer.msgmem,
                                                                                next_rank, 0);

        test_context("case %zu", i);
        CHECK(last.start == buffer.storage + buffer.blocks->offset);
        CHECK_EQUAL(last.access, cases[i].access);
        CHECK(cases[i].shape != CONTIGUOUS || last.bytes == buffer.bytes);
        before = max_size(before, charged - pages_under(last.start, last.bytes));
        QMP_free_msghandle(handle);
        CHECK_EQUAL(charged, before);
        buffer_destroy(&buffer);
    }
}

TEST(a_message_is_split_at_the_limit_of_the_device)
{
    for (size_t excess = 0; excess <= 1; excess++) {
        size_t bytes = min_size(longest_request, 1024 * MIB) + excess;
        struct ring_pair pair = ring_pair_declare(buffer_create(HEAP, CONTIGUOUS, bytes),
                                                  buffer_create(HEAP, CONTIGUOUS, bytes));
        uint64_t split = counter("split_messages");

        ring_pair_run(&pair, TOGETHER);
        split = counter("split_messages") - split;
        CHECK_OK(QMP_sum_uint64_t(&split));
        CHECK_EQUAL(split, excess * (size_t)ranks);
        ring_pair_free(&pair);
    }
}
