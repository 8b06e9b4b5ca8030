/* Allocated memory is as good as malloc's: what it keeps, faults and copies, between two ranks. */
#include "buffer.h"
#include "pages.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* As the manual says. */
#define KEPT_BYTES_MAX (256 * MIB)

static QMP_mem_t *allocate_and_touch(size_t bytes)
{
    QMP_mem_t *memory = QMP_allocate_memory(bytes);

    memset(QMP_get_memory_pointer(memory), 1, bytes);
    return memory;
}

static QMP_msghandle_t declare_shift(char *in, char *out, size_t bytes)
{
    QMP_msgmem_t to = QMP_declare_msgmem(in, bytes), from = QMP_declare_msgmem(out, bytes);
    QMP_msghandle_t parts[] = {QMP_declare_receive_from(to, previous_rank, 0),
                               QMP_declare_send_to(from, next_rank, 0)};

    QMP_free_msgmem(to);
    QMP_free_msgmem(from);
    return QMP_declare_multiple(parts, 2);
}

static void run_shift(QMP_msghandle_t shift, const char *in, char *out, size_t bytes, int round)
{
    memset(out, 2 * round + rank, bytes);
    CHECK_OK(QMP_start(shift));
    CHECK_OK(QMP_wait(shift));
    CHECK(in[0] == (char)(2 * round + previous_rank) && memcmp(in, in + 1, bytes - 1) == 0);
}

/* Being first, it sees the arena's first segment made. */
TEST(buffers_and_fields_get_huge_pages)
{
    QMP_mem_t *buffer = allocate_and_touch(4 * KIB);

    CHECK(memory_figure("ShmemPmdMapped") >= 2 * MIB);
    QMP_mem_t *field = allocate_and_touch(32 * MIB);

    CHECK(memory_figure("AnonHugePages") >= 16 * MIB);
    QMP_free_memory(field);
    QMP_free_memory(buffer);
}

TEST(freed_memory_goes_back_whatever_lies_between_the_blocks)
{
    static const size_t lengths[] = {29 * MIB, 1500 * KIB, 100 * KIB};
    static QMP_mem_t *temporary[5000], *lasting[COUNT_OF(temporary)];

    for (size_t kind = 0; rank == 0 && kind < COUNT_OF(lengths); kind++) {
        size_t count = 480 * MIB / lengths[kind];

        test_context("blocks of %zu bytes", lengths[kind]);
        for (size_t i = 0; i < count; i++) {
            temporary[i] = allocate_and_touch(lengths[kind]);
            lasting[i] = allocate_and_touch(100);
        }
        QMP_msgmem_t named = QMP_declare_msgmem(QMP_get_memory_pointer(temporary[0]), 32 * KIB);
        QMP_msghandle_t idle = QMP_declare_send_to(named, next_rank, 0);

        CHECK(memory_figure("VmRSS") > 460 * MIB);
        for (size_t i = 0; i < count; i++)
            QMP_free_memory(temporary[i]);
        CHECK(memory_figure("VmRSS") < KEPT_BYTES_MAX + count * 8 * KIB + 24 * MIB);
        for (size_t i = 0; i < count; i++)
            QMP_free_memory(lasting[i]);
        QMP_free_msghandle(idle);
        QMP_free_msgmem(named);
    }
}

TEST(a_shift_that_allocates_72_mib_each_time_takes_no_new_pages)
{
    size_t bytes = 72 * MIB;
    uint64_t allocations = 0;
    long faults = 0;
    int steps_max = strcmp(QMP_get_transport(1 - QMP_get_node_number()), "ucx") == 0 ? 12 : 4;

    /* UCX's pool of bounce buffers grows when a rank is late, so a step there may be repeated. */
    for (int step = 0; step < 4 || (step < steps_max && counter("allocations") != allocations);
         step++) {
        allocations = counter("allocations");
        faults = page_faults();
        QMP_mem_t *in = QMP_allocate_memory(bytes), *out = QMP_allocate_memory(bytes);
        QMP_msghandle_t shift =
            declare_shift(QMP_get_memory_pointer(in), QMP_get_memory_pointer(out), bytes);

        run_shift(shift, QMP_get_memory_pointer(in), QMP_get_memory_pointer(out), bytes, step);
        QMP_free_msghandle(shift);
        QMP_free_memory(in);
        QMP_free_memory(out);
    }
    CHECK_EQUAL(counter("allocations"), allocations);
    CHECK(page_faults() - faults < 30); /* there are 72 huge pages */
}

/* The shortest fields fill the arena, and the rest of them spill over. */
TEST(faces_of_many_fields_are_exchanged_without_mapping_anything)
{
    enum { FIELDS = 80, FACE = 48 * KIB };
    static const size_t lengths[] = {MIB, 36 * MIB};
    QMP_mem_t *fields[FIELDS];
    QMP_msghandle_t shifts[FIELDS];

    for (size_t kind = 0; kind < COUNT_OF(lengths); kind++) {
        uint64_t allocations = 0;

        for (size_t i = 0; i < FIELDS; i++) {
            char *start = QMP_get_memory_pointer(fields[i] = QMP_allocate_memory(lengths[kind]));

            shifts[i] = declare_shift(start, start + FACE, FACE);
        }
        CHECK_OK(QMP_barrier());
        size_t address_space = memory_figure("VmSize");

        for (int round = 0; round < 4; round++) {
            allocations = counter("allocations");
            for (size_t i = 0; i < FIELDS; i++) {
                char *start = QMP_get_memory_pointer(fields[i]);

                run_shift(shifts[i], start, start + FACE, FACE, round);
            }
        }
        CHECK_EQUAL(counter("allocations"), allocations);
        CHECK(!transport_is("shm") || memory_figure("VmSize") <= address_space + 66 * MIB);
        for (size_t i = 0; i < FIELDS; i++) {
            QMP_free_msghandle(shifts[i]);
            QMP_free_memory(fields[i]);
        }
    }
}

/* Timing decides when this first happens, so it may be long after a program has warmed up. */
TEST(the_first_unexpected_rts_allocates_nothing)
{
    struct buffer out = buffer_create(POOL, CONTIGUOUS, 100 * KIB);
    struct buffer in = buffer_create(POOL, CONTIGUOUS, 100 * KIB);
    QMP_msghandle_t send = QMP_declare_send_to(out.msgmem, rank, 0);
    QMP_msghandle_t receive = QMP_declare_receive_from(in.msgmem, rank, 0);

    buffer_fill(&out, 1);
    uint64_t allocations = counter("allocations");

    CHECK_OK(QMP_start(send));
    CHECK(!QMP_is_complete(send));
    CHECK_OK(QMP_start(receive));
    CHECK_OK(QMP_wait(receive));
    CHECK_OK(QMP_wait(send));
    CHECK_EQUAL(counter("allocations"), allocations);
    buffer_check(&in, 1, in.bytes);
    QMP_free_msghandle(send);
    QMP_free_msghandle(receive);
    buffer_destroy(&out);
    buffer_destroy(&in);
}

static void check_that_little_is_private(UNUSED void *argument)
{
    CHECK(memory_figure("Private_Dirty") <= 70 * MIB);
}

/* What is private to the child has been copied, once the parent has let go of it. */
TEST(a_fork_copies_no_more_than_the_arena_and_a_spawn_copies_nothing)
{
    QMP_mem_t *fields[40];
    pid_t child;
    int status;

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = allocate_and_touch(i ? 4 * MIB : 100 * MIB);
    uint64_t allocations = counter("allocations");
    FILE *output = popen("true", "r"); // NOLINT(cert-env33-c): it is what is being tested

    CHECK(output && pclose(output) == 0 && system("true") == 0); // NOLINT(cert-env33-c)
    CHECK(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK_EQUAL(counter("allocations"), allocations);
    size_t resident = memory_figure("VmRSS");

    in_forked_child(check_that_little_is_private, NULL);
    CHECK_EQUAL(counter("allocations"), allocations + 1);
    CHECK(memory_figure("VmRSS") <= resident + 4 * MIB);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        QMP_free_memory(fields[i]);
}
