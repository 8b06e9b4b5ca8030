/*
 * The registration cache, between two ranks on a transport that pins. With TEST_UNREGISTERED, no
 * private memory may be registered at all, and every byte must still be right.
 */
#include "buffer.h"
#include "pages.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define FACE (32 * KIB)

/* What a count is to be where private memory is registered. */
static uint64_t if_registered(uint64_t count)
{
    return getenv("TEST_UNREGISTERED") ? 0 : count;
}

struct exchange {
    char *in, *out;
    size_t bytes;
    QMP_msghandle_t receive, send;
};

static struct exchange declare(char *in, char *out, size_t bytes)
{
    QMP_msgmem_t to = QMP_declare_msgmem(in, bytes), from = QMP_declare_msgmem(out, bytes);
    struct exchange exchange = {in, out, bytes, QMP_declare_receive_from(to, next_rank, 0),
                                QMP_declare_send_to(from, next_rank, 0)};

    QMP_free_msgmem(to);
    QMP_free_msgmem(from);
    return exchange;
}

static void begin(const struct exchange *exchange, uint64_t round)
{
    bytes_fill(exchange->out, exchange->bytes, seed_of(rank, round));
    CHECK_OK(QMP_start(exchange->receive));
    CHECK_OK(QMP_start(exchange->send));
}

static void end(const struct exchange *exchange, uint64_t round)
{
    CHECK_OK(QMP_wait(exchange->receive));
    CHECK_OK(QMP_wait(exchange->send));
    bytes_check(exchange->in, exchange->bytes, seed_of(next_rank, round));
}

static void run(const struct exchange *exchange, int times)
{
    static uint64_t round;

    while (times--) {
        begin(exchange, ++round);
        end(exchange, round);
    }
}

static void undeclare(const struct exchange *exchange)
{
    QMP_free_msghandle(exchange->receive);
    QMP_free_msghandle(exchange->send);
}

/* Declares, runs and frees an exchange of the two halves. */
static void run_on(char *memory, size_t bytes, int times)
{
    struct exchange exchange = declare(memory, memory + bytes / 2, bytes / 2);

    run(&exchange, times);
    undeclare(&exchange);
}

/* Being first, it also has the arena registered, so that the others need not count on that. */
TEST(allocated_buffers_need_no_cache)
{
    QMP_mem_t *memory = QMP_allocate_memory(2 * FACE);
    uint64_t copied = counter("chunked_bytes");

    run_on(QMP_get_memory_pointer(memory), 2 * FACE, 2);
    CHECK_EQUAL(counter("chunked_bytes"), copied);
    CHECK_EQUAL(counter("cache_pinned_bytes"), 0);
    QMP_free_memory(memory);
}

TEST(thirty_two_handles_on_one_buffer_cost_one_registration_which_outlives_them)
{
    enum { PAIRS = 16 };
    char *memory = pages_map_apart(2 * FACE * PAIRS);
    uint64_t registrations = counter("registrations"), copied = 0;
    struct exchange all[PAIRS];

    for (unsigned field = 0; field < 2; field++) {
        for (size_t i = 0; i < PAIRS; i++)
            all[i] = declare(memory + i * FACE, memory + (PAIRS + i) * FACE, FACE);
        CHECK_EQUAL(counter("registrations") - registrations, if_registered(field));
        copied = counter("chunked_bytes");
        for (size_t i = 0; i < PAIRS; i++) {
            run(&all[i], field ? 1 : 2);
            undeclare(&all[i]);
        }
    }
    CHECK_EQUAL(counter("registrations") - registrations, if_registered(1));
    CHECK_EQUAL(counter("chunked_bytes") - copied, PAIRS * (FACE - if_registered(FACE)));
    CHECK_EQUAL(counter("cache_pinned_bytes"), if_registered(2 * FACE * PAIRS));
    pages_unmap_apart(memory, 2 * FACE * PAIRS);
}

TEST(a_buffer_is_registered_only_once_that_pays)
{
    char *memory = pages_map_apart(2 * FACE);
    uint64_t registrations = counter("registrations");

    run_on(memory, 2 * FACE, 1);
    CHECK_EQUAL(counter("registrations"), registrations);
    for (int use = 0; use < 12; use++)
        run_on(memory, 2 * FACE, 1);
    CHECK_EQUAL(counter("registrations") - registrations, if_registered(1));
    pages_unmap_apart(memory, 2 * FACE);
}

/* The kernel's own count is held against ours, where a real device pins. */
TEST(nothing_stays_pinned_that_was_replaced_or_unmapped)
{
    for (enum replacement how = 0; how <= REPLACEMENTS; how++) {
        char *memory = pages_map_apart(2 * FACE);
        struct exchange exchange = declare(memory, memory + FACE, FACE);

        test_context("replacement %d", how);
        run(&exchange, 1);
        size_t pinned = memory_figure("VmPin");
        uint64_t invalidations = counter("cache_invalidations");

        run(&exchange, 1);
        CHECK_EQUAL(counter("cache_pinned_bytes"), if_registered(2 * FACE));
        CHECK(!transport_is("verbs") || memory_figure("VmPin") == pinned + if_registered(2 * FACE));
        if (how < REPLACEMENTS)
            pages_replace(rank ? exchange.in : exchange.out, FACE, how);
        else
            pages_unmap_apart(memory, 2 * FACE);
        CHECK_OK(QMP_barrier());
        CHECK_EQUAL(memory_figure("VmPin"), pinned);
        CHECK_EQUAL(counter("cache_pinned_bytes"), 0);
        CHECK_EQUAL(counter("cache_invalidations") - invalidations, if_registered(1));
        if (how < REPLACEMENTS) {
            run(&exchange, 1);
            pages_unmap_apart(memory, 2 * FACE);
        }
        undeclare(&exchange);
    }
}

/* It is too long for the allocator to keep. */
TEST(freeing_a_field_unpins_it_although_its_handles_live)
{
    QMP_mem_t *field = QMP_allocate_memory(200 * MIB);
    char *faces = QMP_get_memory_pointer(field);
    struct exchange exchange = declare(faces, faces + FACE, FACE);

    run(&exchange, 1);
    size_t pinned = memory_figure("VmPin");

    run(&exchange, 1);
    CHECK_EQUAL(counter("cache_pinned_bytes"), if_registered(2 * FACE));
    QMP_free_memory(field);
    CHECK_EQUAL(memory_figure("VmPin"), pinned);
    CHECK_EQUAL(counter("cache_pinned_bytes"), 0);
    undeclare(&exchange);
}

TEST(a_message_in_flight_keeps_the_registration_that_its_neighbour_has_lost)
{
    char *memory = pages_map_apart(4 * FACE);
    struct exchange kept = declare(memory, memory + FACE, FACE);
    struct exchange lost = declare(memory + 2 * FACE, memory + 3 * FACE, FACE);

    run(&kept, 2);
    run(&lost, 1);
    if (rank == 0) {
        begin(&kept, 0);
        pages_replace(lost.in, 2 * FACE, MAP_OVER);
        CHECK_EQUAL(counter("cache_pinned_bytes"), if_registered(4 * FACE));
    }
    CHECK_OK(QMP_barrier());
    if (rank == 1)
        begin(&kept, 0);
    end(&kept, 0);
    CHECK(rank || !counter("cache_pinned_bytes"));
    run(&lost, 2);
    undeclare(&kept);
    undeclare(&lost);
    pages_unmap_apart(memory, 4 * FACE);
}

/* If only the buffer were watched, it would be a mapping of its own, and this would fail. */
TEST(a_mapping_can_grow_and_move_while_a_part_of_it_is_registered)
{
    char *memory = pages_map_apart(8 * FACE);
    struct exchange exchange = declare(memory + FACE, memory + 2 * FACE, FACE);

    run(&exchange, 2);
    char *moved = mremap(memory, 8 * FACE, 16 * FACE, MREMAP_MAYMOVE);

    CHECK(moved != MAP_FAILED && moved != memory);
    CHECK(mmap(memory, 8 * FACE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
               -1, 0) == memory);
    run(&exchange, 1);
    undeclare(&exchange);
    CHECK(munmap(moved, 16 * FACE) == 0);
    pages_unmap_apart(memory, 8 * FACE);
}

/* Truncating the file replaces the pages, and no event tells of it. */
TEST(the_pages_of_a_file_are_copied)
{
    for (int sharing = MAP_SHARED; sharing <= MAP_PRIVATE; sharing++) {
        int file = memfd_create("faces", 0);
        char *memory = pages_map_apart(2 * FACE);

        CHECK(mmap(memory, 2 * FACE, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file, 0) ==
              memory);
        struct exchange exchange = declare(memory, memory + FACE, FACE);

        for (int life = 0; life < 2; life++) {
            CHECK(ftruncate(file, 0) == 0 && ftruncate(file, 2 * FACE) == 0);
            run(&exchange, 2);
            CHECK_EQUAL(counter("cache_pinned_bytes"), 0);
        }
        undeclare(&exchange);
        pages_unmap_apart(memory, 2 * FACE);
        close(file);
    }
}

static void check_and_spoil(void *memory)
{
    bytes_check(memory, 2 * FACE, 5);
    memset(memory, 0, 2 * FACE);
}

TEST(a_fork_takes_registered_pages_from_neither_side)
{
    char *memory = pages_map_apart(2 * FACE);
    struct exchange exchange = declare(memory, memory + FACE, FACE);

    run(&exchange, 2);
    bytes_fill(memory, 2 * FACE, 5);
    in_forked_child(check_and_spoil, memory);
    bytes_check(memory, 2 * FACE, 5);
    run(&exchange, 1);
    CHECK_EQUAL(counter("cache_pinned_bytes"), if_registered(2 * FACE));
    undeclare(&exchange);
    pages_unmap_apart(memory, 2 * FACE);
}

static atomic_bool is_over;

static void *replace_often(void *pages)
{
    for (unsigned turn = 0; !atomic_load(&is_over); turn++) {
        pages_replace(pages, FACE, turn % REPLACEMENTS);
        usleep(turn % 7 * 300);
    }
    return NULL;
}

TEST(another_thread_may_replace_the_pages_next_to_a_buffer)
{
    char *memory = pages_map_apart(3 * FACE);
    struct exchange around = declare(memory, memory + 2 * FACE, FACE);
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, replace_often, memory + FACE) == 0);
    run(&around, 40);
    atomic_store(&is_over, true);
    CHECK(pthread_join(thread, NULL) == 0);
    undeclare(&around);
    run_on(memory + FACE, 2 * FACE, 2);
    pages_unmap_apart(memory, 3 * FACE);
}

/* The script sets QMP_REGISTRATION_CACHE to 1 MiB, or else a lock limit that 6 MiB exceed. */
TEST(the_cache_stays_within_its_limits_and_makes_room_for_what_is_new)
{
    enum { BUFFERS = 24, BYTES = 256 * KIB };
    uint64_t registrations = counter("registrations"), evictions = counter("cache_evictions");
    struct rlimit limit = {MIB};
    char *memory[BUFFERS];

    CHECK(getenv("QMP_REGISTRATION_CACHE") || getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    for (size_t i = 0; i < BUFFERS; i++) {
        struct exchange exchange;

        memory[i] = pages_map_apart(BYTES);
        exchange = declare(memory[i], memory[i] + BYTES / 2, BYTES / 2);
        run(&exchange, 2);
        undeclare(&exchange);
        CHECK(counter("cache_pinned_bytes") <= limit.rlim_cur);
        CHECK(getenv("QMP_REGISTRATION_CACHE") || memory_figure("VmPin") <= limit.rlim_cur);
    }
    evictions = counter("cache_evictions") - evictions;
    CHECK_EQUAL(counter("registrations") - registrations, if_registered(BUFFERS));
    CHECK_EQUAL(evictions > 0, if_registered(true));
    CHECK_EQUAL(counter("cache_pinned_bytes"), if_registered((BUFFERS - evictions) * BYTES));
    for (size_t i = 0; i < BUFFERS; i++)
        pages_unmap_apart(memory[i], BYTES);
    CHECK_EQUAL(counter("cache_pinned_bytes"), 0);
}
