/*
 * The baseline: what an exchange within a host costs with no library at all. The program forks its
 * second rank, both map each other's buffers, the receiver copies, and a counter each way keeps
 * them in step. Nothing is matched: both ranks allocate and declare alike, as the reference cases
 * do.
 */
#include "buffer.h"
#include "clients/calls.h"
#include "library.h"
#include "tools/json_writer.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ARENA_BYTES = 64 << 20, FACES_MAX = 2 * AXES };

/* Two lines apart, since processors fetch lines in pairs. */
struct mailbox {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t sequence;
    uint64_t word;
};

/* One rank writes it, and the other reads it. */
struct segment {
    struct mailbox ready, copied, message, collective[2];
    _Alignas(4096) char arena[ARENA_BYTES];
};

struct exchange {
    size_t sends, receives;
    const struct buffer *out[FACES_MAX], *in[FACES_MAX];
};

const char library_name[] = "memcpy";
const char library_program[] = "qmp-perf-memcpy";
const bool library_is_baseline = true;
const struct other_collectives library_collectives = {NULL};
const struct calls calls = {NULL};

static struct segment *local, *remote;
static pid_t second_rank;
static size_t arena_used, allocations;
static uint64_t halos, messages_sent, messages_received, collectives;

void library_abort(const char *cause)
{
    fprintf(stderr, "rank %d: %s\n", ranks.own, cause);
    exit(EXIT_FAILURE);
}

/* ---- The two processes ---- */

void library_configure(UNUSED const struct options *options)
{
}

/* Without a launcher, nothing else would end a rank that spins for a dead one. */
static void on_child_exit(UNUSED int number, siginfo_t *child, UNUSED void *context)
{
    static const char text[] = "the baseline's second rank has failed\n";

    if (child->si_pid != second_rank || (child->si_code == CLD_EXITED && !child->si_status))
        return;
    UNUSED ssize_t written = write(STDERR_FILENO, text, sizeof text - 1);

    _exit(EXIT_FAILURE);
}

static void fork_second_rank(void)
{
    struct sigaction action = {.sa_sigaction = on_child_exit,
                               .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART};
    pid_t first_rank = getpid();
    sigset_t child_exit;

    /* The handler has to wait until the child's number is known. */
    sigemptyset(&child_exit);
    sigaddset(&child_exit, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_exit, NULL);
    sigaction(SIGCHLD, &action, NULL);
    second_rank = fork();
    if (second_rank < 0)
        bench_fatal("cannot start the second rank: %s", strerror(errno));
    sigprocmask(SIG_UNBLOCK, &child_exit, NULL);
    ranks = (struct ranks){second_rank == 0, 2};
    if (ranks.own && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != first_rank))
        _exit(EXIT_FAILURE);
}

/* Rank 0 takes the first of them, and rank 1 the second. */
static void bind_to_one_of(cpu_set_t cpus)
{
    int seen = 0;

    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && seen++ != ranks.own)
            CPU_CLR(cpu, &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) != 0)
        bench_fatal("cannot bind to a hardware thread: %s", strerror(errno));
}

void library_start(UNUSED int *argc, UNUSED char ***argv, UNUSED enum thread_level level)
{
    struct segment *both =
        mmap(NULL, 2 * sizeof *both, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cpu_set_t allowed;

    if (both == MAP_FAILED)
        bench_fatal("cannot map shared memory: %s", strerror(errno));
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2)
        bench_fatal("the baseline needs two hardware threads; start it without a launcher");
    fork_second_rank();
    bind_to_one_of(allowed);
    local = &both[ranks.own];
    remote = &both[!ranks.own];
}

void library_stop(void)
{
    if (second_rank)
        waitpid(second_rank, NULL, 0);
}

const char *library_version(void)
{
    return "baseline";
}

const char *library_transport(int rank)
{
    return rank == ranks.own ? "self" : "shm";
}

int library_local_rank(void)
{
    return ranks.own;
}

void library_describe(void)
{
    json_open("devices", '{');
    json_close('}');
    json_open("settings", '{');
    json_close('}');
}

/* ---- Memory ---- */

/* A spare line keeps buffers of whole pages from competing for the same cache sets. */
char *library_allocate(size_t bytes, void **allocation)
{
    size_t span = align_up(bytes, CACHE_LINE) + CACHE_LINE;

    if (span > ARENA_BYTES - arena_used)
        return NULL;
    *allocation = local->arena + arena_used;
    arena_used += span;
    allocations++;
    return *allocation;
}

void library_free(UNUSED void *allocation)
{
    if (!--allocations)
        arena_used = 0;
}

/* ---- Messages ---- */

/* Whoever sees the number also sees what was written before it. */
static void publish(struct mailbox *mailbox, uint64_t sequence)
{
    atomic_store_explicit(&mailbox->sequence, sequence, memory_order_release);
}

static void spin_until(struct mailbox *mailbox, uint64_t sequence)
{
    while (atomic_load_explicit(&mailbox->sequence, memory_order_acquire) < sequence)
        continue;
}

void library_name_neighbours(UNUSED const int extents[], UNUSED int axes, UNUSED int first_axis)
{
}

/* Either one message of a ping-pong, which fits a mailbox, or as many faces out as in. */
static void *declare(const struct message messages[], size_t count)
{
    struct exchange *exchange = allocate(1, sizeof *exchange);

    for (const struct message *message = messages; message < messages + count; message++) {
        size_t *used = message->is_send ? &exchange->sends : &exchange->receives;

        if (*used == FACES_MAX)
            bench_fatal("the baseline exchanges at most %d faces", FACES_MAX);
        (message->is_send ? exchange->out : exchange->in)[(*used)++] = message->buffer;
    }
    if (count == 1 ? messages->buffer->bytes != sizeof local->message.word
                   : exchange->sends != exchange->receives)
        bench_fatal("the baseline exchanges only one word, or as many faces each way");
    return exchange;
}

static void start(void *declared)
{
    const struct exchange *exchange = declared;

    if (exchange->sends && exchange->receives) {
        publish(&local->ready, ++halos);
    } else if (exchange->sends) {
        memcpy(&local->message.word, exchange->out[0]->start, sizeof local->message.word);
        publish(&local->message, ++messages_sent);
    }
}

/* The peer's buffer lies in its arena where `out` lies in this rank's. */
static void copy_face(const struct buffer *in, const struct buffer *out)
{
    const char *from = remote->arena + (out->start - local->arena);
    const size_t block = in->block, stride = buffer_stride(in), end = in->blocks * stride;
    char *to = in->start;

    for (size_t at = 0; at < end; at += stride)
        memcpy(to + at, from + at, block);
}

static void await(void *declared)
{
    const struct exchange *exchange = declared;

    if (exchange->sends && exchange->receives) {
        spin_until(&remote->ready, halos);
        for (size_t i = 0; i < exchange->receives; i++)
            copy_face(exchange->in[i], exchange->out[i]);
        publish(&local->copied, halos);
        spin_until(&remote->copied, halos);
    } else if (exchange->receives) {
        spin_until(&remote->message, ++messages_received);
        memcpy(exchange->in[0]->start, &remote->message.word, sizeof remote->message.word);
    }
}

const struct backend library = {declare, NULL, start, await, free};

/* ---- Collectives ---- */

/* Up to a word. A rank can be one call ahead of the other, so two mailboxes take turns. */
static inline void swap(void *theirs, const void *own, size_t bytes)
{
    size_t slot = ++collectives % 2;

    memcpy(&local->collective[slot].word, own, bytes);
    publish(&local->collective[slot], collectives);
    spin_until(&remote->collective[slot], collectives);
    memcpy(theirs, &remote->collective[slot].word, bytes);
}

static double swap_double(double own)
{
    double theirs;

    swap(&theirs, &own, sizeof own);
    return theirs;
}

void library_barrier(void)
{
    swap_double(0);
}

void library_sum(double values[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] += swap_double(values[i]);
}

double library_max(double value)
{
    return fmax(value, swap_double(value));
}

double library_min(double value)
{
    return fmin(value, swap_double(value));
}

void library_allgather(void *all, const void *own, size_t bytes)
{
    char *theirs = (char *)all + (ranks.own ? 0 : bytes);

    memcpy((char *)all + (ranks.own ? bytes : 0), own, bytes);
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t))
        swap(theirs + at, (const char *)own + at, min_size(bytes - at, sizeof(uint64_t)));
}
