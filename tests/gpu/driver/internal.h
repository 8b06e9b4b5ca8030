/* What the files of the mock share. Unless a comment says otherwise, it needs `driver_mutex`. */
#pragma once

#include "lock_rules.h"
#include "mock_cuda.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>

/* A program's symbols of the same names must not take the place of these. */
#pragma GCC visibility push(hidden)

enum { DEVICES = 2, QUEUES_MAX = 32, CAPTURE_STREAMS_MAX = 32, THREAD_NAME_BYTES = 16 };

/* ---- base.c: none of these needs the mutex ---- */

/* The number in the first trait that begins with `prefix`, or 0. */
unsigned trait_number(const char *prefix);

void *allocate_zeroed(size_t bytes);
void sleep_for(uint64_t nanoseconds);
void start_thread(void *(*run)(void *), void *argument);

/* Names the calling thread, and forbids it driver calls. `role` is what the thread runs. */
void become_mock_thread(const char *name, const char *role);

/* NULL on a thread of the program. */
const char *mock_thread_role(void);

/* ---- lock.c ---- */

/* Guards the mock's own state. A call holds it from beginning to end, except while it waits. */
extern pthread_mutex_t driver_mutex;

struct call {
    const char *name;
    CUcontext written; /* the context whose lock it holds for writing */
    const char *waits_for;
    uint64_t deadline;
    char thread[THREAD_NAME_BYTES];
    struct call *next;
};

void begin_call(struct call *call);
void end_call(struct call *call);

/* Declares `call`, and holds the mutex and any lock that the call takes until the return. */
#define BEGIN(function)                                                \
    __attribute__((cleanup(end_call))) struct call call = {#function}; \
    begin_call(&call)

#define TRY(attempt)                   \
    do {                               \
        CUresult failure_ = (attempt); \
                                       \
        if (failure_)                  \
            return failure_;           \
    } while (0)

/* For a call that works in the current context. */
#define ENTER(function)                                                \
    __attribute__((cleanup(end_call))) struct call call = {#function}; \
    begin_call(&call);                                                 \
    TRY(lock_context(&call, current_context()))

/* Applies the call's row of the table of rules. It succeeds if the context then works. */
CUresult lock_context(struct call *call, CUcontext context);

/* The same, by the row of a step within the call. */
CUresult lock_for_step(struct call *call, CUcontext context, const char *step);

/* Takes the lock for reading, whatever the state of the context. */
void lock_for_reading(struct call *call, CUcontext context);

/* Sleeps until the next `announce_change`, or a little. Ends the process after the patience. */
void await_change(struct call *call, const char *what);
void announce_change(void);

/* Without the mutex too. */
uint64_t patience(void);

/* Ends the process, and says what each blocked call and each queue is waiting for. */
_Noreturn void give_up(const char *who);

/* ---- objects.c ---- */

enum object_kind { STREAM, EVENT, MODULE, FUNCTION, GRAPH, EXECUTABLE, USER_OBJECT };

/* What a handle points to begins with this. It is never freed, so any later use is noticed. */
struct object {
    enum object_kind kind;
    bool is_dead;
    CUcontext context; /* with which it dies, or NULL */
    struct object *next;
};

void *create_object(enum object_kind kind, CUcontext context, size_t bytes);

/* Refuses a handle that never was of this kind, and ends the process for a dead one. */
CUresult check_object(const struct call *call, const void *handle, enum object_kind kind);
void kill_objects(CUcontext context);

/* ---- queues.c ---- */

/* It is reached when the queue has done `number` operations. A zeroed one is always reached. */
struct point {
    struct queue *queue;
    uint64_t number;
};

struct operation {
    enum { MARK, COPY, FILL, WRITE, WAIT, LAUNCH, REPLAY } type;
    struct point after;
    uint64_t due;
    uintptr_t to, from;
    size_t bytes; /* of a launch, those of its parameter */
    uint32_t value;
    CUfunction function;
    unsigned rows, blocks, threads;
    const void *parameter;
    CUgraphExec executable;
    const struct operation *node; /* the first that the replay has not finished */
    struct operation *next;
};

struct queue {
    CUcontext context; /* NULL until its thread has been started */
    pthread_cond_t news;
    struct operation *first, *last; /* the first stays here while it runs */
    uint64_t queued, done;
};

/* The copy includes the parameter, and is one block for `free`. */
struct operation *copy_operation(const struct operation *operation);

/* Blocks while the queue is full. */
CUresult append_operation(struct call *call, CUstream stream, const struct operation *operation);

bool is_reached(struct point point);
void await_point(struct call *call, struct point point, const char *what);

/* Waits for the work that has been queued so far. */
void drain(struct call *call, CUcontext context);

bool has_queued_work(void);

/* The name of a queued operation that needs the CPU in order to end, or NULL. */
const char *work_that_waits_for_host(void);
void print_queues(void);

/* ---- contexts.c and devices.c ---- */

struct CUctx_st {
    CUdevice device;
    bool is_active;
    atomic_bool has_failed;
    unsigned retains;
    uint64_t id;
    const struct call *writer;
    unsigned waiting_writers;
    struct queue queues[QUEUES_MAX];
    size_t queue_count, streams_dealt;
    CUstream legacy_stream, per_thread_streams;
};

extern struct CUctx_st primaries[DEVICES];

CUcontext current_context(void);
CUresult check_started(void);
CUresult check_device(CUdevice device);

/* Success if the context exists and works. */
CUresult check_context(CUcontext context);

/* ---- memory.c ---- */

enum allocation_kind { PLAIN, MANAGED, FROM_POOL, VIRTUAL, IMPORTED, HOST_ALLOCATED, REGISTERED };

struct allocation {
    enum allocation_kind kind;
    char *start;
    char *alias; /* the same bytes, for the mock and for an adapter */
    size_t bytes;
    int file;
    uint64_t id, remote_start;
    CUcontext context;
    bool syncs_memops, is_rdma_capable, is_portable;
    unsigned openings;
    struct allocation *next;
};

/* Kernels read it without the mutex, to know whether the addresses that they have kept are good. */
extern _Atomic uint64_t allocations_removed;

static inline bool is_pinned(const struct allocation *allocation)
{
    return allocation->kind >= HOST_ALLOCATED;
}

struct allocation *allocation_at(uintptr_t address);

/* Where the mock reaches these bytes. They must be the host's, or lie in one allocation. */
char *reach(uintptr_t address, size_t bytes);
void remove_allocations(CUcontext context);

/* ---- capture.c ---- */

/* The part of a capture that a stream or an event is ordered after, by the capture's streams. */
struct frontier {
    uint64_t steps[CAPTURE_STREAMS_MAX];
    struct leaf {
        struct operation *node;
        uint64_t step;
    } leaves[CAPTURE_STREAMS_MAX];
};

/* Refuses a potentially unsafe call if a capture prohibits it, and invalidates that capture. */
CUresult check_unsafe_call(void);

/* Refuses a call that waits for the whole context, in any mode, if a stream of it is capturing. */
CUresult check_no_capture_in(CUcontext context);

/* Returns `error`. The id may be that of a capture that has ended. */
CUresult invalidate_capture(uint64_t id, CUresult error);

CUresult capture_operation(CUstream stream, const struct operation *operation);
CUresult capture_record(CUstream stream, CUevent event);
CUresult capture_wait(CUstream stream, CUevent event);

/* Ends the captures that began on a stream that has died. */
void abandon_captures(void);

/* ---- streams.c and events.c ---- */

struct CUstream_st {
    struct object object;
    struct queue *queue;
    struct point last;
    bool is_per_thread;
    CUstream next_per_thread;
    uint64_t capture; /* its id, or 0 */
    size_t member;    /* its index among the capture's streams */
    struct frontier frontier;
    CUgraphNode dependencies[CAPTURE_STREAMS_MAX];
};

struct CUevent_st {
    struct object object;
    struct point record;
    uint64_t capture; /* the id of that in which it was last recorded, or 0 */
    struct frontier frontier;
};

CUstream create_stream(CUcontext context);

/* Replaces a special handle by its stream. The stream must be of the current context. */
CUresult resolve_stream(const struct call *call, CUstream *stream);

/* Queues or captures the operation on a resolved stream. */
CUresult submit(struct call *call, CUstream stream, const struct operation *operation);

/* ---- graphs.c and user_objects.c ---- */

struct reference {
    CUuserObject object;
    unsigned count;
    struct reference *next;
};

struct contents {
    uint64_t context_id;
    struct operation *first, *last;
    struct reference *references;
};

struct CUgraph_st {
    struct object object;
    struct contents contents;
    bool is_being_captured;
};

CUgraph create_graph(CUcontext context);
struct operation *add_node(struct contents *contents, const struct operation *operation);
void destroy_graph(CUgraph graph);
void release_executable(CUgraphExec executable);

struct reference *copy_references(const struct reference *references);
void release_references(struct reference *references);

/* ---- kernels.c ---- */

const char *kernel_name(const struct operation *launch);
bool kernel_waits_for_host(const struct operation *launch);

/* Without the mutex. */
void run_kernel(const struct operation *launch);

/* Without the mutex: one turn of a polling loop that began at `since`. */
void pause_since(uint64_t since, const char *who);

#pragma GCC visibility pop
