/* The PMIx client: Open MPI's mpirun, and srun --mpi=pmix. libpmix is loaded only under those. */
#include "base/clock.h"
#include "rte/backend.h"
#include "rte/rank_map.h"
#include "sys/library.h"

#include <limits.h>
#include <pmix.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

/* Beyond this, values are fetched when needed, so that start-up does not grow with the job. */
#ifndef COLLECTING_RANKS_MAX
#define COLLECTING_RANKS_MAX 512
#endif

#define LOOKUP_TIMEOUT (60 * SECOND)
#define OLD_LOOKUP_TIMEOUT (2 * SECOND)

enum { LOOKUP_PAUSE_MS = 20, SLURM_TREE_WIDTH = 50 };

#define PMIX_FUNCTIONS(X)          \
    X(PMIx_Init)                   \
    X(PMIx_Finalize)               \
    X(PMIx_Abort)                  \
    X(PMIx_Put)                    \
    X(PMIx_Commit)                 \
    X(PMIx_Fence_nb)               \
    X(PMIx_Get)                    \
    X(PMIx_Get_version)            \
    X(PMIx_Register_event_handler) \
    X(PMIx_Error_string)

#define SYMBOL(name) {#name, offsetof(struct pmix_api, name), .optional = false},

static struct pmix_api {
    PMIX_FUNCTIONS(LIBRARY_POINTER)
} pmix;

static const pmix_key_t size_key = PMIX_JOB_SIZE, peers_key = PMIX_LOCAL_PEERS;
static const pmix_key_t collects_key = "qmp.collects";
static pmix_proc_t self;
static uint32_t job_size;
static bool is_old;     /* this rank's library or its server; see is_before_3_2 */
static bool collecting; /* whether a fence takes all values to all hosts */

/* PMIx calls back on a thread of its own. The semaphore orders the status. */
static sem_t fence_end;
static pmix_status_t fence_status;
static atomic_bool is_server_lost; /* relaxed: it orders nothing */

static bool succeeded(pmix_status_t status, const char *attempt, struct errmsg *err)
{
    return status == PMIX_SUCCESS ||
           errmsg_set(err, "PMIx cannot %s: %s", attempt, pmix.PMIx_Error_string(status));
}

/*
 * The macros that release values call into the library in some versions, and we do not link with
 * it. In all versions, a value and its bytes come from malloc.
 */
static pmix_value_t *get(pmix_rank_t rank, const pmix_key_t key, pmix_data_type_t type,
                         struct errmsg *err)
{
    pmix_proc_t owner = self;
    pmix_value_t *value = NULL;

    owner.rank = rank;
    pmix_status_t status = pmix.PMIx_Get(&owner, key, NULL, 0, &value);
    uint64_t deadline = clock_now() + (is_old ? OLD_LOOKUP_TIMEOUT : LOOKUP_TIMEOUT);

    /*
     * The rank may not have got that far yet; see is_below_slurms_tree_width. And a server of 3.1
     * with the shared store fails the first request of a newer library for a remote rank.
     */
    while (status == PMIX_ERR_NOT_FOUND && rank != PMIX_RANK_WILDCARD && clock_now() < deadline) {
        poll(NULL, 0, LOOKUP_PAUSE_MS);
        status = pmix.PMIx_Get(&owner, key, NULL, 0, &value);
    }
    if (status != PMIX_SUCCESS) {
        errmsg_set(err, "PMIx cannot look up %s", key);
        if (rank != PMIX_RANK_WILDCARD)
            errmsg_append(err, " of rank %u", rank);
        errmsg_append(err, ": %s", pmix.PMIx_Error_string(status));
        return NULL;
    }
    if (value->type == type)
        return value;
    errmsg_set(err, "PMIx holds a value of the wrong type for %s", key);
    free(value);
    return NULL;
}

static void on_loss(UNUSED size_t handler, UNUSED pmix_status_t status,
                    UNUSED const pmix_proc_t *source, UNUSED pmix_info_t info[],
                    UNUSED size_t info_count, UNUSED pmix_info_t results[],
                    UNUSED size_t result_count, pmix_event_notification_cbfunc_fn_t go_on,
                    void *event)
{
    atomic_store_explicit(&is_server_lost, true, memory_order_relaxed);
    if (go_on)
        go_on(PMIX_SUCCESS, NULL, 0, NULL, NULL, event);
}

static void on_registered(UNUSED pmix_status_t status, UNUSED size_t handler, UNUSED void *nothing)
{
}

/* By number, since versions 3 and 4 each lack the other's name for a lost connection. */
static void listen_for_loss(void)
{
    static pmix_status_t losses[] = {-61, -101};

    pmix.PMIx_Register_event_handler(losses, COUNT_OF(losses), NULL, 0, on_loss, on_registered,
                                     NULL);
}

static bool pmix_has_gone(void)
{
    return atomic_load_explicit(&is_server_lost, memory_order_relaxed);
}

static bool pmix_is_present(environment_lookup lookup)
{
    return rte_has_variable(lookup, "PMIX_NAMESPACE") && rte_has_variable(lookup, "PMIX_RANK");
}

/*
 * Before 3.2, a request names only the rank, and not the key. A server that has once fetched some
 * values of a remote rank answers from those, and finds its later ones only if a fence collects
 * them. Both the library and the server have to be newer.
 *
 * `version` is "3.1.5" or "OpenPMIx 4.2.2 ...". A server before 3.1.5 does not tell its own.
 */
static bool is_before_3_2(const char *version)
{
    char *end;

    if (!version)
        return true;
    long major = strtol(version + strcspn(version, "0123456789"), &end, 10);

    return major < 3 || (major == 3 && (*end != '.' || strtol(end + 1, NULL, 10) < 2));
}

/*
 * Slurm runs a fence that does not collect on a tree of its nodes. With fewer nodes than TreeWidth,
 * each takes itself for the root, and waits for no other. A fence that collects goes round a ring.
 *
 * No variable tells TreeWidth, so this takes the largest default. Where a site has raised it,
 * lookups wait for their values.
 */
static bool is_below_slurms_tree_width(environment_lookup lookup)
{
    return strncmp(self.nspace, "slurm.", strlen("slurm.")) == 0 &&
           rte_integer_variable(lookup, "SLURM_STEP_NUM_NODES") < SLURM_TREE_WIDTH;
}

static bool pmix_open(environment_lookup lookup, int *rank, int *size, struct errmsg *err)
{
    static const struct library_symbol symbols[] = {PMIX_FUNCTIONS(SYMBOL)};

    if (!library_load("libpmix.so.2", symbols, COUNT_OF(symbols), &pmix, err)) {
        library_append_remedy(err, "put the launcher's PMIx on the library path");
        return false;
    }
    if (!succeeded(pmix.PMIx_Init(&self, NULL, 0), "reach the launcher", err))
        return false;
    pmix_value_t *value = get(PMIX_RANK_WILDCARD, size_key, PMIX_UINT32, err);

    if (!value)
        return false;
    job_size = value->data.uint32;
    free(value);
    if (self.rank >= job_size || job_size > INT_MAX)
        return errmsg_set(err, "PMIx says that this is rank %u of %u", self.rank, job_size);
    is_old = is_before_3_2(pmix.PMIx_Get_version()) || is_before_3_2(lookup("PMIX_VERSION"));
    collecting = job_size <= COLLECTING_RANKS_MAX || is_below_slurms_tree_width(lookup);
    sem_init(&fence_end, 0, 0);
    listen_for_loss();
    *rank = (int)self.rank;
    *size = (int)job_size;
    return true;
}

static void on_fence_end(pmix_status_t status, UNUSED void *nothing)
{
    fence_status = status;
    sem_post(&fence_end);
}

static pmix_status_t await_end_of_fence(void)
{
    struct fence_timer timer = {0};
    struct timespec limit;

    do {
        rte_fence_tick(&timer);
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_nsec += FENCE_TICK_MS * 1000000L;
        limit.tv_sec += limit.tv_nsec / 1000000000L;
        limit.tv_nsec %= 1000000000L;
    } while (sem_timedwait(&fence_end, &limit) != 0);
    return fence_status;
}

static bool pmix_fence(struct errmsg *err)
{
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, .data.flag = collecting}};
    pmix_status_t status = pmix.PMIx_Fence_nb(NULL, 0, &collect, 1, on_fence_end, NULL);

    return status == PMIX_OPERATION_SUCCEEDED ||
           succeeded(status == PMIX_SUCCESS ? await_end_of_fence() : status,
                     "wait for the other ranks", err);
}

/* The first key is the same in every release, so that ranks can tell each other their versions. */
static const char *name_key(pmix_key_t key, unsigned round)
{
    snprintf(key, sizeof(pmix_key_t), round ? "qmp.card.%u" : "qmp.card", round);
    return key;
}

static bool put(const pmix_key_t key, const void *value, size_t bytes, struct errmsg *err)
{
    pmix_value_t object = {PMIX_BYTE_OBJECT, .data.bo = {(char *)value, bytes}};

    return succeeded(pmix.PMIx_Put(PMIX_GLOBAL, key, &object), "publish a value", err);
}

static bool fetch(int rank, const pmix_key_t key, void *value, size_t room, struct errmsg *err)
{
    pmix_value_t *object = get((pmix_rank_t)rank, key, PMIX_BYTE_OBJECT, err);

    if (!object)
        return false;
    memcpy(value, object->data.bo.bytes, min_size(object->data.bo.size, room));
    free(object->data.bo.bytes);
    free(object);
    return true;
}

/*
 * The ranks of a fence must agree on whether it collects, and their hosts may differ in their PMIx.
 * So rank 0 decides, and says so in the first round, which any version can serve without
 * collecting.
 */
static bool pmix_publish(unsigned round, const void *value, size_t bytes, struct errmsg *err)
{
    bool is_undecided = round == 0 && !collecting, decides = is_undecided && self.rank == 0;
    pmix_key_t key;

    if ((decides && !put(collects_key, &is_old, sizeof is_old, err)) ||
        (bytes && !put(name_key(key, round), value, bytes, err)) ||
        ((decides || bytes) && !succeeded(pmix.PMIx_Commit(), "publish a value", err)))
        return false;
    return pmix_fence(err) &&
           (!is_undecided || fetch(0, collects_key, &collecting, sizeof collecting, err));
}

static bool pmix_lookup(unsigned round, int rank, void *value, size_t room, struct errmsg *err)
{
    pmix_key_t key;

    if (fetch(rank, name_key(key, round), value, room, err))
        return true;
    if (is_old && !collecting)
        errmsg_append(err,
                      "; this rank's PMIx is older than 3.2 and that of rank 0 is not, so give "
                      "all hosts the same one");
    return false;
}

static size_t pmix_nearby_ranks(int *ranks)
{
    struct errmsg ignored;
    pmix_value_t *peers = get(PMIX_RANK_WILDCARD, peers_key, PMIX_STRING, &ignored);

    if (!peers)
        return 0;
    size_t count = rank_map_from_list(peers->data.string, (int)self.rank, (int)job_size, ranks);

    free(peers->data.string);
    free(peers);
    return count;
}

static void pmix_close(void)
{
    pmix.PMIx_Finalize(NULL, 0);
}

static void pmix_abort(int code)
{
    if (!pmix_has_gone())
        pmix.PMIx_Abort(code, "QMP has ended the job", NULL, 0);
}

const struct rte_backend rte_pmix = {
    .name = "PMIx",
    .is_present = pmix_is_present,
    .open = pmix_open,
    .publish = pmix_publish,
    .lookup = pmix_lookup,
    .nearby_ranks = pmix_nearby_ranks,
    .fence = pmix_fence,
    .has_gone = pmix_has_gone,
    .close = pmix_close,
    .abort = pmix_abort,
};
