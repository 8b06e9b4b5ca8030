/* One call, made behind a parked stream or during a capture. */
#include "probe.h"

#include "probe_gate.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* For what is sure to come, unless another trial has died. */
#define PATIENCE (5 * SECOND)

enum { IS_READY = 1, IS_TOLD, HAS_BEGUN, HAS_RETURNED };

/* A thread that makes one call when it is told to. */
struct caller {
    struct fixture *fixture;
    CUresult (*make)(struct fixture *fixture);
    atomic_int stage;
    CUresult result;
    pthread_t thread;
};

bool await_count(const atomic_int *count, int number, uint64_t nanoseconds)
{
    for (uint64_t deadline = clock_now() + nanoseconds; clock_now() < deadline && *count < number;)
        usleep(500);
    return *count >= number;
}

static void meet(const struct trial *trial, atomic_int *count)
{
    ++*count;
    await_count(count, trial->meeting->trials, PATIENCE);
}

static void *run_caller(void *argument)
{
    struct caller *caller = argument;

    MUST(cuCtxSetCurrent(caller->fixture->context));
    caller->stage = IS_READY;
    await_count(&caller->stage, IS_TOLD, 10 * PATIENCE);
    caller->stage = HAS_BEGUN;
    caller->result = caller->make(caller->fixture);
    caller->stage = HAS_RETURNED;
    return NULL;
}

static void start_caller(struct caller *caller)
{
    if (pthread_create(&caller->thread, NULL, run_caller, caller) != 0 ||
        !await_count(&caller->stage, IS_READY, PATIENCE)) {
        fputs("gpu_probe: cannot start a thread\n", stderr);
        _exit(EXIT_FAILURE);
    }
}

static bool blocks(struct caller *caller, uint64_t window)
{
    caller->stage = IS_TOLD;
    await_count(&caller->stage, HAS_BEGUN, PATIENCE);
    return !await_count(&caller->stage, HAS_RETURNED, window);
}

/* Returns whether the GPU has come to the gate. */
static bool park(const struct fixture *fixture, enum setting setting)
{
    struct gate *gate = fixture->gate;

    if (setting == BEHIND_KERNEL) {
        MUST(launch_spin(fixture, gate, fixture->parked));
    } else {
        MUST(cuStreamWriteValue32(fixture->parked, (uintptr_t)&gate->has_arrived, 1, 0));
        MUST(cuStreamWaitValue32(fixture->parked, (uintptr_t)&gate->is_open, 1,
                                 CU_STREAM_WAIT_VALUE_GEQ));
    }
    for (uint64_t deadline = clock_now() + PATIENCE; clock_now() < deadline; usleep(500))
        if (__atomic_load_n(&gate->has_arrived, __ATOMIC_ACQUIRE))
            return true;
    return false;
}

/* While the stream is parked, this thread stays out of the driver, so it can always open the gate.
 */
static unsigned try_behind_parked_stream(const struct trial *trial, struct fixture *fixture)
{
    struct caller probed = {fixture, trial->call->make}, copier = {fixture, copy_a_little};
    unsigned answer = 0;

    start_caller(&probed);
    start_caller(&copier);
    meet(trial, &trial->meeting->ready);
    bool is_parked = park(fixture, trial->setting);

    answer |= blocks(&probed, trial->window) ? BLOCKS : 0;
    answer |= blocks(&copier, trial->window) ? BLOCKS_COPY : 0;
    fixture->is_released = true;
    __atomic_store_n(&fixture->gate->is_open, 1, __ATOMIC_RELEASE);
    pthread_join(probed.thread, NULL);
    pthread_join(copier.thread, NULL);
    MUST(copier.result);
    MUST(cuCtxSynchronize());
    return !is_parked ? NO_ANSWER : probed.result == CUDA_SUCCESS ? answer : answer | FAILS;
}

/* As the library does it: the program's capture has the default mode, and the thread is relaxed. */
static unsigned try_in_capture(const struct trial *trial, struct fixture *fixture)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUgraph graph;

    meet(trial, &trial->meeting->ready);
    MUST(cuStreamBeginCapture(fixture->parked, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(launch_spin(fixture, NULL, fixture->parked));
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    unsigned answer = trial->call->make(fixture) == CUDA_SUCCESS ? 0 : FAILS;

    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    return cuStreamEndCapture(fixture->parked, &graph) == CUDA_SUCCESS ? answer
                                                                       : answer | SPOILS_CAPTURE;
}

unsigned run_trial(const struct trial *trial)
{
    struct fixture fixture = {.exported = trial->exported};
    unsigned answer = IS_MISSING;

    open_fixture(&fixture);
    if (trial->call->prepare && trial->call->prepare(&fixture) != CUDA_SUCCESS)
        trial->meeting->ready++;
    else if (trial->setting == IN_CAPTURE)
        answer = try_in_capture(trial, &fixture);
    else
        answer = try_behind_parked_stream(trial, &fixture);
    meet(trial, &trial->meeting->finished);
    return answer;
}
