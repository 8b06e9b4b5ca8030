/* usage: with_mpi mpi|qmp mpi|qmp      which is initialised first, and which is finalized first */
#include <mpi.h>
#include <qmp.h>

#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : QMP_error_exit("not so: %s", #condition))

/* Far more than either library sends without help from the other side. */
enum { LONG_MESSAGE = 8 << 20 };

static char out[LONG_MESSAGE], in[LONG_MESSAGE];

static long probes;

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    probes++;
    return PMPI_Iprobe(source, tag, comm, flag, status);
}

/* QUDA polls its handles. MPI gets a turn only when nothing has happened for 100 microseconds. */
static void polls_do_not_probe(void)
{
    QMP_msgmem_t msgmem = QMP_declare_msgmem(in, 1);
    QMP_msghandle_t receive = QMP_declare_receive_from(msgmem, QMP_get_node_number(), 0),
                    send = QMP_declare_send_to(msgmem, QMP_get_node_number(), 0);
    double start = QMP_time();

    probes = 0;
    QMP_start(receive);
    for (int polls = 0; polls < 1000 || !probes; polls++)
        REQUIRE(!QMP_is_complete(receive));
    REQUIRE((double)probes <= 2 + (QMP_time() - start) / 100e-6);
    QMP_start(send);
    QMP_wait_all((QMP_msghandle_t[]){send, receive}, 2);
    QMP_free_msghandle(send);
    QMP_free_msghandle(receive);
    QMP_free_msgmem(msgmem);
}

static void check_same_ranks(QMP_comm_t comm)
{
    void *native, *hidden;
    int rank, size, by_mpi, by_qmp = QMP_comm_get_node_number(QMP_comm_get_allocated());

    REQUIRE(QMP_get_mpi_comm(comm, &native) == QMP_SUCCESS);
    REQUIRE(QMP_get_hidden_comm(comm, &hidden) == QMP_SUCCESS && hidden == native);
    MPI_Comm_rank(*(MPI_Comm *)native, &rank);
    MPI_Comm_size(*(MPI_Comm *)native, &size);
    REQUIRE(rank == QMP_comm_get_node_number(comm) && size == QMP_comm_get_number_of_nodes(comm));
    MPI_Comm_rank(MPI_COMM_WORLD, &by_mpi);
    MPI_Bcast(&by_mpi, 1, MPI_INT, 0, *(MPI_Comm *)native);
    QMP_comm_broadcast(comm, &by_qmp, sizeof by_qmp);
    REQUIRE(by_mpi == by_qmp);
}

/* The even rank sits in MPI until the odd one has had its QMP message, which moves in fragments. */
static void qmp_moves_during_mpi(int rank)
{
    QMP_msgmem_t msgmem = QMP_declare_msgmem(rank % 2 ? in : out, LONG_MESSAGE);
    QMP_msghandle_t handle = (rank % 2 ? QMP_declare_receive_from
                                       : QMP_declare_send_to)(msgmem, QMP_get_node_number() ^ 1, 0);

    memset(out, 1, LONG_MESSAGE);
    QMP_start(handle);
    if (rank % 2)
        QMP_wait(handle);
    MPI_Barrier(MPI_COMM_WORLD);
    QMP_wait(handle);
    REQUIRE(rank % 2 == 0 || memcmp(in, out, LONG_MESSAGE) == 0);
    QMP_free_msghandle(handle);
    QMP_free_msgmem(msgmem);
}

/* The odd rank sits in QMP until the even one's synchronous send has been matched. */
static void mpi_moves_during_qmp(int rank)
{
    MPI_Request request = MPI_REQUEST_NULL;

    memset(out, 2, LONG_MESSAGE);
    if (rank % 2)
        MPI_Irecv(in, LONG_MESSAGE, MPI_BYTE, rank - 1, 0, MPI_COMM_WORLD, &request);
    QMP_barrier();
    if (rank % 2 == 0)
        MPI_Ssend(out, LONG_MESSAGE, MPI_BYTE, rank + 1, 0, MPI_COMM_WORLD);
    QMP_barrier();
    if (rank % 2) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        REQUIRE(memcmp(in, out, LONG_MESSAGE) == 0);
    }
}

int main(int argc, char **argv)
{
    QMP_thread_level_t provided;
    QMP_comm_t part;
    int rank, count = 1, is_finalized;

    REQUIRE(argc >= 3);
    if (strcmp(argv[1], "mpi") == 0)
        MPI_Init(&argc, &argv);
    QMP_init_msg_passing(&argc, &argv,
                         strcmp(argv[2], "qmp") == 0 ? QMP_THREAD_MULTIPLE : QMP_THREAD_SINGLE,
                         &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    REQUIRE(rank == QMP_comm_get_node_number(QMP_comm_get_allocated()));
    check_same_ranks(QMP_comm_get_allocated());
    check_same_ranks(QMP_comm_get_job());
    check_same_ranks(QMP_comm_get_default());
    QMP_comm_split(QMP_comm_get_allocated(), rank % 2, -rank, &part);
    check_same_ranks(part);
    QMP_comm_free(part);
    qmp_moves_during_mpi(rank);
    mpi_moves_during_qmp(rank);
    polls_do_not_probe();
    if (strcmp(argv[2], "mpi") == 0)
        MPI_Finalize();
    QMP_sum_int(&count);
    REQUIRE(count == QMP_get_number_of_nodes());
    QMP_finalize_msg_passing();
    MPI_Finalized(&is_finalized);
    printf("rank %d is done, and MPI is %s\n", rank, is_finalized ? "finalized" : "still running");
    return 0;
}
