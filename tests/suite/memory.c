/* Pages that change under a handle, forks, and threads that allocate. */
#include "buffer.h"
#include "pages.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The second start registers the buffers, if anything does. */
TEST(a_start_moves_what_is_at_the_address_then)
{
    for (enum replacement how = 0; how < REPLACEMENTS; how++) {
        enum shape shape = how == MAP_OVER ? LONG_STRIDED : CONTIGUOUS;
        struct buffer out = buffer_create_exactly(HEAP, shape, 48 * KIB);
        struct buffer in = buffer_create_exactly(HEAP, CONTIGUOUS, 48 * KIB);
        struct ring_pair pair = ring_pair_declare(out, in);

        test_context("replacement %d", how);
        ring_pair_run(&pair, TOGETHER);
        ring_pair_run(&pair, TOGETHER);
        pages_replace(rank % 2 == (int)how % 2 ? in.storage : out.storage, 48 * KIB, how);
        ring_pair_run(&pair, (enum order)(how % ORDERS));
        ring_pair_free(&pair);
    }
}

static const size_t forked_lengths[] = {100, 300 * KIB, 9 * MIB};

struct forked {
    QMP_mem_t *memory[COUNT_OF(forked_lengths)];
    int go_ahead[2];
};

/* Only the ends of the longest are used, to be quick under emulation. */
static void visit_all(const struct forked *forked, uint64_t seed, bool fills)
{
    for (size_t i = 0; i < COUNT_OF(forked_lengths); i++) {
        size_t bytes = min_size(forked_lengths[i] / 2, 20 * KIB);
        char *first = QMP_get_memory_pointer(forked->memory[i]);
        char *ends[] = {first, first + forked_lengths[i] - bytes};

        for (size_t end = 0; end < COUNT_OF(ends); end++)
            if (fills)
                bytes_fill(ends[end], bytes, seed);
            else
                bytes_check(ends[end], bytes, seed);
    }
}

static void check_grandchild(void *forked)
{
    visit_all(forked, 3, false);
    visit_all(forked, 4, true);
}

/* It also allocates, and frees and finalizes as static destructors do. */
static _Noreturn void run_child(struct forked *forked)
{
    char word;

    CHECK(TEMP_FAILURE_RETRY(read(forked->go_ahead[0], &word, 1)) == 1);
    for (size_t i = 0; i < COUNT_OF(forked_lengths); i++)
        memset(QMP_get_memory_pointer(QMP_allocate_memory(forked_lengths[i])), 1, 100);
    visit_all(forked, 1, false);
    visit_all(forked, 3, true);
    in_forked_child(check_grandchild, forked);
    visit_all(forked, 3, false);
    for (size_t i = 0; i < COUNT_OF(forked_lengths); i++)
        QMP_free_memory(forked->memory[i]);
    QMP_finalize_msg_passing();
    _exit(EXIT_SUCCESS);
}

TEST(a_forked_child_sees_allocated_memory_as_it_was_and_shares_none)
{
    struct forked forked;
    int status;

    for (size_t i = 0; i < COUNT_OF(forked_lengths); i++)
        CHECK((forked.memory[i] = QMP_allocate_memory(forked_lengths[i])));
    CHECK(pipe(forked.go_ahead) == 0);
    visit_all(&forked, 1, true);
    fflush(NULL);
    pid_t child = fork();

    if (child == 0)
        run_child(&forked);
    visit_all(&forked, 2, true);
    CHECK(write(forked.go_ahead[1], "", 1) == 1);
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    CHECK_EQUAL(status, 0);
    visit_all(&forked, 2, false);
    for (size_t i = 0; i < COUNT_OF(forked_lengths); i++)
        QMP_free_memory(forked.memory[i]);
    close(forked.go_ahead[0]);
    close(forked.go_ahead[1]);
}

static _Atomic(QMP_mem_t *) handed_over[16];

/* Each block holds its own name, and is freed by whichever thread comes across it. */
static void *allocate_and_swap(void *seed)
{
    uint64_t rng = (uintptr_t)seed;

    for (int turn = 0; turn < 400; turn++) {
        size_t bytes = turn % 100 ? (size_t)16 << random_below(&rng, 15) : 9 * MIB;
        QMP_mem_t *memory = QMP_allocate_memory(bytes);

        *(QMP_mem_t **)QMP_get_memory_pointer(memory) = memory;
        memory = atomic_exchange(&handed_over[random_below(&rng, COUNT_OF(handed_over))], memory);
        CHECK(!memory || *(QMP_mem_t **)QMP_get_memory_pointer(memory) == memory);
        QMP_free_memory(memory);
    }
    return NULL;
}

TEST(any_thread_may_allocate_at_any_level_while_messages_move)
{
    pthread_t threads[3];

    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, allocate_and_swap, (void *)i) == 0);
    for (enum order order = 0; order < ORDERS; order++) {
        struct ring_pair pair = ring_pair_declare(buffer_create_exactly(POOL, CONTIGUOUS, 9 * KIB),
                                                  buffer_create_exactly(POOL, CONTIGUOUS, 9 * KIB));

        ring_pair_run(&pair, order);
        ring_pair_free(&pair);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    for (size_t i = 0; i < COUNT_OF(handed_over); i++)
        QMP_free_memory(atomic_exchange(&handed_over[i], NULL));
}
