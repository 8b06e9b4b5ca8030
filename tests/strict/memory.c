#include "memory.h"

#include "buffer.h"
#include "inject.h"
#include "pages.h"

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

void memory_uncharge(size_t bytes)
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
                   (uintptr_t)start + bytes <= strtoull(end + 1, NULL, 16) && strstr(line, "/SYSV");
    fclose(maps);
    return is_found;
}

void memory_check_rights(const void *start, size_t bytes, unsigned access)
{
    static bool has_gates;

    /* The one region that the processor reads without a completion comes after the slots. */
    if (!(access & IBV_ACCESS_RELAXED_ORDERING) && access & REMOTE) {
        CHECK(last.start && !has_gates && bytes <= 64 * KIB);
        has_gates = true;
        return;
    }
    access &= ~(unsigned)IBV_ACCESS_RELAXED_ORDERING;
    CHECK(!(access & ~(unsigned)(REMOTE | IBV_ACCESS_LOCAL_WRITE)));
    CHECK(!adapter_is("no_fork_protection") || !last.start || is_in_pool(start, bytes));
    CHECK(last.start || !(access & REMOTE)); /* the first is of the packet slots */
    last.start = start;
    last.bytes = bytes;
    last.access = access;
}

/* Both ranks of a pair have the same case, and an allocated buffer at its other end. */
TEST(a_buffer_gets_only_the_rights_that_it_needs)
{
    enum { BLOCK = 4 * KIB, BLOCKS = 12, BYTES = BLOCK * BLOCKS };
    static const struct {
        ptrdiff_t stride;
        bool is_send;
        unsigned remote_access;
    } cases[] = {
        {BLOCK, true, IBV_ACCESS_REMOTE_READ},
        {BLOCK, false, IBV_ACCESS_REMOTE_WRITE},
        {2L * BLOCK, true, IBV_ACCESS_REMOTE_READ},
        {2L * BLOCK, false, IBV_ACCESS_REMOTE_WRITE},
    };
    struct buffer other = buffer_create(POOL, CONTIGUOUS, BYTES);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t span = (BLOCKS - 1) * (size_t)cases[i].stride + BLOCK;
        char *memory = pages_map_apart(span);
        QMP_msgmem_t own = QMP_declare_strided_msgmem(memory, BLOCK, BLOCKS, cases[i].stride);
        QMP_msghandle_t parts[] = {
            QMP_declare_send_to(cases[i].is_send ? own : other.msgmem, next_rank, 0),
            QMP_declare_receive_from(cases[i].is_send ? other.msgmem : own, previous_rank, 0)};
        QMP_msghandle_t both = QMP_declare_multiple(parts, 2);

        test_context("case %zu", i);
        for (int start = 0; start < 2; start++) {
            CHECK_OK(QMP_start(both));
            CHECK_OK(QMP_wait(both));
        }
        CHECK(last.start == memory && last.bytes == span);
        CHECK_EQUAL(last.access, IBV_ACCESS_LOCAL_WRITE | cases[i].remote_access);
        size_t before = charged - span;

        pages_unmap_apart(memory, span);
        QMP_free_msghandle(both);
        CHECK_EQUAL(charged, before);
        QMP_free_msgmem(own);
    }
    buffer_destroy(&other);
}

TEST(a_message_is_split_at_the_limit_of_the_device)
{
    for (size_t excess = 0; excess <= 1; excess++) {
        size_t bytes = min_size(longest_request, 1024 * MIB) + excess;
        struct ring_pair pair = ring_pair_declare(buffer_create(HEAP, CONTIGUOUS, bytes),
                                                  buffer_create(HEAP, CONTIGUOUS, bytes));

        ring_pair_run(&pair, TOGETHER); /* the second start registers them */
        uint64_t split = counter("split_messages");

        ring_pair_run(&pair, TOGETHER);
        split = counter("split_messages") - split;
        CHECK_OK(QMP_sum_uint64_t(&split));
        CHECK_EQUAL(split, excess * (size_t)ranks);
        ring_pair_free(&pair);
    }
}
