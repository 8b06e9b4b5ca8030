/*
 * cuMemFree and cuIpcCloseMemHandle wait for the program's kernels, so a background thread calls
 * them. It takes its jobs in order, and exists only while there are any.
 */
#include "ops.h"

#include "sys/thread.h"

enum { JOBS_MAX = 256 };

struct job {
    struct context *context;
    CUdeviceptr start;
    bool is_mapping;
};

static struct job jobs[JOBS_MAX];
static uint64_t queued, done;
static bool is_running;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;

/* A failure means that the program has shut CUDA down, and all is gone already. */
static void run(struct job job)
{
    bool has_entered = context_enter(job.context);

    if (has_entered)
        (job.is_mapping ? cuda.IpcCloseMemHandle : cuda.MemFree)(job.start);
    context_leave(has_entered);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&mutex);
    while (done < queued) {
        struct job job = jobs[done % JOBS_MAX];

        pthread_mutex_unlock(&mutex);
        run(job);
        pthread_mutex_lock(&mutex);
        done++;
        pthread_cond_broadcast(&change);
    }
    is_running = false;
    pthread_mutex_unlock(&mutex);
    return unused;
}

static bool start_thread(void)
{
    pthread_t thread;

    if (thread_start(&thread, work, NULL) != 0)
        return false;
    pthread_detach(thread);
    return true;
}

static uint64_t enqueue(struct job job)
{
    pthread_mutex_lock(&mutex);
    while (queued - done == JOBS_MAX)
        pthread_cond_wait(&change, &mutex);
    jobs[queued++ % JOBS_MAX] = job;
    uint64_t number = queued;
    bool has_no_thread = !is_running && !start_thread();

    is_running = true;
    pthread_mutex_unlock(&mutex);
    if (has_no_thread)
        work(NULL);
    return number;
}

void deferred_free(struct gpu *gpu, void *start)
{
    enqueue((struct job){context_of(gpu), (uintptr_t)start, .is_mapping = false});
}

uint64_t deferred_unmap(struct gpu *gpu, char *start)
{
    return enqueue((struct job){context_of(gpu), (uintptr_t)start, .is_mapping = true});
}

bool deferred_is_done(uint64_t job)
{
    pthread_mutex_lock(&mutex);
    bool has_done = done >= job;

    pthread_mutex_unlock(&mutex);
    return has_done;
}

bool deferred_finish(void)
{
    pthread_mutex_lock(&mutex);
    bool had_work = done < queued;

    while (done < queued)
        pthread_cond_wait(&change, &mutex);
    pthread_mutex_unlock(&mutex);
    return had_work;
}
