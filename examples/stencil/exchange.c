/* One face each way between two nodes, by QMP and without it; and the speed of packing. */
#include "stencil.h"

/* A site of a Wilson fermion in double precision. */
enum { BLOCK_BYTES = 192 };

/* Packing is timed on so many faces at once that a launch costs nothing beside it. */
enum { PACKED_FACES = 32 };

struct exchange {
    size_t bytes;
    CUstream stream;
    CUdeviceptr out, in, peers_out;
    char *on_host;
    QMP_msghandle_t handle;
};

/* Takes the msgmems. */
static QMP_msghandle_t declare(QMP_msgmem_t out, QMP_msgmem_t in, int node)
{
    QMP_msghandle_t parts[] = {QMP_declare_receive_from(in, node, 0),
                               QMP_declare_send_to(out, node, 0)};

    QMP_free_msgmem(out);
    QMP_free_msgmem(in);
    return QMP_declare_multiple(parts, 2);
}

static void by_qmp(void *subject)
{
    const struct exchange *exchange = subject;

    QMP_start(exchange->handle);
    QMP_wait(exchange->handle);
}

static void by_hand(void *subject)
{
    const struct exchange *exchange = subject;

    CUDA(cuMemcpyAsync((uintptr_t)exchange->on_host, exchange->out, exchange->bytes,
                       exchange->stream));
    CUDA(cuStreamSynchronize(exchange->stream));
    by_qmp(subject);
    CUDA(cuMemcpyAsync(exchange->in, (uintptr_t)exchange->on_host + exchange->bytes,
                       exchange->bytes, exchange->stream));
    CUDA(cuStreamSynchronize(exchange->stream));
}

/* With the least that keeps two processes in step. */
static void by_bare_copy(void *subject)
{
    const struct exchange *exchange = subject;

    CUDA(cuMemcpyAsync(exchange->in, exchange->peers_out, exchange->bytes, exchange->stream));
    CUDA(cuStreamSynchronize(exchange->stream));
    QMP_barrier();
}

static double time_handle(struct exchange *exchange, void (*step)(void *), QMP_msghandle_t handle,
                          int steps)
{
    exchange->handle = handle;
    double microseconds = time_steps(step, exchange, steps, exchange->stream);

    QMP_free_msghandle(handle);
    return microseconds;
}

/* 0 if the two cannot map each other's memory. */
static double time_bare_copies(struct exchange *exchange, int steps)
{
    CUipcMemHandle handles[2];
    int node = QMP_get_node_number();

    CUDA(cuIpcGetMemHandle(&handles[node], exchange->out));
    QMP_comm_allgather(QMP_comm_get_default(), handles, &handles[node], sizeof *handles);
    bool is_mapped = QMP_get_number_of_local_ranks() == 2 &&
                     cuIpcOpenMemHandle(&exchange->peers_out, handles[!node],
                                        CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) == CUDA_SUCCESS;
    int mapped = is_mapped;

    QMP_sum_int(&mapped);
    double microseconds =
        mapped == 2 ? time_steps(by_bare_copy, exchange, steps, exchange->stream) : 0;

    if (is_mapped)
        CUDA(cuIpcCloseMemHandle(exchange->peers_out));
    return microseconds;
}

static QMP_msgmem_t whole(const struct exchange *exchange, CUdeviceptr address)
{
    return QMP_declare_msgmem(pointer_to(address), exchange->bytes);
}

static void copy_without_waiting(void *subject)
{
    const struct exchange *exchange = subject;

    if (QMP_is_primary_node())
        CUDA(cuMemcpyAsync(exchange->in, exchange->out, exchange->bytes, exchange->stream));
}

/* A message to oneself takes a pack more if it is strided. The other node stays off the GPU. */
static void compare_packing(size_t face_bytes, int steps, CUstream stream)
{
    int node = QMP_get_node_number(), blocks = (int)(PACKED_FACES * face_bytes / BLOCK_BYTES) + 1;
    struct exchange exchange = {(size_t)blocks * BLOCK_BYTES, stream};
    double microseconds[2];

    CUDA(cuMemAlloc(&exchange.out, 2 * exchange.bytes));
    CUDA(cuMemAlloc(&exchange.in, exchange.bytes));
    for (int i = 0; i < 2; i++) {
        QMP_msgmem_t source = QMP_declare_strided_msgmem(pointer_to(exchange.out), BLOCK_BYTES,
                                                         blocks, (ptrdiff_t)(1 + i) * BLOCK_BYTES);
        QMP_msghandle_t handle = declare(source, whole(&exchange, exchange.in), node);

        microseconds[i] =
            time_handle(&exchange, by_qmp, node ? QMP_declare_multiple(NULL, 0) : handle, steps);
        QMP_free_msghandle(node ? handle : NULL);
    }
    double copying = time_steps(copy_without_waiting, &exchange, steps, stream);
    double packing = microseconds[1] - microseconds[0];

    print_row("bare copy of 32 faces", copying, "us");
    print_row("pack of them, in blocks of 192 bytes", packing, "us");
    print_row("pack over copy", packing > 0 ? copying / packing : 0, "");
    CUDA(cuMemFree(exchange.out));
    CUDA(cuMemFree(exchange.in));
}

void compare_exchanges(size_t bytes, int steps, CUstream stream)
{
    QMP_mem_t *memory = checked(QMP_allocate_memory(2 * bytes));
    struct exchange exchange = {bytes, stream, .on_host = QMP_get_memory_pointer(memory)};
    int peer = !QMP_get_node_number();

    CUDA(cuMemAlloc(&exchange.out, bytes));
    CUDA(cuMemAlloc(&exchange.in, bytes));
    CUDA(cuMemHostRegister(exchange.on_host, 2 * bytes, 0));
    double bare = time_bare_copies(&exchange, steps);
    double direct = time_handle(
        &exchange, by_qmp,
        declare(whole(&exchange, exchange.out), whole(&exchange, exchange.in), peer), steps);
    double staged = time_handle(&exchange, by_hand,
                                declare(QMP_declare_msgmem(exchange.on_host, bytes),
                                        QMP_declare_msgmem(exchange.on_host + bytes, bytes), peer),
                                steps);

    print_row("exchange, QMP", direct, "us");
    print_row("exchange, staged by hand", staged, "us");
    print_row("exchange, QMP over staged by hand", staged / direct, "");
    if (bare > 0) {
        print_row("exchange, bare IPC copies", bare, "us");
        print_row("exchange, QMP over bare IPC copies", bare / direct, "");
    }
    compare_packing(bytes, steps, stream);
    CUDA(cuMemHostUnregister(exchange.on_host));
    CUDA(cuMemFree(exchange.out));
    CUDA(cuMemFree(exchange.in));
    QMP_free_memory(memory);
}
