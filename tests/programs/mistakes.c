/* Programs that are wrong, or that ask to be watched, for diagnosis.sh. */
#include "buffer.h"

#include <qmp_device.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Three shifts, and then the last rank sends the wrong way. TEST_POLLS polls in place of waiting.
 */
TEST(wrong_direction)
{
    struct buffer in = buffer_create(POOL, CONTIGUOUS, 4096),
                  out = buffer_create(POOL, CONTIGUOUS, 100);

    CHECK_OK(QMP_declare_logical_topology((int[]){1, 1, ranks}, 3));
    QMP_msghandle_t parts[] = {QMP_declare_send_relative(out.msgmem, 2, 1, 0),
                               QMP_declare_receive_relative(in.msgmem, 2, -1, 0)};
    QMP_msghandle_t shift = QMP_declare_multiple(parts, 2);
    QMP_msghandle_t backwards = QMP_declare_send_relative(out.msgmem, 2, -1, 0);

    printf("rank %d has handle %p\n", rank, (void *)shift);
    for (int i = 0; i < 4; i++) {
        QMP_msghandle_t handle = i == 3 && rank == ranks - 1 ? backwards : shift;

        CHECK_OK(QMP_start(handle));
        while (getenv("TEST_POLLS") && !QMP_is_complete(handle))
            continue;
        CHECK_OK(QMP_wait(handle));
    }
    pause();
}

TEST(late_for_a_sum)
{
    if (rank == 1)
        usleep(1800000);
    CHECK_OK(QMP_sum_double(&(double){0}));
}

/* Time outside the library is no stall. */
TEST(computes_between_polls)
{
    struct ring_pair pair =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 8), buffer_create(POOL, CONTIGUOUS, 8));

    CHECK_OK(QMP_start(pair.receive));
    for (int i = 0; i < 2; i++) {
        QMP_is_complete(pair.receive);
        usleep(800000);
    }
    CHECK_OK(QMP_start(pair.send));
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair.send, pair.receive}, 2));
    ring_pair_free(&pair);
}

/* From rank 0 to rank 1, of which TEST_BINDS names the one that binds. */
TEST(binds_on_one_side)
{
    struct ring_pair pair =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 8), buffer_create(POOL, CONTIGUOUS, 8));
    QMP_msghandle_t handle = rank ? pair.receive : pair.send;
    const char *binder = getenv("TEST_BINDS");

    CHECK(binder);
    QMP_set_error_function(NULL);
    if (*binder == '0' + rank)
        CHECK_OK(QMP_bind(handle));
    if (*binder == '0' + rank || !getenv("TEST_IDLES")) {
        CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
    }
    pause();
}

/* From rank 0 to rank 1. */
static QMP_device_part_t get_part(size_t sent_bytes)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, sent_bytes),
                                              buffer_create(POOL, CONTIGUOUS, 8));
    QMP_msghandle_t handle = rank ? pair.receive : pair.send;
    QMP_device_part_t part;

    CHECK_OK(QMP_bind(handle));
    CHECK_OK(QMP_get_device_parts(handle, &part, 1));
    return part;
}

TEST(parts_of_unequal_length)
{
    get_part(4);
    pause();
}

TEST(part_is_never_ready)
{
    QMP_device_part_t part = get_part(8);

    if (rank == 1)
        QMP_device_wait(&part, 0);
    QMP_device_ready(&part, 0, 7);
    pause();
}

TEST(part_is_overrun)
{
    QMP_device_part_t part = get_part(8);

    for (int i = 0; rank == 0 && i < 2; i++)
        QMP_device_ready(&part, 0, 7);
    pause();
}

static void start_and_wait(QMP_msghandle_t handle)
{
    CHECK_OK(QMP_start(handle));
    CHECK_OK(QMP_wait(handle));
}

/* The first job finishes long before the second. */
TEST(jobs_of_unequal_length)
{
    for (int i = 0; QMP_get_job_number() == 1 && i < 18; i++) {
        CHECK_OK(QMP_barrier());
        usleep(100000);
    }
}

/* Ranks 0 and 3 are no partners in finalize. */
TEST(frees_a_communicator_too_soon)
{
    QMP_comm_t comm;

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), rank % 3 == 0, 0, &comm));
    if (rank == 0)
        QMP_comm_sum_int(comm, &(int){0});
    CHECK_OK(QMP_comm_free(comm));
}

/* No mistake: the root is long gone, and has freed all, when the others' declarations reach it. */
TEST(root_is_late_and_leaves_at_once)
{
    QMP_comm_t comm;

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comm));
    if (rank == 0)
        usleep(1500000);
    CHECK_OK(QMP_comm_broadcast(comm, &(int){0}, sizeof(int)));
    CHECK_OK(QMP_comm_free(comm));
}

static void call(const char *name, QMP_comm_t comm)
{
    static double data[64 * KIB];
    const char *colon = strchr(name, ':');
    int number = colon ? (int)strtol(colon + 1, NULL, 10) : 1;

    if (strncmp(name, "barrier", 7) == 0)
        QMP_comm_barrier(comm);
    else if (strncmp(name, "sum", 3) == 0)
        QMP_comm_sum_double_array(comm, data, number);
    else if (strncmp(name, "max", 3) == 0)
        QMP_comm_max_double(comm, data);
    else if (strncmp(name, "from", 4) == 0)
        QMP_comm_broadcast_from(comm, data, sizeof data, number);
    else if (strncmp(name, "broadcast", 9) == 0)
        QMP_comm_broadcast(comm, data, (size_t)number);
    else if (strncmp(name, "alltoall", 8) == 0)
        QMP_comm_alltoall(comm, (char *)data, (char *)(data + 32 * KIB), number);
    else if (strncmp(name, "declared", 8) == 0)
        start_and_wait(QMP_comm_declare_sum_double_array(comm, data, number));
    else if (strncmp(name, "elsewhere", 9) == 0)
        QMP_max_double(data);
    else
        CHECK_TEXT(name, "finalize");
}

/* TEST_ODD is the call of the last rank, or of the first with TEST_FIRST; the others make
 * TEST_OTHERS. */
TEST(disagree)
{
    const char *name =
        getenv(rank == (getenv("TEST_FIRST") ? 0 : ranks - 1) ? "TEST_ODD" : "TEST_OTHERS");
    QMP_comm_t comm;

    CHECK(name);
    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, rank % 2, &comm));
    call(name, comm);
}

static void check_shift(struct ring_pair *pair, size_t spoilt_byte, const char *complaint)
{
    CHECK_OK(QMP_start(pair->receive));
    CHECK_OK(QMP_start(pair->send));
    pair->out.storage[spoilt_byte] ^= 1;
    if (complaint) {
        CHECK_REFUSED(QMP_wait(pair->send), QMP_MEMUSED_ERR, complaint);
        CHECK_EQUAL(QMP_get_error_number(pair->send), QMP_MEMUSED_ERR);
    }
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair->send, pair->receive}, 2));
}

TEST(changes_a_send_buffer)
{
    QMP_set_error_function(NULL);
    errors_begin();
    for (enum shape shape = CONTIGUOUS; shape < SHAPES; shape++) {
        struct ring_pair pair = ring_pair_declare(
            buffer_create(shape % 2, shape, (size_t)SHAPE_UNIT << 2 * (shape % 6)),
            buffer_create(POOL, CONTIGUOUS, 100 * KIB));
        const struct model_block *last = &pair.out.blocks[pair.out.block_count - 1];

        check_shift(&pair, last->offset + last->bytes - 1, "changed between start and wait");
        check_shift(&pair, 0, NULL);
        ring_pair_free(&pair);
    }
    errors_end();
}

static QMP_msghandle_t receive_into(char *start, size_t block, int blocks)
{
    QMP_msgmem_t memory = QMP_declare_strided_msgmem(start, block, blocks, 16);
    QMP_msghandle_t handle = QMP_declare_receive_from(memory, rank, 0);

    QMP_free_msgmem(memory);
    return handle;
}

/* Interleaved faces are fine. */
TEST(overlaps_receives)
{
    static char field[160];
    QMP_msghandle_t even = receive_into(field, 8, 10), odd = receive_into(field + 8, 8, 10);
    QMP_msghandle_t across = receive_into(field + 151, 1, 1);
    QMP_msghandle_t both = QMP_declare_multiple(
        (QMP_msghandle_t[]){receive_into(field, 9, 10), receive_into(field + 8, 8, 10)}, 2);
    QMP_msgmem_t nothing = QMP_declare_msgmem(NULL, 0);
    QMP_msghandle_t send = QMP_declare_send_to(nothing, rank, 0);

    QMP_set_error_function(NULL);
    errors_begin();
    CHECK_REFUSED(QMP_start(both), QMP_MEMUSED_ERR, "two active receives overlap");
    CHECK_OK(QMP_start(even));
    CHECK_OK(QMP_start(odd));
    CHECK_REFUSED(QMP_start(across), QMP_MEMUSED_ERR, "the receive of 1 bytes from rank");
    for (int i = 0; i < 3; i++) {
        CHECK_OK(QMP_start(send));
        CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){send, i == 0 ? even : i == 1 ? odd : across}, 2));
        if (i == 0)
            CHECK_OK(QMP_start(across));
    }
    errors_end();
    QMP_free_msghandle(even);
    QMP_free_msghandle(across);
    QMP_free_msghandle(send);
    QMP_free_msgmem(nothing);
}

/* Between the start and the receiver's copy, a bit of memory goes bad. */
TEST(bit_flips_in_memory)
{
    struct ring_pair pair = ring_pair_declare(buffer_create(POOL, LONG_STRIDED, 96 * KIB),
                                              buffer_create(HEAP, FEW_INDEXED, 96 * KIB));

    ring_pair_run(&pair, TOGETHER);
    CHECK(counter("verified_bytes") >= (getenv("QMP_CHECKSUM") ? 96 * KIB : 0));
    CHECK_OK(QMP_start(pair.send));
    if (rank == 1)
        pair.out.storage[pair.out.blocks[7].offset] ^= 16;
    CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_start(pair.receive));
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){pair.send, pair.receive}, 2));
    ring_pair_free(&pair);
}

/* From rank 0 to rank 1, which waits a third of a second for the last. */
TEST(one_of_each_protocol)
{
    static const struct {
        enum memory out, in;
        size_t bytes, room;
        int times;
    } kinds[] = {{POOL, POOL, 100, 200, 5},
                 {POOL, HEAP, 100000, 200000, 3},
                 {HEAP, POOL, 200000, 200000, 2},
                 {HEAP, HEAP, 300000, 400000, 1}};

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct buffer buffer = rank ? buffer_create(kinds[i].in, CONTIGUOUS, kinds[i].room)
                                    : buffer_create(kinds[i].out, CONTIGUOUS, kinds[i].bytes);
        QMP_msghandle_t handle =
            (rank ? QMP_declare_receive_from : QMP_declare_send_to)(buffer.msgmem, next_rank, 0);

        for (int time = 0; time < kinds[i].times; time++) {
            if (rank == 0 && kinds[i].times == 1)
                usleep(333000);
            CHECK_OK(QMP_start(handle));
            CHECK_OK(QMP_wait(handle));
        }
        QMP_free_msghandle(handle);
        buffer_destroy(&buffer);
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    job_join_with(&argc, &argv);
    CHECK(argc == 2);
    QMP_set_error_function(report_error);
    test_run(argc, argv, false, NULL);
    QMP_finalize_msg_passing();
    return 0;
}
