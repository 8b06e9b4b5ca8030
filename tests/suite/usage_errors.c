/* With an error function installed, each bad call names its cause, returns, and changes nothing. */
#include "buffer.h"
#include "every_call.h"

#include <limits.h>

TEST(bad_topologies)
{
    int fits[] = {ranks}, too_many[] = {ranks, 2}, huge[] = {65536, 65536, ranks};
    int negative[] = {-1, -ranks};

    job_grid();
    errors_begin();
    CHECK_REFUSED(QMP_declare_logical_topology(fits, 1), QMP_TOPOLOGY_EXISTS, "already");
    CHECK_REFUSED(QMP_declare_logical_topology(too_many, 2), QMP_INVALID_ARG, "multiply to");
    CHECK_REFUSED(QMP_declare_logical_topology(huge, 3), QMP_INVALID_ARG, "multiply to");
    CHECK_REFUSED(QMP_declare_logical_topology(negative, 2), QMP_INVALID_ARG, "extent -1");
    CHECK_REFUSED(QMP_declare_logical_topology(NULL, 2), QMP_INVALID_ARG, "dims is NULL");
    CHECK_REFUSED(QMP_declare_logical_topology(fits, -2), QMP_INVALID_ARG, "negative");
    CHECK_EQUAL(QMP_get_error_number(NULL), QMP_INVALID_ARG);
    CHECK_OK(QMP_declare_logical_topology(NULL, 0));
    CHECK_EQUAL(QMP_get_logical_number_of_dimensions(), 4);
    CHECK_GIVES(QMP_get_logical_coordinates_from(ranks), NULL, QMP_NODE_OUTRANGE, "no node");
    CHECK_GIVES(QMP_get_node_number_from(NULL), -1, QMP_INVALID_ARG, "coords is NULL");
    QMP_get_logical_coordinates_from2(NULL, 0);
    CHECK_ERROR(QMP_INVALID_ARG, "coords is NULL");
    CHECK_GIVES(QMP_io_node(-1), -1, QMP_NODE_OUTRANGE, "no node -1");
    CHECK_GIVES(QMP_get_transport(ranks), NULL, QMP_NODE_OUTRANGE, "no node");
    errors_end();
}

TEST(bad_memory)
{
    QMP_mem_t *freed = QMP_allocate_memory(10);

    QMP_free_memory(freed);
    errors_begin();
    QMP_free_memory(freed);
    CHECK_ERROR(QMP_BAD_MEMORY, "freed already");
    CHECK_GIVES(QMP_get_memory_pointer(NULL), NULL, QMP_INVALID_ARG, "is NULL");
    CHECK_GIVES(QMP_allocate_memory(SIZE_MAX), NULL, QMP_NOMEM_ERR, "out of memory");
    CHECK_GIVES(QMP_allocate_memory((size_t)1 << 46), NULL, QMP_NOMEM_ERR, "out of memory");
    CHECK_GIVES(QMP_allocate_aligned_memory(8, SIZE_MAX, 0), NULL, QMP_NOMEM_ERR, "out of memory");
    errors_end();
}

TEST(bad_msgmems)
{
    char data[8];
    void *base[] = {data, NULL};
    size_t block[] = {4, 4};
    int ones[] = {1, 1}, negative[] = {1, -1}, most[] = {INT_MAX, INT_MAX, INT_MAX};
    ptrdiff_t stride[] = {4, 4};

    errors_begin();
    CHECK_GIVES(QMP_declare_msgmem(NULL, 1), NULL, QMP_INVALID_ARG, "base is NULL");
    CHECK_GIVES(QMP_declare_msgmem(data, SIZE_MAX), NULL, QMP_MEMSIZE_TOOBIG, "exceeds");
    CHECK_GIVES(QMP_declare_strided_msgmem(data, 4, -1, 8), NULL, QMP_INVALID_ARG, "negative");
    CHECK_GIVES(QMP_declare_strided_msgmem(NULL, 4, 1, 8), NULL, QMP_INVALID_ARG, "base is NULL");
    CHECK_GIVES(QMP_declare_strided_msgmem(data, SIZE_MAX / 2, 4, 0), NULL, QMP_MEMSIZE_TOOBIG,
                "exceeds");
    CHECK_GIVES(QMP_declare_strided_msgmem(data, 1, 3, PTRDIFF_MIN), NULL, QMP_MEMSIZE_TOOBIG,
                "exceeds");
    CHECK_GIVES(QMP_declare_strided_array_msgmem(base, block, ones, stride, 2), NULL,
                QMP_INVALID_ARG, "base is NULL");
    CHECK_GIVES(QMP_declare_strided_array_msgmem(base, block, ones, NULL, 1), NULL, QMP_INVALID_ARG,
                "stride is NULL");
    CHECK_GIVES(QMP_declare_strided_array_msgmem(base, block, ones, stride, -1), NULL,
                QMP_INVALID_ARG, "negative");
    CHECK_GIVES(QMP_declare_indexed_msgmem(data, negative, ones, 1, 2), NULL, QMP_INVALID_ARG,
                "a length is negative");
    CHECK_GIVES(QMP_declare_indexed_msgmem(data, ones, NULL, 1, 2), NULL, QMP_INVALID_ARG,
                "index is NULL");
    CHECK_GIVES(QMP_declare_indexed_msgmem(data, ones, ones, -4, 2), NULL, QMP_INVALID_ARG,
                "element size");
    CHECK_GIVES(QMP_declare_indexed_msgmem(data, most, most, INT_MAX, 3), NULL, QMP_MEMSIZE_TOOBIG,
                "exceeds");
    errors_end();
}

TEST(bad_declarations)
{
    QMP_msgmem_t msgmem = QMP_declare_msgmem(&rank, sizeof rank);

    job_grid();
    errors_begin();
    CHECK_GIVES(QMP_declare_send_to(NULL, 0, 0), NULL, QMP_INVALID_ARG, "msgmem is NULL");
    CHECK_GIVES(QMP_declare_send_to(msgmem, ranks, 0), NULL, QMP_NODE_OUTRANGE, "no node");
    CHECK_GIVES(QMP_declare_receive_from(msgmem, -1, 0), NULL, QMP_NODE_OUTRANGE, "no node -1");
    CHECK_GIVES(QMP_declare_send_relative(msgmem, 4, 1, 0), NULL, QMP_INVALID_ARG, "no axis 4");
    CHECK_GIVES(QMP_declare_receive_relative(msgmem, -1, 1, 0), NULL, QMP_INVALID_ARG,
                "no axis -1");
    CHECK_GIVES(QMP_declare_multiple(NULL, 1), NULL, QMP_INVALID_ARG, "parts is NULL");
    CHECK_GIVES(QMP_declare_send_recv_pairs(NULL, -1), NULL, QMP_INVALID_ARG, "negative");
    QMP_free_msgmem(msgmem);
    CHECK_GIVES(QMP_declare_send_to(msgmem, 0, 0), NULL, QMP_INVALID_ARG, "has been freed");
    QMP_free_msgmem(msgmem);
    CHECK_ERROR(QMP_INVALID_ARG, "has been freed");
    errors_end();
}

TEST(bad_handles)
{
    struct ring_pair pair =
        ring_pair_declare(buffer_create(POOL, CONTIGUOUS, 8), buffer_create(POOL, CONTIGUOUS, 8));
    QMP_msghandle_t twice[] = {pair.send, pair.send}, gap[] = {pair.send, NULL};
    QMP_msghandle_t both[] = {pair.send, pair.receive};

    errors_begin();
    CHECK_REFUSED(QMP_start(NULL), QMP_INVALID_ARG, "QMP_start: the handle is NULL");
    CHECK_REFUSED(QMP_wait(NULL), QMP_INVALID_ARG, "QMP_wait: the handle is NULL");
    CHECK_REFUSED(QMP_wait_all(gap, 2), QMP_INVALID_ARG, "the handle is NULL");
    CHECK_REFUSED(QMP_wait_all(NULL, 1), QMP_INVALID_ARG, "is NULL");
    CHECK_GIVES(QMP_is_complete(NULL), QMP_TRUE, QMP_INVALID_ARG, "the handle is NULL");
    CHECK_GIVES(QMP_declare_multiple(twice, 2), NULL, QMP_INVALID_ARG, "twice");
    CHECK_GIVES(QMP_declare_multiple(gap, 2), NULL, QMP_INVALID_ARG, "the handle is NULL");
    CHECK_OK(QMP_start(pair.receive));
    CHECK_REFUSED(QMP_start(pair.receive), QMP_INVALID_OP, "is active");
    CHECK_GIVES(QMP_declare_multiple(both, 2), NULL, QMP_INVALID_OP, "is active");
    CHECK_OK(QMP_start(pair.send));
    CHECK_OK(QMP_wait_all(both, 2));
    ring_pair_run(&pair, TOGETHER);

    QMP_msghandle_t multiple = QMP_declare_multiple(both, 2);

    CHECK_REFUSED(QMP_start(pair.send), QMP_INVALID_ARG, "part of a multiple");
    QMP_free_msghandle(pair.receive);
    CHECK_ERROR(QMP_INVALID_ARG, "part of a multiple");
    QMP_free_msghandle(multiple);
    CHECK_REFUSED(QMP_start(multiple), QMP_INVALID_ARG, "has been freed");
    errors_end();
    buffer_destroy(&pair.out);
    buffer_destroy(&pair.in);
}

TEST(bad_collectives_and_other_calls)
{
    QMP_thread_level_t provided;
    uint64_t count;
    double value;

    errors_begin();
    CHECK_REFUSED(QMP_broadcast(NULL, 1), QMP_INVALID_ARG, "is NULL");
    CHECK_REFUSED(QMP_broadcast(&value, SIZE_MAX), QMP_MEMSIZE_TOOBIG, "exceed");
    CHECK_REFUSED(QMP_sum_double(NULL), QMP_INVALID_ARG, "is NULL");
    CHECK_REFUSED(QMP_sum_double_array(&value, -1), QMP_INVALID_ARG, "negative");
    CHECK_REFUSED(QMP_init_msg_passing(NULL, NULL, QMP_THREAD_SINGLE, &provided), QMP_INVALID_OP,
                  "only once");
    CHECK_REFUSED(QMP_get_counter("%s", &count), QMP_INVALID_ARG, "no counter \"%s\"");
    CHECK_REFUSED(QMP_get_counter("yields", NULL), QMP_INVALID_ARG, "is NULL");
    CHECK_GIVES(QMP_fprintf(NULL, "text"), -1, QMP_INVALID_ARG, "the stream is NULL");
    CHECK_GIVES(QMP_printf(NULL), -1, QMP_INVALID_ARG, "the format is NULL");
    errors_end();
}

// NOLINTNEXTLINE(readability-function-size): the macros make it long
TEST(every_function_refuses_a_missing_communicator_or_missing_data)
{
#define NO_COMM(name, ...)         \
    (void)QMP_##name(__VA_ARGS__); \
    CHECK_ERROR(QMP_INVALID_ARG, "QMP_" #name ": the communicator is NULL");
#define COMM_FORM(name, ...) NO_COMM(comm_##name, NULL, __VA_ARGS__)
#define NO_DATA(name, ...)         \
    (void)QMP_##name(__VA_ARGS__); \
    CHECK_ERROR(QMP_INVALID_ARG, "QMP_" #name ": the data is NULL");

    errors_begin();
    EVERY_CALL_ON(NULL, NO_COMM)
    EVERY_CALL_WITH_TWO_FORMS(COMM_FORM)
    EVERY_CALL_ON_NO_DATA(NO_DATA)
    errors_end();
}

TEST(bad_arguments_on_communicators)
{
    QMP_comm_t comm = QMP_comm_get_job(), result = NULL;
    int dims[] = {ranks, 1}, index;
    char data[1024];
    void *native;

    errors_begin();
    CHECK_REFUSED(QMP_comm_split(comm, -1, 0, &result), QMP_INVALID_ARG, "the color is negative");
    CHECK_REFUSED(QMP_comm_split(comm, 0, 0, NULL), QMP_INVALID_ARG, "is NULL");
    CHECK_REFUSED(QMP_get_mpi_comm(comm, &native), QMP_NOTSUPPORTED, "-DQMP_MPI=ON");
    CHECK_REFUSED(QMP_get_hidden_comm(comm, &native), QMP_NOTSUPPORTED, "-DQMP_MPI=ON");
    CHECK_REFUSED(QMP_get_mpi_comm(comm, NULL), QMP_INVALID_ARG, "is NULL");
    CHECK_REFUSED(QMP_comm_declare_logical_topology_map(comm, dims, 2, (int[]){1, 1}, 2),
                  QMP_INVALID_ARG, "each of the 2 axes once");
    CHECK_REFUSED(QMP_comm_declare_logical_topology_map(comm, dims, 2, (int[]){0}, 1),
                  QMP_INVALID_ARG, "each of the 2 axes once");
    CHECK_REFUSED(QMP_comm_declare_logical_topology_map(comm, dims, 2, NULL, 2), QMP_INVALID_ARG,
                  "map is NULL");
    CHECK_REFUSED(QMP_comm_declare_logical_topology(comm, dims, 65), QMP_INVALID_ARG,
                  "limit of 64");
    CHECK_GIVES(QMP_comm_get_logical_coordinates_from(comm, 0), NULL, QMP_INVALID_TOPOLOGY,
                "no logical topology");
    CHECK_REFUSED(QMP_layout_grid(NULL, 4), QMP_INVALID_ARG, "the lattice is NULL");
    CHECK_REFUSED(QMP_layout_grid(dims, -1), QMP_INVALID_ARG, "negative");
    CHECK_REFUSED(QMP_comm_broadcast_from(comm, data, 1, ranks), QMP_NODE_OUTRANGE, "no node");
    CHECK_REFUSED(QMP_comm_allgather(comm, data, NULL, 1), QMP_INVALID_ARG, "is NULL");
    CHECK_REFUSED(QMP_comm_allgather(comm, data, data, PTRDIFF_MAX / (size_t)ranks + 1),
                  QMP_MEMSIZE_TOOBIG, "exceed");
    CHECK_REFUSED(QMP_comm_alltoall(comm, data, data + 512, -1), QMP_INVALID_ARG, "negative");
    CHECK_REFUSED(QMP_comm_alltoall(comm, NULL, data, 1), QMP_INVALID_ARG, "is NULL");
    CHECK_REFUSED(QMP_comm_alltoall(comm, data, data + 1, 2), QMP_INVALID_ARG, "overlap");
    CHECK_REFUSED(QMP_binary_reduction(data, 1, NULL), QMP_INVALID_ARG, "the function is NULL");
    CHECK_REFUSED(QMP_sum_float_array(NULL, -1), QMP_INVALID_ARG, "negative");
    CHECK_REFUSED(QMP_sum_long_double_array(NULL, -1), QMP_INVALID_ARG, "negative");
    CHECK_GIVES(QMP_declare_sum_double_array(NULL, -1), NULL, QMP_INVALID_ARG, "negative");
    CHECK_REFUSED(QMP_wait_any(NULL, 0, NULL), QMP_INVALID_ARG, "the index is NULL");
    CHECK_REFUSED(QMP_wait_any(NULL, 1, &index), QMP_INVALID_ARG, "handles is NULL");
    CHECK_REFUSED(QMP_change_address(NULL, data), QMP_INVALID_ARG, "the handle is NULL");
    CHECK_REFUSED(QMP_clear_to_send(NULL, QMP_CTS_READY), QMP_INVALID_ARG, "the handle is NULL");
    errors_end();
}
