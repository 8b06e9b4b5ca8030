#include "mem/pool.h"
#include "base/counters.h"
#include "check.h"
#include "mem/segment.h"

#include <sys/stat.h>

enum { LIVE = 200 };

static void churn(uint64_t seed)
{
    struct {
        struct block *block;
        size_t bytes;
    } live[LIVE] = {0};

    for (int step = 0; step < 20000; step++) {
        size_t which = random_below(&seed, LIVE);
        size_t bytes = 1 + random_below(&seed, (size_t)1 << random_below(&seed, 22));

        if (live[which].block)
            pool_free(live[which].block);
        struct block *block = pool_allocate(bytes, 0);

        CHECK(block && (uintptr_t)block->data % CACHE_LINE == 0);
        CHECK(segment_containing(block->data, bytes) == block->segment);
        live[which].block = block;
        live[which].bytes = bytes;
        for (size_t other = 0; other < LIVE; other++)
            CHECK(other == which || !live[other].block ||
                  live[other].block->data + live[other].bytes <= block->data ||
                  block->data + bytes <= live[other].block->data);
    }
    for (size_t i = 0; i < LIVE; i++)
        pool_free(live[i].block);
}

TEST(blocks_never_overlap_and_free_space_is_joined_again)
{
    for (uint64_t seed = 0; seed < 3; seed++)
        churn(seed);
    uint64_t allocations = counters[COUNTER_ALLOCATIONS];
    struct block *whole = pool_allocate(SEGMENT_UNIT, 0);

    CHECK(whole->start == whole->segment->range.start);
    CHECK_EQUAL(counters[COUNTER_ALLOCATIONS], allocations);
    pool_free(whole);
}

TEST(a_very_large_block_goes_back_to_the_system)
{
    struct block *block = pool_allocate(40 * MIB, 0);
    int file = block->segment->range.file;
    const char *start = block->data;
    struct stat used, freed;

    block->data[0] = block->data[39 * MIB] = 1;
    CHECK(fstat(file, &used) == 0);
    pool_free(block);
    CHECK(fstat(file, &freed) == 0 && freed.st_blocks < used.st_blocks);
    CHECK(!segment_containing(start, 1));
    pool_free(pool_allocate(40 * MIB, 0));
    CHECK(fstat(file, &used) == 0 && used.st_size == freed.st_size);
}

TEST(a_block_that_was_just_freed_is_dead_until_it_is_taken_again)
{
    struct block *first = pool_allocate(4000, 0), *second = pool_allocate(4000, 0);
    const char *start = second->start;

    pool_free(first);
    pool_free(second);
    CHECK(!pool_block_is_live(first) && !pool_block_is_live(second));
    struct block *again = pool_allocate(4001, 8);

    CHECK(again->data == start && pool_block_is_live(again) && !pool_block_is_live(first));
    pool_free(again);
    again = pool_allocate(4000, 4096);
    CHECK((uintptr_t)again->data % 4096 == 0 && again->data + 4000 <= again->start + again->bytes);
    pool_free(again);
}
