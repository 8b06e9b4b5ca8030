/*
 * For callgrind: work on TEST_COUNT things of a kind. In a job of one rank the messages go to
 * itself, so it never polls in vain for long.
 */
#include "job.h"

#include <stdlib.h>

static size_t count;
static QMP_msgmem_t small, large;
static QMP_msghandle_t *sends, *receives;

static void run(QMP_msghandle_t handle)
{
    CHECK_OK(QMP_start(handle));
    CHECK_OK(QMP_wait(handle));
}

static void declare_all(void)
{
    for (size_t i = 0; i < count; i++) {
        sends[i] = QMP_declare_send_to(small, 0, 0);
        receives[i] = QMP_declare_receive_from(large, 0, 0);
    }
}

static void receive_all(void)
{
    for (size_t i = 0; i < count; i++)
        run(receives[i]);
}

TEST(communicators)
{
    QMP_comm_t *comms = test_allocate(count * sizeof(QMP_comm_t));

    for (size_t i = 0; i < count; i++)
        CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comms[i]));
    for (size_t i = 0; i < count; i++)
        CHECK_OK(QMP_start(sends[i] = QMP_comm_declare_send_to(comms[i], small, 0, 0)));
    for (size_t i = 0; i < count; i++) {
        run(receives[i] = QMP_comm_declare_receive_from(comms[i], large, 0, 0));
        QMP_free_msghandle(receives[i]);
        QMP_free_msghandle(sends[i]);
        CHECK_OK(QMP_comm_free(comms[i]));
    }
    free(comms);
}

TEST(unexpected_sends_of_one_multiple)
{
    declare_all();
    run(QMP_declare_multiple(sends, (int)count));
    receive_all();
}

TEST(unexpected_sends_that_are_waited_for_in_any_order)
{
    declare_all();
    for (size_t i = 0; i < count; i++)
        CHECK_OK(QMP_start(sends[i]));
    for (size_t i = 0; i < count; i++)
        CHECK_OK(QMP_wait(sends[i * 7919 % count]));
    receive_all();
}

/* The empty ones complete at once, behind rendezvous that are still under way. */
TEST(checksums_that_are_verified_out_of_order)
{
    QMP_msgmem_t empty = QMP_declare_msgmem(NULL, 0);

    for (size_t i = 0; i < count; i++) {
        sends[i] = QMP_declare_send_to(i % 2 ? empty : small, 0, 0);
        receives[i] = QMP_declare_receive_from(large, 0, 0);
        CHECK_OK(QMP_start(sends[i]));
    }
    while (!QMP_is_complete(sends[count - 1]))
        continue;
    run(QMP_declare_multiple(receives, (int)count));
}

/* They stay active while the program goes on to other work. */
TEST(freed_active_handles)
{
    QMP_comm_t other;

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &other));
    QMP_msghandle_t nothing = QMP_comm_declare_receive_from(other, large, 0, 0);

    declare_all();
    CHECK_OK(QMP_start(nothing));
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(QMP_start(sends[i]));
        QMP_free_msghandle(sends[i]);
        if (i % 10 == 0) {
            test_sleep(1000);
            CHECK(!QMP_is_complete(nothing));
        }
    }
    receive_all();
}

static NOINLINE void poll_in_vain(QMP_msghandle_t handle)
{
    CHECK(QMP_get_transport(1)); /* at which callgrind begins to count */
    for (int i = 0; i < 1000; i++)
        CHECK(!QMP_is_complete(handle));
}

/* With any number of ranks, all of which have written to rank 0. */
TEST(idle_connections)
{
    if (rank)
        run(QMP_declare_send_to(small, 0, 0));
    for (int from = 1; rank == 0 && from < ranks; from++)
        run(QMP_declare_receive_from(large, from, 0));
    QMP_msghandle_t nothing = QMP_declare_receive_from(large, rank, 0);

    CHECK_OK(QMP_start(nothing));
    if (rank == 0)
        poll_in_vain(nothing);
    CHECK_OK(QMP_barrier());
}

/* With two ranks. */
TEST(waiting_sums)
{
    double *values = test_allocate(count * sizeof *values);
    QMP_comm_t comm;

    for (size_t i = 0; i < count; i++) {
        values[i] = (double)i;
        CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comm));
        sends[i] = QMP_comm_declare_sum_double_array(comm, &values[i], 1);
    }
    for (size_t i = 0; rank == 0 && i < count; i++)
        CHECK_OK(QMP_start(sends[i]));
    if (rank == 0)
        poll_in_vain(sends[0]);
    CHECK_OK(QMP_barrier());
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(rank ? QMP_start(sends[i]) : QMP_SUCCESS);
        CHECK_OK(QMP_wait(sends[i]));
        CHECK(values[i] == 2.0 * (double)i);
    }
    free(values);
}

int main(int argc, char **argv)
{
    static char memory[2][2 * KIB];
    const char *wanted = getenv("TEST_COUNT");

    CHECK(wanted);
    count = strtoul(wanted, NULL, 10);
    sends = test_allocate(count * sizeof(QMP_msghandle_t));
    receives = test_allocate(count * sizeof(QMP_msghandle_t));
    job_join();
    small = QMP_declare_msgmem(memory[0], 600);
    large = QMP_declare_msgmem(memory[1], sizeof memory[1]);
    test_run(argc, argv, false, NULL);
    QMP_finalize_msg_passing();
    return 0;
}
