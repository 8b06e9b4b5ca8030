/* The workloads over any QMP. */
#include "exchange.h"

#include <qmp.h>

const bool takes_any_memory = true;

static QMP_mem_t *memory[MESSAGES];
static QMP_msgmem_t msgmem[MESSAGES];
static QMP_msghandle_t parts[MESSAGES], multiples[2];
static int multiple_count;

void job_begin(int *argc, char ***argv)
{
    QMP_thread_level_t provided;

    QMP_init_msg_passing(argc, argv, QMP_THREAD_SINGLE, &provided);
    rank = QMP_get_node_number();
    ranks = QMP_get_number_of_nodes();
}

void job_end(void)
{
    QMP_finalize_msg_passing();
}

void sum(double *restrict values, int n)
{
    QMP_sum_double_array(values, n);
}

char *memory_get(int i, size_t bytes)
{
    memory[i] = QMP_allocate_memory(bytes);
    return QMP_get_memory_pointer(memory[i]);
}

void memory_put(int i)
{
    QMP_free_memory(memory[i]);
}

void start_one(int i)
{
    QMP_start(parts[i]);
}

void wait_one(int i)
{
    QMP_wait(parts[i]);
}

void start_all(void)
{
    for (int i = 0; i < multiple_count; i++)
        QMP_start(multiples[i]);
}

void wait_all(void)
{
    for (int i = 0; i < multiple_count; i++)
        QMP_wait(multiples[i]);
}

void declare(const struct workload *w)
{
    for (int i = 0; i < MESSAGES; i++) {
        msgmem[i] =
            w->block ? QMP_declare_strided_msgmem(buffers[i], w->block, (int)(w->bytes / w->block),
                                                  2 * (ptrdiff_t)w->block)
                     : QMP_declare_msgmem(buffers[i], w->bytes);
        parts[i] =
            (i < FACES ? QMP_declare_receive_from : QMP_declare_send_to)(msgmem[i], peer_of(i), 0);
    }
    if (w->options & SINGLES || w->pattern == PINGPONG)
        multiple_count = 0;
    else
        multiple_count = w->options & APART ? 2 : 1;
    for (int i = 0, count = multiple_count; i < count; i++)
        multiples[i] =
            QMP_declare_multiple(parts + (ptrdiff_t)i * FACES, MESSAGES / multiple_count);
}

void undeclare(UNUSED const struct workload *w)
{
    for (int i = 0; i < MESSAGES; i++) {
        if (!multiple_count)
            QMP_free_msghandle(parts[i]);
        QMP_free_msgmem(msgmem[i]);
    }
    for (int i = 0; i < multiple_count; i++)
        QMP_free_msghandle(multiples[i]);
}
