/* The workloads over any implementation of QMP 2.5. */
#include <qmp.h>

typedef QMP_mem_t *memory;
typedef struct {
    int count;
    QMP_msgmem_t msgmem[2 * FACES];
    QMP_msghandle_t handle;
} channel;

static void job_begin(int *argc, char ***argv)
{
    QMP_thread_level_t provided;
    QMP_thread_level_t required = THREADS ? QMP_THREAD_MULTIPLE : QMP_THREAD_SINGLE;
    if (QMP_init_msg_passing(argc, argv, required, &provided) != QMP_SUCCESS)
        exit(1);
    if (QMP_get_number_of_nodes() != 2)
        QMP_abort_string(2, "yardstick needs two ranks");
    rank = QMP_get_node_number();
}

static void job_end(void)
{
    QMP_finalize_msg_passing();
}
static int supports(const workload *w)
{
    return w != NULL;
}
static void memory_put(memory *m)
{
    QMP_free_memory(*m);
}
static void barrier(void)
{
    QMP_barrier();
}
static void broadcast(void *data, size_t bytes)
{
    QMP_broadcast(data, bytes);
}

static char *memory_get(memory *m, size_t bytes)
{
    *m = QMP_allocate_memory(bytes);
    return QMP_get_memory_pointer(*m);
}

static void sum(double *values, int count)
{
    if (count == 1)
        QMP_sum_double(values);
    else
        QMP_sum_double_array(values, count);
}

static void channel_open(channel *c, const exchange *x)
{
    QMP_msghandle_t part[2 * FACES];
    c->count = x->receives + x->sends;
    for (int i = 0; i < c->count; i++) {
        int receive = i < x->receives;
        char *base = receive ? x->in[i] : x->out[i - x->receives];
        c->msgmem[i] = x->block
                           ? QMP_declare_strided_msgmem(base, x->block, (int)(x->bytes / x->block),
                                                        2 * (ptrdiff_t)x->block)
                           : QMP_declare_msgmem(base, x->bytes);
        part[i] = receive ? QMP_declare_receive_from(c->msgmem[i], !rank, 0)
                          : QMP_declare_send_to(c->msgmem[i], !rank, 0);
    }
    c->handle = c->count == 1 ? part[0] : QMP_declare_multiple(part, c->count);
}

static void channel_run(channel *c)
{
    QMP_start(c->handle);
    QMP_wait(c->handle);
}

static void channel_close(channel *c)
{
    QMP_free_msghandle(c->handle);
    for (int i = 0; i < c->count; i++)
        QMP_free_msgmem(c->msgmem[i]);
}
