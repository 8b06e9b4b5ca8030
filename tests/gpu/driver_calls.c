/* How many calls of the driver each kind of exchange takes. docs/gpus.md has this table. */
#include "gpu_support.h"

enum { ROUNDS = 32 };

struct subject {
    QMP_msghandle_t halo;
    CUgraphExec graph;
};

static void from_the_host(const struct subject *subject)
{
    CHECK_OK(QMP_start(subject->halo));
    CHECK_OK(QMP_wait(subject->halo));
}

static void on_the_stream(const struct subject *subject)
{
    start_and_wait_on_stream(subject->halo);
}

static void by_replay(const struct subject *subject)
{
    CHECK_CUDA(cuGraphLaunch(subject->graph, test_stream()));
}

/* A rank also checks on its GPU ten times a second, which takes up to ten calls. */
static void check_calls(void (*exchange)(const struct subject *), const struct subject *subject,
                        uint64_t most)
{
    for (int i = 0; i < 3; i++) {
        exchange(subject);
        CHECK_CUDA(cuStreamSynchronize(test_stream()));
        settle();
    }
    uint64_t calls = mock()->calls, synchronizing = mock()->synchronizing_calls;
    double start = QMP_time();

    for (int i = 0; i < ROUNDS; i++)
        exchange(subject);
    CHECK_CUDA(cuStreamSynchronize(test_stream()));
    calls = mock()->calls - calls - 1;
    if (calls > most * ROUNDS + 10 * (1 + (uint64_t)(10 * (QMP_time() - start))))
        test_fail(__FILE__, __LINE__, "%.1f calls for each exchange, not %d",
                  (double)calls / ROUNDS, (int)most);
    CHECK_EQUAL(mock()->synchronizing_calls, synchronizing);
}

TEST(each_kind_of_exchange_takes_few_calls_of_the_driver)
{
    if (!mock()) {
        printf("skipped: only the mock driver counts its calls\n");
        return;
    }
    for (enum shape shape = CONTIGUOUS; shape <= SHORT_STRIDED; shape++) {
        struct ring_pair pair = declare_on_gpu(shape, 48 * KIB);
        struct subject subject = {join_pair(&pair)};
        uint64_t checks = shape != CONTIGUOUS || path_is("staged") ? 0 : path_is("ipc") ? 1 : 2;
        uint64_t copies = shape != CONTIGUOUS || path_is("staged") ? 2 : path_is("ipc");

        test_context("shape %d from the host", shape);
        check_calls(from_the_host, &subject, checks + 2 * copies);
        test_context("shape %d on the stream", shape);
        check_calls(on_the_stream, &subject, checks + 10);
        CHECK_OK(QMP_bind(subject.halo));
        begin_capture();
        on_the_stream(&subject);
        subject.graph = end_capture();
        test_context("shape %d by replay", shape);
        check_calls(by_replay, &subject, 1);
        CHECK_CUDA(cuGraphExecDestroy(subject.graph));
        ring_pair_free(&pair);
        await_graphs_end();
    }
}
