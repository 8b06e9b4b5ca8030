#include "mem/allocator.h"

#include "mem/arena.h"
#include "mem/pool.h"
#include "mem/private_block.h"

#include <pthread.h>

/* Long blocks may well be small fields, and must leave room for the buffers that come later. */
#define LONG_BLOCK_MIN MIB
#define LONG_BLOCKS_LIMIT (ARENA_BYTES / 4 * 3)

#define CACHE_BYTES MIB
#define CACHED_BLOCK_MAX (CACHE_BYTES / 4)

enum { CACHE_CLASSES = 4 * 12 + 1 };

_Static_assert(CACHE_LINE << CACHE_CLASSES / 4 == CACHED_BLOCK_MAX, "one class each");

/* Short shared blocks that have been freed. */
struct block_cache {
    size_t room; /* for a thread, 0 until its exit handler is installed */
    struct block *by_class[CACHE_CLASSES];
};

static _Thread_local struct block_cache thread_cache;
static struct block_cache scratch_cache = {CACHE_BYTES}; /* under the library's lock */

/* Guards the variables below. It is never held while the library's lock is taken. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct slab records = SLAB_OF(struct block);
static struct pool shared = {&records};
static struct block *first_blocks[COUNT_OF(arena.by_unit)]; /* of each segment */
static size_t segment_count;
static pthread_key_t exit_key;
static bool has_exit_key;

/* ---- The caches ---- */

static void flush(struct block_cache *cache)
{
    for (size_t i = 0; i < CACHE_CLASSES; i++) {
        for (struct block *block; (block = cache->by_class[i]);) {
            cache->by_class[i] = block->next_cached;
            cache->room += block->bytes;
            block->is_cached = false;
            pool_give(block);
        }
    }
}

static void on_thread_exit(UNUSED void *cache)
{
    pthread_mutex_lock(&mutex);
    flush(&thread_cache);
    pthread_mutex_unlock(&mutex);
    thread_cache.room = 0;
}

static void make_room(struct block_cache *cache)
{
    flush(cache);
    if (cache->room)
        return;
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, on_thread_exit) == 0;
    if (has_exit_key && pthread_setspecific(exit_key, cache) == 0)
        cache->room = CACHE_BYTES;
}

/* The library may be unloaded before a thread exits. */
__attribute__((destructor)) static void forget_thread_exits(void)
{
    pthread_mutex_lock(&mutex);
    if (has_exit_key)
        pthread_key_delete(exit_key);
    has_exit_key = false;
    pthread_mutex_unlock(&mutex);
}

/* ---- Allocating ---- */

static bool grow_arena(size_t length)
{
    struct block *record = slab_take(&records);
    struct segment *segment = record ? arena_grow(length) : NULL;

    if (segment)
        pool_add_segment(&shared, segment, first_blocks[segment_count++] = record);
    else if (record)
        slab_give(&records, record);
    return segment != NULL;
}

static struct block *take_shared(struct block_cache *cache, size_t length)
{
    if (length > SHARED_BLOCK_MAX ||
        (length > LONG_BLOCK_MIN && shared.used_bytes + length > LONG_BLOCKS_LIMIT))
        return NULL;
    struct block *block = pool_take(&shared, length);

    if (block)
        return block;
    flush(cache);
    block = pool_take(&shared, length);
    return block || !grow_arena(length) ? block : pool_take(&shared, length);
}

/* Without the mutex, since the kernel may take long. */
static void release(struct list *blocks)
{
    if (list_is_empty(blocks))
        return;
    list_for_each(node, blocks) {
        const struct block *block = container_of(node, struct block, by_age);

        private_memory_release(block->start, block->bytes);
    }
    pthread_mutex_lock(&mutex);
    list_for_each_safe(node, blocks)
        slab_give(&records, container_of(node, struct block, by_age));
    pthread_mutex_unlock(&mutex);
}

void allocator_release_cached(void)
{
    struct list evicted = LIST_EMPTY_AT(evicted);

    pthread_mutex_lock(&mutex);
    private_cache_flush(&evicted);
    pthread_mutex_unlock(&mutex);
    release(&evicted);
}

static struct block *create_private(size_t length)
{
    char *start = private_memory_acquire(length);

    if (!start) {
        allocator_release_cached();
        start = private_memory_acquire(length);
    }
    if (!start)
        return NULL;
    pthread_mutex_lock(&mutex);
    struct block *block = slab_take(&records);

    pthread_mutex_unlock(&mutex);
    if (block)
        *block = (struct block){.start = start, .bytes = length};
    else
        private_memory_release(start, length);
    return block;
}

static NOINLINE struct block *allocate_slowly(struct block_cache *cache, size_t length)
{
    if (!length)
        return NULL;
    pthread_mutex_lock(&mutex);
    struct block *block = take_shared(cache, length);

    if (!block && (block = private_cache_take(length)))
        block->is_cached = false;
    pthread_mutex_unlock(&mutex);
    return block ? block : create_private(length);
}

static inline struct block *take_cached(struct block_cache *cache, size_t length)
{
    if (length - 1 >= CACHED_BLOCK_MAX)
        return NULL;
    struct block **newest = &cache->by_class[block_size_class(length)];
    struct block *block = *newest;

    if (!block || block->bytes < length)
        return NULL;
    *newest = block->next_cached;
    cache->room += block->bytes;
    block->is_cached = false;
    return block;
}

static inline struct block *allocate(struct block_cache *cache, size_t bytes, size_t alignment)
{
    size_t length = block_length_for(bytes, alignment);
    struct block *block = take_cached(cache, length);

    return likely(block) || (block = allocate_slowly(cache, length)) ? block_align(block, alignment)
                                                                     : NULL;
}

struct block *block_allocate(size_t bytes, size_t alignment)
{
    return allocate(&thread_cache, bytes, alignment);
}

struct block *scratch_allocate(size_t bytes)
{
    return allocate(&scratch_cache, bytes, 0);
}

/* ---- Freeing ---- */

static inline bool suits_cache(const struct block *block)
{
    return block->pool && block->bytes <= CACHED_BLOCK_MAX;
}

static inline bool put_in_cache(struct block_cache *cache, struct block *block)
{
    if (!suits_cache(block) || block->bytes > cache->room)
        return false;
    struct block **newest = &cache->by_class[block_size_class(block->bytes)];

    block->is_cached = true;
    block->next_cached = *newest;
    *newest = block;
    cache->room -= block->bytes;
    return true;
}

static NOINLINE void free_slowly(struct block_cache *cache, struct block *block)
{
    struct list evicted = LIST_EMPTY_AT(evicted);

    pthread_mutex_lock(&mutex);
    if (suits_cache(block))
        make_room(cache);
    if (!block->pool) {
        block->is_cached = true;
        private_cache_put(block, &evicted);
    } else if (!put_in_cache(cache, block)) {
        pool_give(block);
    }
    pthread_mutex_unlock(&mutex);
    release(&evicted);
}

void block_free(struct block *block)
{
    if (unlikely(!put_in_cache(&thread_cache, block)))
        free_slowly(&thread_cache, block);
}

void scratch_free(struct block *block)
{
    if (unlikely(!put_in_cache(&scratch_cache, block)))
        free_slowly(&scratch_cache, block);
}

bool allocator_owns(const struct block *block)
{
    return slab_is_live(&records, block) && !block->is_free && !block->is_cached;
}

/* ---- Forking ---- */

static void before_fork(void)
{
    pthread_mutex_lock(&mutex);
    arena_snapshot_begin();
    for (size_t i = 0; i < segment_count; i++)
        for (const struct block *block = first_blocks[i]; block; block = block->above)
            if (!block->is_free)
                arena_snapshot_add(block->start, block->bytes);
}

static void after_fork_in_parent(void)
{
    arena_snapshot_discard();
    pthread_mutex_unlock(&mutex);
}

static void after_fork_in_child(void)
{
    arena_snapshot_install();
    pthread_mutex_unlock(&mutex);
}

static bool handles_forks;

/*
 * The handlers that are installed first run nearest to the fork, as malloc's own do. So the
 * program's may use allocated memory, and wait for threads that allocate.
 */
__attribute__((constructor(101))) static void install_fork_handlers(void)
{
    handles_forks = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

bool allocator_handles_forks(void)
{
    return handles_forks;
}
