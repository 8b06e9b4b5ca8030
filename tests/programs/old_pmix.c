/*
 * Gets between the library and a real PMIx. Rank 0 says how many of its fences have collected.
 *
 * With TEST_PMIX_LIBRARY or TEST_PMIX_SERVER, that side claims the version in the variable ("none"
 * for a server that tells none), and lookups behave as with the hash store before 3.2: a server
 * fetches a remote rank's values once, for all its clients, and learns of later ones only from a
 * fence that collects. TEST_PMIX_STORE is the start of the names of the servers' files.
 */
#include "check.h"
#include "mocks.h"

#include <fcntl.h>
#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RANKS_MAX = 64 };

/* Goes in front of each value. */
struct origin {
    char host[72];
    unsigned fence; /* the first after which it can be seen, counted from 1 */
};

static __typeof__(PMIx_Init) *real_init;
static __typeof__(PMIx_Get_version) *real_version;
static __typeof__(PMIx_Put) *real_put;
static __typeof__(PMIx_Get) *real_get;
static __typeof__(PMIx_Fence_nb) *real_fence;
static __typeof__(PMIx_Finalize) *real_finalize;

static struct origin own = {.fence = 1};
static pmix_rank_t own_rank;
static unsigned last_collection, collections;
static atomic_uint *fetched_after; /* for each rank, the fence; or NULL for a new PMIx */

static void open_store(void)
{
    char name[512];

    snprintf(name, sizeof name, "%s.%s.%s", getenv("TEST_PMIX_STORE"), getenv("PMIX_NAMESPACE"),
             own.host);
    int file = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    size_t bytes = RANKS_MAX * sizeof *fetched_after;

    CHECK(file >= 0 && ftruncate(file, (off_t)bytes) == 0);
    fetched_after = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(fetched_after != MAP_FAILED);
    close(file);
}

static pmix_status_t init(pmix_proc_t *self, pmix_info_t info[], size_t count)
{
    pmix_status_t status = real_init(self, info, count);
    const char *server = getenv("TEST_PMIX_SERVER");

    own_rank = self->rank;
    CHECK(gethostname(own.host, sizeof own.host - 1) == 0);
    if (server || getenv("TEST_PMIX_LIBRARY"))
        open_store();
    if (server && strcmp(server, "none") == 0)
        unsetenv("PMIX_VERSION");
    else if (server)
        setenv("PMIX_VERSION", server, true);
    return status;
}

static const char *version(void)
{
    return getenv("TEST_PMIX_LIBRARY") ? getenv("TEST_PMIX_LIBRARY") : real_version();
}

static pmix_status_t put(pmix_scope_t scope, const pmix_key_t key, pmix_value_t *value)
{
    size_t bytes = sizeof own + value->data.bo.size;
    char *marked = test_allocate(bytes);

    CHECK(value->type == PMIX_BYTE_OBJECT);
    memcpy(mempcpy(marked, &own, sizeof own), value->data.bo.bytes, value->data.bo.size);
    pmix_status_t status =
        real_put(scope, key, &(pmix_value_t){PMIX_BYTE_OBJECT, .data.bo = {marked, bytes}});

    free(marked);
    return status;
}

static bool is_known_to_server(pmix_rank_t rank, const struct origin *origin)
{
    unsigned never = 0;

    if (!fetched_after || strcmp(origin->host, own.host) == 0)
        return true;
    CHECK(rank < RANKS_MAX);
    if (!last_collection)
        atomic_compare_exchange_strong(&fetched_after[rank], &never, own.fence - 1);
    return origin->fence <= last_collection || origin->fence <= fetched_after[rank];
}

static pmix_status_t get(const pmix_proc_t *owner, const pmix_key_t key, const pmix_info_t info[],
                         size_t count, pmix_value_t **value)
{
    pmix_status_t status = real_get(owner, key, info, count, value);
    struct origin origin;

    if (status != PMIX_SUCCESS || owner->rank == PMIX_RANK_WILDCARD)
        return status;
    pmix_byte_object_t *object = &(*value)->data.bo;

    memcpy(&origin, object->bytes, sizeof origin);
    memmove(object->bytes, object->bytes + sizeof origin, object->size -= sizeof origin);
    return is_known_to_server(owner->rank, &origin) ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND;
}

static pmix_status_t fence(const pmix_proc_t ranks[], size_t rank_count, const pmix_info_t info[],
                           size_t count, pmix_op_cbfunc_t on_end, void *context)
{
    bool collects = count && strcmp(info->key, PMIX_COLLECT_DATA) == 0 && info->value.data.flag;

    last_collection = collects ? own.fence : last_collection;
    collections += collects;
    own.fence++;
    return real_fence(ranks, rank_count, info, count, on_end, context);
}

static pmix_status_t finalize(const pmix_info_t info[], size_t count)
{
    if (own_rank == 0)
        printf("fences that have collected: %u; that have not: %u\n", collections,
               own.fence - 1 - collections);
    return real_finalize(info, count);
}

const struct mock mocks[] = {
    // clang-format off
    MOCK(PMIx_Init, real_init, init)
    MOCK(PMIx_Get_version, real_version, version)
    MOCK(PMIx_Put, real_put, put)
    MOCK(PMIx_Get, real_get, get)
    MOCK(PMIx_Fence_nb, real_fence, fence)
    MOCK(PMIx_Finalize, real_finalize, finalize)
    {NULL},
    // clang-format on
};
