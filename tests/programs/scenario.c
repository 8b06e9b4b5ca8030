/* Jobs that end in some particular way. The scripts judge their status and their output. */
#include "buffer.h"
#include "every_call.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

/* All but the last rank wait for a message from it that never comes. */
static void join_and_leave_it_to_the_last(void)
{
    job_join();
    struct buffer in = buffer_create(POOL, CONTIGUOUS, 8);
    QMP_msghandle_t receive = QMP_declare_receive_from(in.msgmem, ranks - 1, 0);

    CHECK_OK(QMP_barrier());
    if (rank == ranks - 1)
        return;
    CHECK_OK(QMP_start(receive));
    CHECK_OK(QMP_wait(receive));
    test_fail(__FILE__, __LINE__, "a message came from nowhere");
}

TEST(hello)
{
    job_join();
    QMP_printf("reaches %d by %s", next_rank, QMP_get_transport(next_rank));
    QMP_finalize_msg_passing();
}

TEST(abort_with_0)
{
    join_and_leave_it_to_the_last();
    QMP_abort(0);
}

TEST(abort_with_42)
{
    join_and_leave_it_to_the_last();
    printf("unflushed");
    QMP_abort_string(42, "100%s %n sure");
}

/* Rank 0 then waits, the last aborts, and any others compute. */
static void abort_after_output(int code)
{
    printf("rank %s: before init\n", getenv("PMI_RANK"));
    job_join();
    printf("rank %d: ", rank);
    puts("a result");
    CHECK_OK(QMP_barrier());
    if (rank == ranks - 1)
        QMP_abort(code);
    if (rank == 0)
        QMP_barrier();
    pause();
}

TEST(abort_with_0_after_output)
{
    abort_after_output(0);
}

TEST(abort_with_3_after_output)
{
    abort_after_output(3);
}

TEST(run_another_program)
{
    job_join();
    CHECK(system("scenario hello") == 1 << 8); // NOLINT(cert-env33-c): it is what is being tested
    QMP_finalize_msg_passing();
}

static void *ask(void *nothing)
{
    char answer[8];

    fputs("beta? ", stdout);
    fflush(stdout);
    CHECK(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1) == 1);
    CHECK(fgets(answer, sizeof answer, stdin));
    fputs(answer, stdout);
    return nothing;
}

TEST(ask_in_a_thread)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, ask, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

TEST(finalize_twice)
{
    job_join();
    CHECK(atexit(QMP_finalize_msg_passing) == 0);
    QMP_finalize_msg_passing();
}

TEST(error_exit)
{
    join_and_leave_it_to_the_last();
    QMP_error_exit("beta is %.1f", 5.7);
}

TEST(fatal)
{
    join_and_leave_it_to_the_last();
    QMP_fatal(1, "its checksum is %x", 0xbad);
}

TEST(exit_with_3)
{
    join_and_leave_it_to_the_last();
    _exit(3);
}

TEST(exit_without_finalize)
{
    join_and_leave_it_to_the_last();
    _exit(0);
}

TEST(killed)
{
    QMP_set_error_function(report_error);
    join_and_leave_it_to_the_last();
    usleep(200000);
    raise(SIGKILL);
}

TEST(second_start)
{
    join_and_leave_it_to_the_last();
    QMP_msghandle_t nothing = QMP_declare_multiple(NULL, 0);

    QMP_start(nothing);
    QMP_start(nothing);
}

TEST(message_too_long)
{
    job_join();
    struct ring_pair pair =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 9), buffer_create(POOL, CONTIGUOUS, 8));

    ring_pair_run(&pair, TOGETHER);
}

TEST(message_too_long_and_never_waited_for)
{
    job_join();
    struct ring_pair pair =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 9), buffer_create(POOL, CONTIGUOUS, 8));

    CHECK_OK(QMP_start(pair.receive));
    CHECK_OK(QMP_start(pair.send));
    QMP_free_msghandle(pair.receive);
    QMP_finalize_msg_passing();
}

/* As a process outside the job, to the shared memory TEST_ID. */
TEST(attach)
{
    const char *id = getenv("TEST_ID");

    CHECK(id);
    puts((intptr_t)shmat((int)strtol(id, NULL, 10), NULL, SHM_RDONLY) == -1 ? strerror(errno)
                                                                            : "attached");
}

TEST(before_init)
{
    QMP_barrier();
}

TEST(after_finalize)
{
    job_join();
    QMP_finalize_msg_passing();
    QMP_get_node_number();
}

// NOLINTNEXTLINE(readability-function-size): the macros make it long
static void call_everything(const char *when, QMP_comm_t comm)
{
#define OUT_OF_PHASE(name, ...)    \
    (void)QMP_##name(__VA_ARGS__); \
    CHECK_ERROR(QMP_NOT_INITED, when);
#define IN_BOTH_FORMS(name, ...) \
    OUT_OF_PHASE(name, __VA_ARGS__) OUT_OF_PHASE(comm_##name, comm, __VA_ARGS__)

    errors_begin();
    EVERY_CALL_ON(comm, OUT_OF_PHASE)
    EVERY_CALL_WITH_TWO_FORMS(IN_BOTH_FORMS)
    EVERY_OTHER_CALL(OUT_OF_PHASE)
    errors_end();
}

TEST(every_call_out_of_phase)
{
    call_everything("called before QMP_init_msg_passing", NULL);
    errors_begin();
    QMP_finalize_msg_passing();
    CHECK_ERROR(QMP_NOT_INITED, "called before QMP_init_msg_passing");
    CHECK_REFUSED(QMP_init_msg_passing(NULL, NULL, (QMP_thread_level_t)4, NULL), QMP_INVALID_ARG,
                  "no thread level 4");
    errors_end();
    job_join();
    QMP_comm_t comm;
    double value = rank;
    QMP_msghandle_t sum = QMP_declare_sum_double_array(&value, 1);

    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comm));
    CHECK_OK(QMP_start(sum));
    QMP_finalize_msg_passing();
    CHECK(2 * value == ranks * (ranks - 1));
    call_everything("called after QMP_finalize_msg_passing", comm);
    CHECK_OK(QMP_comm_free(comm));
    QMP_free_msghandle(sum);
}

TEST(different_collectives)
{
    double value = 0;

    job_join();
    QMP_set_error_function(report_error);
    if (rank == 0)
        QMP_sum_double(&value);
    QMP_finalize_msg_passing();
}

/* Rank 1 never starts it. TEST_WAITS makes the others wait for it. */
TEST(declared_sum_of_only_some)
{
    static double value;

    job_join();
    QMP_msghandle_t sum = QMP_declare_sum_double_array(&value, 1);

    if (rank != 1)
        CHECK_OK(QMP_start(sum));
    if (getenv("TEST_WAITS"))
        CHECK_OK(QMP_wait(sum));
    QMP_finalize_msg_passing();
}

TEST(different_lengths)
{
    double values[2] = {0};

    job_join();
    QMP_sum_double_array(values, 1 + rank % 2);
    QMP_finalize_msg_passing();
}

TEST(topology_that_does_not_fit)
{
    job_join();
    CHECK_EQUAL(QMP_declare_logical_topology((int[]){ranks + 1}, 1), QMP_INVALID_ARG);
    CHECK_OK(QMP_declare_logical_topology(NULL, 0));
    CHECK(!QMP_logical_topology_is_declared() && QMP_get_logical_number_of_dimensions() == 0);
    CHECK(!QMP_get_logical_dimensions() && !QMP_get_logical_coordinates());
    errors_begin();
    CHECK_GIVES(QMP_declare_send_relative(NULL, 0, 1, 0), NULL, QMP_INVALID_TOPOLOGY, "no logical");
    errors_end();
    QMP_finalize_msg_passing();
}

/* Nothing is waited for, one send has no receive, and one receive has no send. */
TEST(finalize_drains)
{
    job_join();
    struct ring_pair pairs[] = {
        ring_pair_declare(buffer_create(HEAP, SHORT_STRIDED, 3 * MIB),
                          buffer_create(HEAP, CONTIGUOUS, 3 * MIB)),
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, MIB),
                          buffer_create(POOL, CONTIGUOUS, MIB)),
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 40 * KIB),
                          buffer_create(POOL, CONTIGUOUS, 40 * KIB)),
    };

    for (size_t i = 0; i < 2; i++) {
        buffer_fill(&pairs[i].out, seed_of(rank, i));
        CHECK_OK(QMP_start(pairs[i].receive));
        CHECK_OK(QMP_start(pairs[i].send));
    }
    if (rank == 0)
        CHECK_OK(QMP_start(pairs[2].send));
    if (rank == 0 && ranks > 1)
        CHECK_OK(QMP_start(pairs[2].receive));
    QMP_finalize_msg_passing();
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        buffer_check(&pairs[i].in, seed_of(previous_rank, i), i < 2 ? pairs[i].in.bytes : 0);
        ring_pair_free(&pairs[i]);
    }
}

/* The sender makes no call until the receiver, told through a file, has its data. */
TEST(a_completed_send_needs_no_further_call)
{
    const char *flag = getenv("TEST_FLAG_FILE");

    CHECK(flag);
    job_join();
    for (size_t bytes = 8; bytes <= 128 * KIB; bytes *= 128) {
        struct buffer buffer = buffer_create(HEAP, CONTIGUOUS, bytes);
        QMP_msghandle_t handle =
            (rank ? QMP_declare_receive_from : QMP_declare_send_to)(buffer.msgmem, next_rank, 0);

        if (rank == 0)
            buffer_fill(&buffer, bytes);
        CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
        buffer_check(&buffer, bytes, bytes);
        if (rank == 1)
            CHECK(symlink("received", flag) == 0);
        while (rank == 0 && unlink(flag) != 0)
            usleep(1000);
        QMP_free_msghandle(handle);
        buffer_destroy(&buffer);
    }
    QMP_finalize_msg_passing();
}

/* The same for more than the connection takes while its receiver is away. */
TEST(completed_sends_need_no_further_call_after_a_full_connection)
{
    const char *flag = getenv("TEST_FLAG_FILE");

    CHECK(flag);
    job_join();
    struct buffer buffer = buffer_create(HEAP, CONTIGUOUS, 7 * KIB);
    QMP_msghandle_t handle =
        (rank ? QMP_declare_receive_from : QMP_declare_send_to)(buffer.msgmem, next_rank, 0);
    bool is_complete = true;
    char count[16] = "";
    int sent = 0;

    /*
     * Rank 0 sends until one does not complete at once, and says how many have. A receiver with a
     * progress thread never lets the connection fill.
     */
    for (; rank == 0 && is_complete && sent < 4096; sent += is_complete) {
        CHECK_OK(QMP_start(handle));
        for (unsigned polls = 0; polls < 100 && !(is_complete = QMP_is_complete(handle)); polls++)
            usleep(polls * 10);
    }
    snprintf(count, sizeof count, "%d", sent);
    CHECK(rank || symlink(count, flag) == 0);
    while (rank ? readlink(flag, count, sizeof count - 1) < 0 : readlink(flag, count, 1) > 0)
        usleep(1000);
    for (long left = rank ? strtol(count, NULL, 10) : 0; left; left--) {
        CHECK_OK(QMP_start(handle));
        CHECK_OK(QMP_wait(handle));
    }
    CHECK(!rank || unlink(flag) == 0);
    QMP_finalize_msg_passing();
    buffer_destroy(&buffer);
}

/* First contact while the peer computes, for longer than any first attempt lasts. */
TEST(busy_at_first_contact)
{
    job_join();
    struct ring_pair pair =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 8), buffer_create(POOL, CONTIGUOUS, 8));

    if (rank % 2)
        sleep(5);
    ring_pair_run(&pair, SENDER_FIRST);
    ring_pair_free(&pair);
    QMP_finalize_msg_passing();
}

/* Prints how often a rank that shares its one core has given it away, in 200 barriers. */
TEST(count_yields)
{
    job_join();
    for (int i = 0; i < 200; i++)
        CHECK_OK(QMP_barrier());
    double yields = (double)counter("yields");

    CHECK_OK(QMP_sum_double(&yields));
    if (rank == 0)
        printf("%.0f\n", yields);
    QMP_finalize_msg_passing();
}

static atomic_bool is_to_compute = true;

static void *compute(void *nothing)
{
    while (is_to_compute)
        continue;
    return nothing;
}

/* Prints how often a rank has given its core away while it polled. TEST_THREADS adds a busy one. */
TEST(count_yields_of_polls)
{
    pthread_t thread;

    job_join();
    struct buffer in = buffer_create(POOL, CONTIGUOUS, 8);
    QMP_msghandle_t receive = QMP_declare_receive_from(in.msgmem, rank, 0);

    is_to_compute = getenv("TEST_THREADS");
    CHECK(pthread_create(&thread, NULL, compute, NULL) == 0);
    CHECK_OK(QMP_start(receive));
    for (double end = QMP_time() + 0.5; QMP_time() < end;)
        CHECK(!QMP_is_complete(receive));
    is_to_compute = false;
    CHECK(pthread_join(thread, NULL) == 0);
    printf("%d\n", (int)counter("yields"));
    QMP_finalize_msg_passing();
    buffer_destroy(&in);
}

/* Shows that the test of the progress threads can fail. */
TEST(nothing_moves_without_a_call)
{
    job_join();
    struct ring_pair pair = ring_pair_declare(buffer_create(HEAP, SHORT_STRIDED, 3 * MIB),
                                              buffer_create(HEAP, CONTIGUOUS, 3 * MIB));

    buffer_fill(&pair.out, 1);
    CHECK_OK(QMP_start(pair.receive));
    CHECK_OK(QMP_start(pair.send));
    usleep(200000);
    buffer_check(&pair.in, 1, 0);
    QMP_finalize_msg_passing();
    ring_pair_free(&pair);
}

/* Prints the libraries that are mapped after some messages, and who has the hang-up signal. */
TEST(list_libraries)
{
    struct sigaction action;
    char line[512];

    job_join();
    CHECK_OK(QMP_barrier());
    FILE *maps = fopen("/proc/self/maps", "r");

    CHECK(maps && sigaction(SIGHUP, NULL, &action) == 0);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "r-xp") && strstr(line, ".so"))
            printf("%s", strrchr(line, '/') + 1);
    fclose(maps);
    printf("hang-up is %s\n",
           action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ? "ours" : "taken");
    QMP_finalize_msg_passing();
}

static void print_policy(const char *when)
{
    QMP_mem_t *memory = QMP_allocate_memory(40 * MIB);
    unsigned long nodes[16] = {0};
    int policy = -1;

    CHECK(syscall(SYS_get_mempolicy, &policy, nodes, 1024UL, QMP_get_memory_pointer(memory),
                  MPOL_F_ADDR) == 0);
    QMP_printf("%s, memory prefers %s", when,
               policy != MPOL_PREFERRED ? "nothing"
               : nodes[0] == 1          ? "node 0"
                                        : "node 1");
    QMP_free_memory(memory);
}

/* TEST_GPU and TEST_ADAPTER are the index of the one to keep from before init. */
TEST(narrow)
{
    const char *kept[] = {
        [QMP_RESOURCE_GPU] = getenv("TEST_GPU"), [QMP_RESOURCE_ADAPTER] = getenv("TEST_ADAPTER")};

    for (size_t kind = 0; kind < COUNT_OF(kept); kind++)
        if (kept[kind])
            CHECK_OK(
                QMP_narrow_resources((QMP_resource_kind_t)kind, (int[]){kept[kind][0] - '0'}, 1));
    job_join();
    CHECK_OK(QMP_barrier());
    print_policy("at first");
    CHECK_OK(QMP_narrow_resources(QMP_RESOURCE_CORE, (int[]){0}, 1));
    CHECK_EQUAL(QMP_get_resources(QMP_RESOURCE_CORE, NULL, 0), 1);
    print_policy("on core 0");
    QMP_finalize_msg_passing();
}

/*
 * One message around the ring, in every order, and what went over several rails. It is just long
 * enough to be registered at its first start.
 */
TEST(count_stripes)
{
    job_join();
    struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, MIB + 16 * KIB),
                                              buffer_create(HEAP, CONTIGUOUS, MIB + 16 * KIB));

    for (enum order order = 0; order < ORDERS; order++)
        ring_pair_run(&pair, order);
    uint64_t striped = counter("striped_bytes");

    CHECK_OK(QMP_sum_uint64_t(&striped));
    if (rank == 0)
        printf("striped %d MiB\n", (int)(striped / MIB));
    ring_pair_free(&pair);
    QMP_finalize_msg_passing();
}

TEST(output)
{
    CHECK_EQUAL(QMP_printf("before %s", "init"), 11);
    CHECK_EQUAL(QMP_verbose(1), 0);
    QMP_info_at(2, "early and verbose");
    CHECK_EQUAL(QMP_verbose(0), 1);
    job_join();
    CHECK_EQUAL(QMP_info("%d facts", 2), 7);
    CHECK_EQUAL(QMP_error("a %s", "worry"), 7);
    QMP_info_at(0, "always");
    QMP_info_at(2, "verbose");
    QMP_finalize_msg_passing();
}

TEST(long_lines)
{
    char *line = test_allocate(200000 + 1);

    job_join();
    memset(line, 'a' + rank, 200000);
    for (int i = 0; i < 10; i++)
        QMP_printf("%s", line);
    free(line);
    QMP_finalize_msg_passing();
}

TEST(list_counters)
{
    for (int i = 0; QMP_get_counter_name(i); i++)
        puts(QMP_get_counter_name(i));
    CHECK(!QMP_get_counter_name(-1));
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    test_run(argc, argv, false, NULL);
    return 0;
}
