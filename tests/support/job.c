#include "job.h"

#include <stdlib.h>
#include <string.h>

int rank, ranks;
int next_rank, previous_rank;

static int error_count, error_code;

void job_join(void)
{
    job_join_with(NULL, NULL);
}

void job_join_with(int *argc, char ***argv)
{
    CHECK_OK(QMP_init_msg_passing(argc, argv, QMP_THREAD_SINGLE, NULL));
    rank = QMP_get_node_number();
    ranks = QMP_get_number_of_nodes();
    next_rank = (rank + 1) % ranks;
    previous_rank = (rank + ranks - 1) % ranks;
}

void job_end_on_stall(const char *seconds)
{
    setenv("QMP_STALL_TIME", seconds, 0);
    setenv("QMP_STALL_FATAL", "on", 0);
}

QMP_status_t report_error(int code)
{
    printf("error function on node %d: %s\n", QMP_get_node_number(),
           QMP_error_string((QMP_status_t)code));
    QMP_finalize_msg_passing();
    return QMP_SUCCESS;
}

const int *job_grid(void)
{
    static const int axis_order[] = {1, 3, 0, 2};
    int extents[4] = {1, 1, 1, 1};

    for (int left = ranks, factor = 2, turn = 0; left > 1;) {
        if (left % factor) {
            factor++;
        } else {
            extents[axis_order[turn++ % 4]] *= factor;
            left /= factor;
        }
    }
    if (!QMP_logical_topology_is_declared())
        CHECK_OK(QMP_declare_logical_topology(extents, 4));
    return QMP_get_logical_dimensions();
}

uint64_t seed_of(int sender, uint64_t message)
{
    uint64_t state = message << 16 | (uint64_t)sender;

    return random_next(&state);
}

uint64_t counter(const char *name)
{
    uint64_t value;

    CHECK_OK(QMP_get_counter(name, &value));
    return value;
}

void print_highest(const char *name, uint64_t own)
{
    double value = (double)own;

    CHECK_OK(QMP_max_double(&value));
    if (rank == 0)
        printf("%s %.0f\n", name, value);
}

bool transport_is(const char *name)
{
    return strcmp(QMP_get_transport(next_rank), name) == 0;
}

static QMP_status_t note_error(int code)
{
    error_count++;
    error_code = code;
    return QMP_SUCCESS;
}

void errors_begin(void)
{
    stderr_capture();
    error_count = 0;
    CHECK(QMP_set_error_function(note_error) == NULL);
}

void check_error(const char *file, int line, QMP_status_t status, const char *part)
{
    char message[2048];

    stderr_take(message, sizeof message);
    check_contains(file, line, message, " error: QMP_");
    check_contains(file, line, message, part);
    check_equal(file, line, "the number of errors", error_count, 1);
    check_equal(file, line, "the code that the error function got", error_code, status);
    error_count = 0;
}

void errors_end(void)
{
    CHECK_EQUAL(error_count, 0);
    CHECK(QMP_set_error_function(NULL) == note_error);
    stderr_restore();
}
