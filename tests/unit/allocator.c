#include "mem/allocator.h"
#include "base/counters.h"
#include "check.h"
#include "mem/arena.h"
#include "mem/device_pool.h"
#include "mem/private_block.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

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
            block_free(live[which].block);
        struct block *block = block_allocate(bytes, 0);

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
        block_free(live[i].block);
}

TEST(blocks_never_overlap_and_free_space_is_joined_again)
{
    for (uint64_t seed = 0; seed < 3; seed++)
        churn(seed);
    uint64_t allocations = counters[COUNTER_ALLOCATIONS];
    struct block *whole = block_allocate(SEGMENT_UNIT, 0);

    CHECK(whole->start == whole->segment->range.start);
    CHECK_EQUAL(counters[COUNTER_ALLOCATIONS], allocations);
    block_free(whole);
}

static bool is_mapped(char *start)
{
    return msync(start, 1, MS_ASYNC) == 0;
}

TEST(a_field_is_private_and_goes_back_to_the_system_beyond_the_cache)
{
    struct block *field = block_allocate(SHARED_BLOCK_MAX + 1, 0);
    struct block *huge = block_allocate(PRIVATE_CACHE_BYTES + 1, 0);
    char *kept = field->data, *returned = huge->data;

    CHECK(!segment_containing(kept, 1) && !segment_containing(returned, 1));
    block_free(field);
    block_free(huge);
    CHECK(is_mapped(kept) && !is_mapped(returned) && !allocator_owns(field));
    CHECK((field = block_allocate(SHARED_BLOCK_MAX + 1, 0))->data == kept);
    block_free(field);
    block_free(block_allocate(PRIVATE_CACHE_BYTES, 0));
    CHECK(!is_mapped(kept));
}

TEST(small_fields_leave_room_for_buffers_and_a_full_arena_spills_over)
{
    struct block *fields[40], *buffers[200];
    size_t shared = 0;

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        CHECK((fields[i] = block_allocate(2 * MIB, 0)));
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        CHECK((buffers[i] = block_allocate(200 * KIB, 100)));
        CHECK((uintptr_t)buffers[i]->data % 100 == 0);
        shared += segment_containing(buffers[i]->data, 200 * KIB) ? 200 * KIB : 0;
    }
    CHECK(shared > ARENA_BYTES / 5 && shared < COUNT_OF(buffers) * 200 * KIB);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        block_free(fields[i]);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        block_free(buffers[i]);
}

static void *fill_own_cache(void *is_shared)
{
    struct block *blocks[4];

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = block_allocate(250 * KIB, 0);
    *(bool *)is_shared = blocks[3]->pool != NULL;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        block_free(blocks[i]);
    return NULL;
}

TEST(a_thread_that_exits_gives_back_what_it_has_kept)
{
    for (size_t life = 0; life < 2 * ARENA_BYTES / MIB; life++) {
        bool is_shared = false;
        pthread_t thread;

        CHECK(pthread_create(&thread, NULL, fill_own_cache, &is_shared) == 0);
        CHECK(pthread_join(thread, NULL) == 0 && is_shared);
    }
}

static struct segment *retired;

static bool acquire(UNUSED struct memory_source *source, struct memory_range *range)
{
    return (range->start = pages_map(range->bytes)) != NULL;
}

static void retire(struct segment *segment)
{
    retired = segment;
}

TEST(a_very_large_block_of_a_gpus_pool_is_kept_until_the_pool_is_trimmed)
{
    static struct device_pool pool;

    device_pool_init(&pool, (struct memory_source){MEMORY_HOST, acquire, retire});
    struct block *block = device_pool_allocate(&pool, 39 * MIB, 0);
    char *start = block->data;

    CHECK(block->segment->range.bytes == 40 * MIB && device_pool_owns(block));
    device_pool_free(block);
    CHECK(!retired && segment_containing(start, 1));
    device_pool_trim(&pool);
    CHECK(retired && retired->range.start == start && !segment_containing(start, 1));
    CHECK(munmap(start, 40 * MIB) == 0);
    free(retired);
}

TEST(a_block_that_was_just_freed_is_dead_until_it_is_taken_again)
{
    struct block *first = block_allocate(4000, 0), *second = block_allocate(4000, 0);
    const char *start = second->start;

    block_free(first);
    block_free(second);
    CHECK(!allocator_owns(first) && !allocator_owns(second));
    struct block *again = block_allocate(4001, 8);

    CHECK(again->data == start && allocator_owns(again) && !allocator_owns(first));
    block_free(again);
    again = block_allocate(4000, 4096);
    CHECK((uintptr_t)again->data % 4096 == 0 && again->data + 4000 <= again->start + again->bytes);
    block_free(again);
}
