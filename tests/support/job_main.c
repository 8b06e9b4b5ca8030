#include "job.h"

#include <stdlib.h>

static void meet(void)
{
    CHECK_OK(QMP_barrier());
}

/* TEST_THREADS asks for QMP_THREAD_MULTIPLE, and TEST_TRANSPORT names the transport to expect. */
int main(int argc, char **argv)
{
    QMP_thread_level_t required = getenv("TEST_THREADS") ? QMP_THREAD_MULTIPLE : QMP_THREAD_SINGLE;
    QMP_thread_level_t provided = QMP_THREAD_FUNNELED;
    const char *transport = getenv("TEST_TRANSPORT");

    CHECK(!QMP_is_initialized());
    CHECK_OK(QMP_init_msg_passing(&argc, &argv, required, &provided));
    CHECK_EQUAL(provided, required);
    rank = QMP_get_node_number();
    ranks = QMP_get_number_of_nodes();
    next_rank = (rank + 1) % ranks;
    previous_rank = (rank + ranks - 1) % ranks;
    if (transport)
        CHECK(transport_is(ranks > 1 ? transport : "self"));
    test_run(argc, argv, rank == 0, meet);
    QMP_finalize_msg_passing();
    CHECK(!QMP_is_initialized());
    return 0;
}
