/*
 * A job that uses some of everything. On rank 1, the library's request number TEST_FAIL_AT for
 * memory, a descriptor, a thread or an object of verbs or UCX fails; with TEST_FAIL_ON, so do all
 * later ones. It checks every byte, and itself asks for nothing that is counted.
 */
#include "job.h"
#include "mocks.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { UCS_ERR_NO_MEMORY = -4 };

static long fail_at = -1;
static bool fails_on;

static bool fails(const char *name, int error)
{
    static atomic_long requests;
    long number = atomic_fetch_add(&requests, 1);

    if (fail_at < 0 || number < fail_at || (number > fail_at && !fails_on))
        return false;
    if (number == fail_at)
        dprintf(STDOUT_FILENO, "failing %s\n", name);
    errno = error;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): --wrap fixes the names
#define FAILING(type, name, parameters, arguments, error, failure)      \
    type __real_##name parameters;                                      \
    type __wrap_##name parameters;                                      \
    type __wrap_##name parameters                                       \
    {                                                                   \
        return fails(#name, error) ? failure : __real_##name arguments; \
    }
FAILING(void *, malloc, (size_t bytes), (bytes), ENOMEM, NULL)
FAILING(void *, calloc, (size_t count, size_t bytes), (count, bytes), ENOMEM, NULL)
FAILING(void *, reallocarray, (void *old, size_t count, size_t bytes), (old, count, bytes), ENOMEM,
        NULL)
FAILING(void *, mmap, (void *at, size_t bytes, int use, int flags, int file, off_t offset),
        (at, bytes, use, flags, file, offset), ENOMEM, MAP_FAILED)
FAILING(void *, aligned_alloc, (size_t unit, size_t bytes), (unit, bytes), ENOMEM, NULL)
FAILING(int, shmget, (key_t key, size_t bytes, int flags), (key, bytes, flags), ENOMEM, -1)
FAILING(void *, shmat, (int id, const void *at, int flags), (id, at, flags), ENOMEM, MAP_FAILED)
FAILING(int, open, (const char *path, int flags, int mode), (path, flags, mode), EMFILE, -1)
FAILING(FILE *, fopen, (const char *path, const char *mode), (path, mode), EMFILE, NULL)
FAILING(int, pipe2, (int ends[2], int flags), (ends, flags), EMFILE, -1)
FAILING(int, eventfd, (unsigned count, int flags), (count, flags), EMFILE, -1)
FAILING(int, pthread_create,
        (pthread_t * thread, const pthread_attr_t *how, void *(*run)(void *), void *argument),
        (thread, how, run, argument), EAGAIN, EAGAIN)

/* All of these take at most five words, and return one. */
#define LOADED(X)                                \
    X(ibv_get_device_list, 0)                    \
    X(ibv_open_device, 0)                        \
    X(ibv_alloc_pd, 0)                           \
    X(ibv_reg_mr_iova2, 0)                       \
    X(ibv_create_comp_channel, 0)                \
    X(ibv_create_cq, 0)                          \
    X(ibv_create_srq, 0)                         \
    X(ibv_create_qp, 0)                          \
    X(ibv_create_ah, 0)                          \
    X(ucp_init_version, UCS_ERR_NO_MEMORY)       \
    X(ucp_worker_create, UCS_ERR_NO_MEMORY)      \
    X(ucp_worker_get_address, UCS_ERR_NO_MEMORY) \
    X(ucp_ep_create, UCS_ERR_NO_MEMORY)          \
    X(ucp_mem_map, UCS_ERR_NO_MEMORY)            \
    X(ucp_rkey_pack, UCS_ERR_NO_MEMORY)          \
    X(ucp_ep_rkey_unpack, UCS_ERR_NO_MEMORY)

typedef intptr_t loaded_function(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t);

#define FAILING_LOADED(name, failure)                                                          \
    static loaded_function *real_##name;                                                       \
    static intptr_t failing_##name(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e) \
    {                                                                                          \
        return fails(#name, ENOMEM) ? failure : real_##name(a, b, c, d, e);                    \
    }
LOADED(FAILING_LOADED)

#define ROW(name, failure) MOCK(name, real_##name, failing_##name)
const struct mock mocks[] = {LOADED(ROW){NULL}};
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

static QMP_status_t give_up(int code)
{
    printf("error function: %s\n", QMP_error_string((QMP_status_t)code));
    QMP_abort(EXIT_FAILURE);
    return QMP_ERROR;
}

/* Every other block of 2 KiB, from the last. */
static QMP_msgmem_t declare(char *memory, size_t bytes, bool is_whole)
{
    int lengths[] = {2048, 2048, 4096, 2048}, starts[] = {16384, 8192, 0, 12288};

    return is_whole ? QMP_declare_msgmem(memory, bytes)
                    : QMP_declare_indexed_msgmem(memory, lengths, starts, 1, 4);
}

/* The send is over before the receive starts, if it is short enough. */
static void shift(QMP_comm_t comm, char *out, char *in, size_t bytes, bool is_whole)
{
    QMP_msgmem_t from = declare(out, bytes, is_whole), to = declare(in, bytes, is_whole);
    QMP_msghandle_t send = QMP_comm_declare_send_relative(comm, from, 0, 1, 0);
    QMP_msghandle_t receive = QMP_declare_multiple(
        (QMP_msghandle_t[]){QMP_comm_declare_receive_relative(comm, to, 0, -1, 0)}, 1);

    memset(out, 1 + rank, bytes);
    memset(in, is_whole ? 0 : 1 + previous_rank, bytes);
    memset(in, 0, min_size(bytes, 4096));
    CHECK_OK(QMP_start(send));
    if (bytes <= 64 * KIB)
        CHECK_OK(QMP_wait(send));
    CHECK_OK(QMP_barrier());
    CHECK_OK(QMP_start(receive));
    CHECK_OK(QMP_wait_all((QMP_msghandle_t[]){send, receive}, 2));
    CHECK(in[0] == 1 + previous_rank && memcmp(in, in + 1, bytes - 1) == 0);
    QMP_free_msghandle(send);
    QMP_free_msghandle(receive);
    QMP_free_msgmem(from);
    QMP_free_msgmem(to);
}

int main(void)
{
    static char own[2][80 * KIB];
    static double values[100] = {1};
    const char *number = getenv("TEST_FAIL_AT"), *launcher_rank = getenv("PMI_RANK");
    QMP_comm_t comm;

    if (number && launcher_rank && strcmp(launcher_rank, "1") == 0)
        fail_at = strtol(number, NULL, 10);
    fails_on = getenv("TEST_FAIL_ON") != NULL;
    QMP_set_error_function(give_up);
    job_join();
    CHECK_OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &comm));
    CHECK_OK(QMP_comm_declare_logical_topology(comm, &ranks, 1));
    QMP_mem_t *memory = QMP_allocate_memory(sizeof own), *large = QMP_allocate_memory(9 * MIB);
    char *pool = QMP_get_memory_pointer(memory), *field = QMP_get_memory_pointer(large);

    shift(comm, own[0], pool, 1000, true);
    shift(comm, pool, own[1], 20 * KIB, true);
    shift(comm, own[0], pool, sizeof own[0], true);
    shift(comm, own[0], own[1], 20 * KIB, false);
    shift(comm, field, field + MIB, 768 * KIB, true);
    QMP_msghandle_t sum = QMP_declare_sum_double_array(values, COUNT_OF(values));

    CHECK_OK(QMP_start(sum));
    CHECK_OK(QMP_wait(sum));
    CHECK_OK(QMP_sum_double_array(values, COUNT_OF(values)));
    CHECK(values[0] == ranks * ranks);
    QMP_free_msghandle(sum);
    QMP_free_memory(memory);
    QMP_free_memory(large);
    QMP_finalize_msg_passing();
    return 0;
}
