#include "rte/rte.h"

#include "base/counters.h"
#include "base/heap.h"

#include <poll.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OUTPUT_TIMEOUT_MS = 200 };

/* PMI-1 first: qmp-run may itself be running under a launcher that speaks PMIx. */
static const struct rte_backend *const launchers[] = {
#if WITH_MPI
    &rte_mpi,
#else
    &rte_pmi1,
    &rte_pmi1_port,
#endif
#if WITH_PMIX && !WITH_MPI
    &rte_pmix,
#endif
};

static const struct rte_backend *backend = &rte_single;
static size_t job_size = 1;
static unsigned rounds;

void rte_expect_threads(int level)
{
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (launchers[i]->expect_threads)
            launchers[i]->expect_threads(level);
}

/*
 * Unless the output is a terminal, stdio collects whole blocks, and a launcher ends all ranks
 * without notice when one fails. A program that has chosen a large buffer, or none, keeps that.
 */
static void flush_each_line(void)
{
    static char *buffer;
    size_t buffer_bytes = __fbufsize(stdout);

    if (buffer || buffer_bytes == 1 || buffer_bytes > BUFSIZ)
        return;
    /* Once the stream has been used, glibc changes its buffering mode only with a new buffer. */
    buffer = heap_allocate(1, BUFSIZ);
    setvbuf(stdout, buffer, _IOLBF, BUFSIZ);
}

/*
 * The variables of a launcher that fails may be left over from an outer one, as when mpirun is
 * called in a shell of srun. So a later launcher may take its place, but never for a job of one
 * rank.
 */
bool rte_open(environment_lookup lookup, int *rank, int *size, struct errmsg *err)
{
    bool has_failed = false;
    struct errmsg cause;

    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        if (!launchers[i]->is_present(lookup))
            continue;
        flush_each_line();
        if (launchers[i]->open(lookup, rank, size, &cause) && (!has_failed || *size > 1)) {
            backend = launchers[i];
            job_size = (size_t)*size;
            return true;
        }
        if (!has_failed)
            errmsg_set(err, "cannot join the job through %s: %s", launchers[i]->name, cause.text);
        has_failed = true;
    }
    return !has_failed && rte_single.open(lookup, rank, size, err);
}

const char *rte_name(void)
{
    return backend->name;
}

bool rte_publish(const void *value, size_t bytes, unsigned *round, struct errmsg *err)
{
    if (bytes > RTE_VALUE_BYTES || rounds == RTE_ROUNDS_MAX)
        return errmsg_set(err, "the launcher cannot carry another value of %zu bytes", bytes);
    *round = rounds++;
    counter_add(COUNTER_PUBLISHED_BYTES, bytes);
    return backend->publish(*round, value, bytes, err);
}

unsigned rte_round_count(void)
{
    return rounds;
}

bool rte_lookup(unsigned round, int rank, void *value, size_t room, struct errmsg *err)
{
    memset(value, 0, room);
    counter_add(COUNTER_LOOKUPS, 1);
    return backend->lookup(round, rank, value, room, err);
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int *rte_nearby_ranks(size_t *count)
{
    size_t known = backend->nearby_ranks ? backend->nearby_ranks(NULL) : 0;
    int *ranks = heap_allocate(*count = known ? known : job_size, sizeof *ranks);

    if (ranks && known) {
        backend->nearby_ranks(ranks);
        qsort(ranks, known, sizeof *ranks, ascending);
    }
    for (size_t i = 0; ranks && !known && i < job_size; i++)
        ranks[i] = (int)i;
    return ranks;
}

bool rte_fence(struct errmsg *err)
{
    return backend->fence(err);
}

bool rte_has_gone(void)
{
    return backend->has_gone && backend->has_gone();
}

bool rte_carries_messages(void)
{
    return backend->progress != NULL;
}

void rte_progress(void)
{
    if (backend->progress)
        backend->progress();
}

void *rte_group_split(void *parent, int color, int key)
{
    return backend->group_split ? backend->group_split(parent, color, key) : NULL;
}

void rte_group_free(void *group)
{
    if (group)
        backend->group_free(group);
}

void rte_close(void)
{
    backend->close();
    backend = &rte_single;
}

void rte_disown(void)
{
    backend = &rte_single;
}

/* Some launchers stop forwarding output as soon as they hear of an abort, and lose its cause. */
static void await_output_taken(int descriptor)
{
    struct stat status;
    int unread = 0;

    if (fstat(descriptor, &status) != 0 || !S_ISFIFO(status.st_mode))
        return;
    for (int waited = 0; waited < OUTPUT_TIMEOUT_MS; waited++) {
        if (ioctl(descriptor, FIONREAD, &unread) != 0 || !unread)
            return;
        poll(NULL, 0, 1);
    }
}

void rte_abort(int code)
{
    fflush(NULL);
    if (backend->abort) {
        await_output_taken(STDOUT_FILENO);
        await_output_taken(STDERR_FILENO);
        backend->abort(code);
    }
    /* Not exit: the program's exit handlers may try to talk to ranks that are gone. */
    _exit(code);
}
