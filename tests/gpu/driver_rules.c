/* The rules of the mock driver itself. Each is checked in a process of its own. */
#include "check.h"
#include "driver/mock_cuda.h"

#include <cudaTypedefs.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) CHECK_EQUAL(call, CUDA_SUCCESS)

/* Long enough for work that is free to run to have done so, as a rule. */
enum { A_WHILE = 10000, WORDS = 8, BYTES = 4096 };

static CUcontext context;
static CUstream stream, other_stream;
static CUevent event;
static CUmodule module;
static _Atomic uint32_t *words;

/* ---- Kernels ---- */

struct task {
    _Atomic uint32_t *word;
    uint32_t value;
};

void host_version_of_add(const struct kernel_thread *thread);
void host_version_of_spin(const struct kernel_thread *thread);
bool waits_for_host_spin(const struct kernel_thread *thread);

const size_t parameter_of_add = sizeof(struct task), parameter_of_spin = sizeof(struct task);
const bool runs_by_block_spin = true;

static _Atomic uint32_t *word_of(const struct kernel_thread *thread)
{
    const struct task *task = thread->parameter;

    return (void *)thread->reach((uintptr_t)task->word, sizeof *task->word);
}

void host_version_of_add(const struct kernel_thread *thread)
{
    CHECK(thread->blocks == 2 && thread->threads == 3 && thread->count == 6);
    CHECK_EQUAL(thread->index, thread->block * 3 + thread->thread);
    if (thread->index == 5)
        *word_of(thread) += ((const struct task *)thread->parameter)->value;
}

bool waits_for_host_spin(const struct kernel_thread *thread)
{
    return !*word_of(thread);
}

void host_version_of_spin(const struct kernel_thread *thread)
{
    CHECK(thread->threads == 1 && thread->thread == 0 && thread->index == thread->block);
    while (waits_for_host_spin(thread))
        mock_pause();
}

/* ---- Support ---- */

static CUresult launch(const char *name, CUstream on, _Atomic uint32_t *word, uint32_t value)
{
    CUfunction function;

    OK(cuModuleGetFunction(&function, module, name));
    return cuLaunchKernel(function, 2, 1, 1, 3, 1, 1, 0, on,
                          (void *[]){&(struct task){word, value}}, NULL);
}

static void use_gpu(CUdevice device)
{
    static const uint32_t empty_image[8] = {0xba55ed50};

    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&other_stream, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuModuleLoadData(&module, empty_image));
}

static void set_up(void)
{
    void *memory;

    OK(cuInit(0));
    use_gpu(0);
    OK(cuMemHostAlloc(&memory, WORDS * sizeof *words, CU_MEMHOSTALLOC_DEVICEMAP));
    words = memory;
}

static void close_gate(CUstream on)
{
    OK(cuStreamWaitValue32(on, (uintptr_t)&words[0], 1, CU_STREAM_WAIT_VALUE_GEQ));
}

static void write_word(CUstream on, size_t index, uint32_t value)
{
    OK(cuStreamWriteValue32(on, (uintptr_t)&words[index], value, 0));
}

static void lose_patience_soon(void)
{
    setenv("TEST_GPU_PATIENCE", "0.5", 1);
}

static void *run_in_context(void *argument)
{
    void (**run)(void) = argument;

    OK(cuCtxSetCurrent(context));
    (*run)();
    return NULL;
}

static pthread_t start(void (**run)(void))
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, run_in_context, (void *)run) == 0);
    return thread;
}

static void on_another_thread(void (*run)(void))
{
    CHECK(pthread_join(start(&run), NULL) == 0);
}

static void report_fault(int signal)
{
    static const char text[] = "it faults";

    _exit(write(STDERR_FILENO, text, sizeof text) > 0 ? signal : 0);
}

/* With `last_words`, the process must end with them. */
static void check_in_child(void (*rule)(void), const char *last_words)
{
    char text[8192];
    int status;

    stderr_capture();
    pid_t child = fork();

    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, report_fault);
        rule();
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    stderr_take(text, sizeof text);
    stderr_restore();
    if (last_words)
        CHECK_CONTAINS(text, last_words);
    else
        CHECK_TEXT(text, "");
    CHECK_EQUAL(status != 0, last_words != NULL);
}

#define FATAL_RULE(name, last_words)             \
    static void rule_##name(void);               \
    TEST(name)                                   \
    {                                            \
        check_in_child(rule_##name, last_words); \
    }                                            \
    static void rule_##name(void)

#define RULE(name) FATAL_RULE(name, NULL)

/* ---- The lock ---- */

static void allocate(void)
{
    CUdeviceptr address;

    OK(cuMemAlloc(&address, BYTES));
}

FATAL_RULE(an_allocation_drains, "the lock of GPU 0 is held by cuMemAlloc")
{
    lose_patience_soon();
    set_up();
    close_gate(stream);
    allocate();
}

static void *open_gate_later(void *unused)
{
    test_sleep(A_WHILE);
    words[0] = 1;
    return unused;
}

RULE(a_writer_keeps_readers_out_until_it_has_drained)
{
    static void (*run)(void) = allocate;
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type;
    pthread_t opener;

    set_up();
    close_gate(stream);
    uint64_t before = mock_counts.synchronizing_calls;
    pthread_t writer = start(&run);

    while (mock_counts.synchronizing_calls == before)
        test_sleep(100);
    CHECK(pthread_create(&opener, NULL, open_gate_later, NULL) == 0);
    OK(cuPointerGetAttributes(1, &name, (void *[]){&type}, (uintptr_t)words));
    CHECK(words[0] == 1 && mock_counts.device_bytes == BYTES);
    CHECK(pthread_join(writer, NULL) == 0 && pthread_join(opener, NULL) == 0);
}

static void synchronize(void)
{
    OK(cuStreamSynchronize(stream));
}

RULE(a_synchronizing_thread_keeps_nobody_out)
{
    static void (*run)(void) = synchronize;

    set_up();
    close_gate(stream);
    pthread_t thread = start(&run);

    test_sleep(A_WHILE);
    write_word(other_stream, 0, 1);
    CHECK(pthread_join(thread, NULL) == 0);
}

RULE(only_the_first_launch_of_a_kernel_synchronizes)
{
    set_up();
    uint64_t before = mock_counts.synchronizing_calls;

    for (int i = 0; i < 3; i++)
        OK(launch("add", stream, &words[1], 2));
    synchronize();
    CHECK_EQUAL(mock_counts.synchronizing_calls - before, 1);
    CHECK(words[1] == 6 && mock_counts.launches == 3);
}

FATAL_RULE(a_first_launch_drains, "held by cuLaunchKernel (the first launch of a kernel)")
{
    lose_patience_soon();
    set_up();
    close_gate(other_stream);
    launch("add", stream, &words[1], 1);
}

FATAL_RULE(a_full_queue_blocks_with_the_lock, "held by cuStreamWriteValue32")
{
    lose_patience_soon();
    set_up();
    close_gate(stream);
    for (int i = 0; i < 256; i++)
        write_word(stream, 1, 1);
}

/* ---- Queues and kernels ---- */

RULE(streams_that_share_a_queue_hold_each_other_up)
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    set_up();
    close_gate(stream);
    write_word(other_stream, 1, 1);
    test_sleep(A_WHILE);
    CHECK_EQUAL(words[1], 0);
    words[0] = 1;
    OK(cuCtxSynchronize());
    CHECK_EQUAL(words[1], 1);
}

RULE(a_spinning_kernel_is_released_from_another_queue)
{
    set_up();
    OK(launch("spin", stream, &words[0], 0));
    CHECK_EQUAL(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    OK(cuMemsetD8Async((uintptr_t)&words[1], 1, sizeof *words, other_stream));
    write_word(other_stream, 0, 1);
    synchronize();
    CHECK_EQUAL(words[1], 0x01010101);
}

RULE(the_default_streams_wait_for_each_other)
{
    CUcontext owner;

    set_up();
    close_gate(CU_STREAM_PER_THREAD);
    write_word(NULL, 1, 1);
    test_sleep(A_WHILE);
    CHECK_EQUAL(cuStreamQuery(CU_STREAM_LEGACY), CUDA_ERROR_NOT_READY);
    words[0] = 1;
    OK(cuMemsetD8((uintptr_t)&words[2], 1, sizeof *words));
    CHECK(words[1] == 1 && words[2] == 0x01010101);
    OK(cuCtxSetCurrent(NULL));
    CHECK_EQUAL(cuStreamGetCtx(NULL, &owner), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuStreamGetCtx(stream, &owner));
    CHECK(owner == context);
}

FATAL_RULE(a_kernel_may_not_spin_for_ever, "spin is stuck")
{
    set_up();
    lose_patience_soon();
    OK(launch("spin", stream, &words[0], 0));
    sleep(10);
}

RULE(a_failure_gets_a_kernel_off_its_queue)
{
    set_up();
    OK(launch("spin", stream, &words[0], 0));
    test_sleep(A_WHILE);
    mock_fail_context();
    CHECK_EQUAL(cuStreamQuery(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuDevicePrimaryCtxReset(0));
}

FATAL_RULE(the_library_may_not_call_behind_a_kernel, "qmp-test calls cuStreamQuery while spin")
{
    set_up();
    prctl(PR_SET_NAME, "qmp-test");
    words[0] = 1;
    OK(launch("spin", stream, &words[0], 0));
    synchronize();
    OK(cuStreamWaitValue32(stream, (uintptr_t)&words[2], 1, 0));
    OK(launch("spin", stream, &words[1], 0));
    cuStreamQuery(other_stream);
}

FATAL_RULE(the_library_may_not_call_behind_a_wait, "calls cuEventQuery while cuStreamWaitValue32")
{
    setenv("TEST_GPU", "no_calls_behind_waits", 1);
    set_up();
    prctl(PR_SET_NAME, "qmp-test");
    close_gate(stream);
    cuEventQuery(event);
}

FATAL_RULE(a_kernel_cannot_reach_pageable_memory, "memory that the GPU cannot reach")
{
    static _Atomic uint32_t word;

    set_up();
    OK(launch("add", stream, &word, 1));
    synchronize();
}

FATAL_RULE(a_kernel_cannot_reach_what_another_context_has_pinned, "is not portable")
{
    set_up();
    use_gpu(1);
    OK(launch("add", stream, &words[0], 1));
    synchronize();
}

RULE(a_wait_takes_the_last_record_before_it)
{
    set_up();
    OK(cuEventQuery(event));
    close_gate(stream);
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(other_stream, event, 0));
    write_word(other_stream, 1, 1);
    CHECK_EQUAL(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    OK(cuEventRecord(event, NULL));
    OK(cuEventSynchronize(event));
    OK(cuEventDestroy(event));
    OK(cuStreamDestroy(stream));
    test_sleep(A_WHILE);
    CHECK_EQUAL(words[1], 0);
    words[0] = 1;
    OK(cuStreamSynchronize(other_stream));
    CHECK_EQUAL(words[1], 1);
}

/* ---- Capture and graphs ---- */

static void follow(CUstream later, CUstream earlier)
{
    OK(cuEventRecord(event, earlier));
    OK(cuStreamWaitEvent(later, event, 0));
}

static void begin_capture(void)
{
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUresult end_capture(void)
{
    CUgraph graph;
    CUresult result = cuStreamEndCapture(stream, &graph);

    CHECK_EQUAL(graph != NULL, result == CUDA_SUCCESS);
    return result;
}

static void *look_up(const char *name, int version)
{
    void *function;

    OK(cuGetProcAddress(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL));
    return function;
}

static void count_destruction(void *count)
{
    ++*(_Atomic uint32_t *)count;
}

RULE(a_graph_replays_its_forks_and_keeps_its_user_objects)
{
    void *symbol = look_up("cuStreamGetCaptureInfo", 11030);
    PFN_cuStreamGetCaptureInfo_v11030 get_info;
    CUstreamCaptureStatus status;
    CUgraphExec executable;
    CUuserObject object;
    CUgraph graph;
    size_t dependencies;

    memcpy(&get_info, &symbol, sizeof symbol);
    set_up();
    begin_capture();
    follow(other_stream, stream);
    OK(launch("add", stream, &words[1], 1));
    OK(launch("add", other_stream, &words[1], 10));
    follow(stream, other_stream);
    OK(get_info(stream, &status, NULL, &graph, NULL, &dependencies));
    CHECK(status == CU_STREAM_CAPTURE_STATUS_ACTIVE && dependencies == 2);
    OK(cuUserObjectCreate(&object, (void *)&words[2], count_destruction, 1,
                          CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    OK(end_capture());
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    close_gate(stream);
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphLaunch(executable, other_stream));
    OK(cuGraphExecDestroy(executable));
    test_sleep(A_WHILE);
    CHECK(words[1] == 0 && words[2] == 0);
    words[0] = 1;
    for (int sleeps = 0; !words[2]; sleeps++) {
        CHECK(sleeps < 1000);
        test_sleep(A_WHILE);
    }
    CHECK(words[1] == 22 && words[2] == 1 && mock_counts.launches == 4);
}

static void call_driver(void *unused)
{
    (void)unused;
    cuInit(0);
}

FATAL_RULE(a_destructor_may_not_call_the_driver, "the destructor of a user object calls cuInit")
{
    CUuserObject object;

    set_up();
    OK(cuUserObjectCreate(&object, NULL, call_driver, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cuUserObjectRelease(object, 1));
    sleep(10);
}

RULE(a_capture_is_closed_to_the_outside)
{
    CUstreamCaptureStatus status;

    set_up();
    CHECK_EQUAL(cuStreamBeginCapture(NULL, 0), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    begin_capture();
    follow(other_stream, stream);
    CHECK_EQUAL(end_capture(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    OK(cuEventRecord(event, other_stream));
    begin_capture();
    CHECK_EQUAL(cuStreamWaitEvent(stream, event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    OK(cuStreamIsCapturing(stream, &status));
    CHECK_EQUAL(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    CHECK_EQUAL(launch("add", stream, &words[1], 1), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    CHECK_EQUAL(end_capture(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    OK(cuThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED}));
    for (int i = 0; i < 3; i++) {
        begin_capture();
        OK(cuEventRecord(event, stream));
        CHECK_EQUAL(i == 0   ? cuEventQuery(event)
                    : i == 1 ? cuStreamSynchronize(stream)
                             : cuCtxSynchronize(),
                    i ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_ERROR_CAPTURED_EVENT);
        CHECK_EQUAL(end_capture(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    }
}

static CUstreamCaptureMode caller_mode;
static CUresult unsafe_result;

static void make_unsafe_call(void)
{
    CUstreamCaptureMode mode = caller_mode;
    CUdeviceptr address;

    OK(cuThreadExchangeStreamCaptureMode(&mode));
    unsafe_result = cuMemAlloc(&address, BYTES);
    OK(cuThreadExchangeStreamCaptureMode(&mode));
}

RULE(the_modes_decide_who_may_make_unsafe_calls)
{
    /* By thread, capture's mode and caller's mode: global, thread-local, relaxed. */
    static const bool is_refused[2][3][3] = {{{1, 1, 0}, {1, 1, 0}}, {{1, 0, 0}}};

    set_up();
    for (unsigned i = 0; i < 18; i++) {
        bool refuses = is_refused[i / 9][i / 3 % 3][i % 3];

        test_context("mix %u", i);
        caller_mode = (CUstreamCaptureMode)(i % 3);
        OK(cuStreamBeginCapture(stream, (CUstreamCaptureMode)(i / 3 % 3)));
        if (i / 9)
            on_another_thread(make_unsafe_call);
        else
            make_unsafe_call();
        CHECK_EQUAL(unsafe_result, refuses ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : 0);
        CHECK_EQUAL(end_capture(), refuses ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : 0);
    }
}

/* ---- Reset, traits and counts ---- */

static void reset_and_retain(void)
{
    CUcontext again;

    OK(cuDevicePrimaryCtxReset(0));
    CHECK_EQUAL(cuStreamQuery(NULL), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    OK(cuDevicePrimaryCtxRetain(&again, 0));
    CHECK(again == context);
}

RULE(a_reset_drains_and_ends_registrations)
{
    static _Atomic uint32_t registered;
    unsigned long long before, after;

    set_up();
    allocate();
    OK(cuMemHostRegister((void *)&registered, sizeof registered, 0));
    CHECK_EQUAL(mock_counts.pinned_bytes, (WORDS + 1) * sizeof *words);
    OK(cuCtxGetId(context, &before));
    OK(launch("add", stream, &registered, 7));
    reset_and_retain();
    OK(cuCtxGetId(NULL, &after));
    CHECK(after != before && registered == 7);
    CHECK(mock_counts.pinned_bytes == 0 && mock_counts.device_bytes == 0);
}

FATAL_RULE(a_reset_kills_streams, "cuStreamQuery is given a stream that has been destroyed")
{
    set_up();
    reset_and_retain();
    cuStreamQuery(stream);
}

FATAL_RULE(a_reset_takes_allocated_host_memory_away, "it faults")
{
    set_up();
    reset_and_retain();
    *(volatile char *)words = 1;
}

RULE(traits_are_whole_items)
{
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE;
    CUipcMemHandle handle;
    CUdeviceptr address;
    int value;

    setenv("TEST_GPU", "ordered_everywhere,hides_ipc_capable", 1);
    set_up();
    CHECK(!has_trait("ordered") && !has_trait("capable"));
    OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, 0));
    CHECK_EQUAL(value, CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES);
    OK(cuMemAlloc(&address, BYTES));
    OK(cuPointerGetAttributes(1, &name, (void *[]){&value}, address));
    CHECK_EQUAL(value, 0);
    OK(cuIpcGetMemHandle(&handle, address));
}

/* The importer is a child, which opens two allocations and closes the first. */
RULE(a_free_of_memory_that_a_peer_has_open_is_counted)
{
    CUipcMemHandle handles[2];
    CUdeviceptr addresses[2];
    int status;

    set_up();
    for (size_t i = 0; i < 2; i++) {
        OK(cuMemAlloc(&addresses[i], BYTES));
        OK(cuIpcGetMemHandle(&handles[i], addresses[i]));
    }
    pid_t importer = fork();

    if (importer == 0) {
        for (size_t i = 0; i < 2; i++)
            OK(cuIpcOpenMemHandle(&addresses[i], handles[i], CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        OK(cuIpcCloseMemHandle(addresses[0]));
        raise(SIGSTOP);
        _exit(0);
    }
    CHECK(waitpid(importer, &status, WUNTRACED) == importer && WIFSTOPPED(status));
    OK(cuMemFree(addresses[0]));
    uint64_t after_first = mock_counts.frees_while_mapped;

    OK(cuMemFree(addresses[1]));
    CHECK(kill(importer, SIGCONT) == 0 && waitpid(importer, &status, 0) == importer);
    CHECK(after_first == 0 && mock_counts.frees_while_mapped == 1);
}

RULE(calls_are_counted_and_served_in_their_forms)
{
    set_up();
    uint64_t before = mock_counts.calls;

    OK(cuCtxPushCurrent(context));
    OK(cuStreamQuery(stream));
    OK(cuEventQuery(event));
    OK(cuCtxPopCurrent(&context));
    CHECK(look_up("cuStreamBeginCapture", 10010) && !look_up("cuStreamBeginCapture", 10000));
    CHECK(look_up("cuEventDestroy", 4000) && look_up("cuStreamDestroy", 4000));
    CHECK(look_up("cuMemsetD8", 3020) && look_up("cuDevicePrimaryCtxReset", 11000));
    CHECK(look_up("cuGraphInstantiateWithFlags", 11040) && look_up("cuCtxGetId", 12000));
    CHECK(look_up("cuStreamGetCtx", 9020) && look_up("cuCtxSynchronize", 2000));
    CHECK(mock_counts.calls - before == 2 && mock_counts.queries == 1);
}
