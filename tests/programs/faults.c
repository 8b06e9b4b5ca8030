/*
 * Jobs in which a fault hits the last rank, for faults.sh. TEST_DEATH is kill, crash or exit. With
 * TEST_FOLDER, each rank leaves its process number there, and says when it is under way.
 */
#include "buffer.h"
#include "pages.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

static int fences_until_death = -1;
static bool dies_after_fence;

static int launcher_number(const char *name)
{
    const char *text = getenv(name);

    return text ? (int)strtol(text, NULL, 10) : -1;
}

static int own_number(void)
{
    return launcher_number(getenv("PMI_RANK") ? "PMI_RANK" : "PMIX_RANK");
}

static bool is_victim(void)
{
    return ranks ? rank == ranks - 1 : own_number() == launcher_number("PMI_SIZE") - 1;
}

static const char *path_of(const char *name, int number)
{
    static char path[512];

    snprintf(path, sizeof path, "%s/%s.%d", getenv("TEST_FOLDER"), name, number);
    return path;
}

/* The note appears whole or not at all, since the rank may be killed at any moment. */
static void leave_note(const char *name)
{
    if (!getenv("TEST_FOLDER"))
        return;
    char *draft = strdup(path_of("draft", own_number()));
    FILE *file = draft ? fopen(draft, "w") : NULL;

    CHECK(file && fprintf(file, "%d\n", (int)getpid()) > 0 && fclose(file) == 0);
    CHECK(rename(draft, path_of(name, own_number())) == 0);
    free(draft);
}

static void die_if_victim(void)
{
    const char *manner = getenv("TEST_DEATH");

    if (!is_victim())
        return;
    CHECK(manner);
    if (strcmp(manner, "exit") == 0)
        _exit(EXIT_SUCCESS);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    raise(strcmp(manner, "crash") == 0 ? SIGSEGV : SIGKILL);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
ssize_t __real_send(int socket, const void *line, size_t bytes, int flags);
ssize_t __wrap_send(int socket, const void *line, size_t bytes, int flags);

ssize_t __wrap_send(int socket, const void *line, size_t bytes, int flags)
{
    bool is_due =
        fences_until_death >= 0 && memmem(line, bytes, "barrier_in", 10) && !fences_until_death--;

    if (is_due && !dies_after_fence)
        die_if_victim();
    ssize_t sent = __real_send(socket, line, bytes, flags);

    if (is_due)
        die_if_victim();
    return sent;
}
// NOLINTEND(bugprone-reserved-identifier)

static _Noreturn void never_get_here(void)
{
    test_fail(__FILE__, __LINE__, "rank %d has gone on without the last", rank);
}

TEST(before_init)
{
    die_if_victim();
    job_join();
    never_get_here();
}

TEST(in_init)
{
    fences_until_death = 1;
    job_join();
    never_get_here();
}

/* Its address is out, and nobody has reached it yet. */
TEST(after_the_last_fence_of_init)
{
    enum { FENCES = 11 }; /* of a small job on Ethernet */

    fences_until_death = FENCES - 1;
    dies_after_fence = true;
    job_join();
    never_get_here();
}

/* The others have asked for a connection, and it has not looked. */
TEST(at_first_contact)
{
    job_join();
    struct ring_pair pair =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 8), buffer_create(POOL, CONTIGUOUS, 8));

    if (is_victim())
        usleep(100000);
    die_if_victim();
    ring_pair_run(&pair, TOGETHER);
    never_get_here();
}

/* Otherwise the death could come during a handshake, where UCX 1.13 may abort in an assertion. */
static void join_and_connect_ring(void)
{
    job_join();
    struct ring_pair pair =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 8), buffer_create(POOL, CONTIGUOUS, 8));

    ring_pair_run(&pair, TOGETHER);
    ring_pair_free(&pair);
    CHECK_OK(QMP_barrier());
}

TEST(in_a_transfer)
{
    join_and_connect_ring();
    struct ring_pair pair = ring_pair_declare(buffer_create(HEAP, SHORT_STRIDED, 3 * MIB),
                                              buffer_create(HEAP, SHORT_STRIDED, 3 * MIB));

    CHECK_OK(QMP_start(pair.receive));
    CHECK_OK(QMP_start(pair.send));
    while (is_victim() && !counter("chunked_bytes"))
        QMP_is_complete(pair.send);
    die_if_victim();
    CHECK_OK(QMP_wait(pair.receive));
    CHECK_OK(QMP_wait(pair.send));
    CHECK_OK(QMP_barrier());
    never_get_here();
}

TEST(in_a_collective)
{
    job_join();
    for (int i = 0; i < 20; i++) {
        CHECK_OK(QMP_sum_int(&(int){0}));
        if (i == 10)
            die_if_victim();
    }
    never_get_here();
}

/* The others only receive, and poll. */
TEST(while_they_poll)
{
    join_and_connect_ring();
    struct buffer in = buffer_create(POOL, CONTIGUOUS, 8);
    QMP_msghandle_t receive = QMP_declare_receive_from(in.msgmem, ranks - 1, 0);

    CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_start(receive));
    die_if_victim();
    while (!QMP_is_complete(receive))
        usleep(1000);
    never_get_here();
}

/* The child lives for as long as TEST_FOLDER is there. */
TEST(with_a_forked_child)
{
    job_join();
    CHECK_OK(QMP_barrier());
    if (is_victim() && fork() == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        close(launcher_number("PMI_FD"));
        while (access(path_of("pid", rank), F_OK) == 0)
            usleep(10000);
        _exit(EXIT_SUCCESS);
    }
    die_if_victim();
    CHECK_OK(QMP_barrier());
    never_get_here();
}

TEST(in_finalize)
{
    job_join();
    fences_until_death = 0;
    QMP_finalize_msg_passing();
    never_get_here();
}

static bool is_told_to_end(void)
{
    int told = rank == 0 && access(path_of("end", 0), F_OK) == 0;

    CHECK_OK(QMP_sum_int(&told));
    return told;
}

/* Checked traffic of each kind, until there is a file end.0. */
static void endure_until_told(void)
{
    job_join();
    struct ring_pair pairs[] = {
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 8), buffer_create(HEAP, CONTIGUOUS, 8)),
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 100 * KIB),
                          buffer_create(POOL, CONTIGUOUS, 100 * KIB)),
        ring_pair_declare(buffer_create(HEAP, SHORT_STRIDED, 48 * KIB),
                          buffer_create(HEAP, SHORT_REVERSED, 48 * KIB)),
    };
    unsigned rounds = 0;

    for (bool is_last = false; !is_last; rounds++) {
        is_last = is_told_to_end();
        for (size_t i = 0; i < COUNT_OF(pairs); i++)
            ring_pair_run(&pairs[i], rounds % ORDERS);
        if (rounds == 0)
            leave_note("under_way");
    }
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        ring_pair_free(&pairs[i]);
    printf("rank %d has endured %u rounds\n", rank, rounds);
}

TEST(endure)
{
    endure_until_told();
    QMP_finalize_msg_passing();
}

/* Some of these are first contacts. */
TEST(endure_and_then_meet_all)
{
    endure_until_told();
    for (int distance = 1; distance < ranks; distance++) {
        next_rank = rank ^ distance;
        previous_rank = next_rank;
        struct ring_pair pair = ring_pair_declare(buffer_create(HEAP, CONTIGUOUS, MIB),
                                                  buffer_create(HEAP, CONTIGUOUS, MIB));

        ring_pair_run(&pair, TOGETHER);
        ring_pair_free(&pair);
    }
    QMP_finalize_msg_passing();
}

/* The last rank computes in the middle of a message that is longer than any socket's buffers. */
TEST(busy_with_a_full_socket)
{
    job_join();
    struct buffer buffer = buffer_create(HEAP, CONTIGUOUS, 48 * MIB);
    QMP_msghandle_t handle =
        (rank ? QMP_declare_receive_from : QMP_declare_send_to)(buffer.msgmem, next_rank, 0);

    if (rank == 0) {
        buffer_fill(&buffer, 1);
        CHECK_OK(QMP_start(handle));
    }
    CHECK_OK(QMP_barrier());
    if (rank == 1) {
        CHECK_OK(QMP_start(handle));
        sleep(5);
    }
    CHECK_OK(QMP_wait(handle));
    buffer_check(&buffer, 1, buffer.bytes);
    QMP_finalize_msg_passing();
    buffer_destroy(&buffer);
}

/* Rank 0 waits, and nobody sends. */
TEST(wait_for_nothing)
{
    job_join();
    struct buffer in = buffer_create(POOL, CONTIGUOUS, 8);
    QMP_msghandle_t receive = QMP_declare_receive_from(in.msgmem, previous_rank, 0);

    CHECK_OK(QMP_start(receive));
    leave_note("under_way");
    CHECK_OK(QMP_wait(receive));
    never_get_here();
}

/* The child writes over its copy of the heap, and leaves by exit, as careless ones do. */
static void spoil_and_exit(void *argument)
{
    const struct buffer *heap = argument;

    memset(heap->storage, 0, heap->storage_bytes);
    QMP_finalize_msg_passing();
    exit(EXIT_SUCCESS);
}

TEST(fork_and_system)
{
    job_join();
    for (unsigned mix = 0; mix < 4; mix++) {
        struct ring_pair pair = ring_pair_declare(buffer_create(mix % 2, CONTIGUOUS, 300 * KIB),
                                                  buffer_create(mix / 2, CONTIGUOUS, 300 * KIB));
        struct buffer neighbour = buffer_create(HEAP, CONTIGUOUS, 100);

        buffer_fill(&pair.out, seed_of(rank, mix));
        CHECK_OK(QMP_start(pair.receive));
        CHECK_OK(QMP_start(pair.send));
        in_forked_child(spoil_and_exit, &neighbour);
        CHECK(system("exit 3") == 3 << 8); // NOLINT(cert-env33-c): it is what is being tested
        CHECK_OK(QMP_wait(pair.receive));
        CHECK_OK(QMP_wait(pair.send));
        buffer_check(&pair.in, seed_of(previous_rank, mix), pair.in.bytes);
        /* After the fork, a write must still reach the pages that are registered. */
        ring_pair_run(&pair, TOGETHER);
        ring_pair_free(&pair);
        buffer_destroy(&neighbour);
    }
    QMP_finalize_msg_passing();
}

TEST(more_than_fits_in_dev_shm)
{
    job_join();
    for (size_t bytes = 7 * MIB; bytes <= 70 * MIB; bytes *= 10) {
        struct ring_pair pair = ring_pair_declare(buffer_create(POOL, CONTIGUOUS, bytes),
                                                  buffer_create(POOL, CONTIGUOUS, bytes));

        ring_pair_run(&pair, TOGETHER);
        CHECK(transport_is("shm") && counter("chunked_bytes") == 0);
        ring_pair_free(&pair);
    }
    QMP_finalize_msg_passing();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    setvbuf(stdout, NULL, _IOLBF, 0);
    leave_note("pid");
    QMP_set_error_function(report_error);
    test_run(argc, argv, false, NULL);
    return 0;
}
