#include "cuda_api.h"

#include "base/log.h"
#include "sys/descriptor.h"
#include "sys/library.h"

#include <pthread.h>
#include <qmp.h>
#include <stdatomic.h>
#include <string.h>

#define FUNCTION(name, version) {"cu" #name, version, offsetof(struct cuda_api, name)},

static const char soname[] = "libcuda.so.1";

struct cuda_api cuda;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* of loading and starting */
static atomic_bool is_loaded, has_started; /* release and acquire: they publish the table */

static bool is_set(const atomic_bool *flag)
{
    return atomic_load_explicit(flag, memory_order_acquire);
}

/* Never with CUDA_VERSION: some functions change their arguments, and older drivers refuse it. */
static bool load(struct errmsg *err)
{
    static const struct library_symbol entry_point = {"cuGetProcAddress_v2", 0, .optional = true};
    static const struct {
        const char *name;
        int version;
        size_t offset;
    } functions[] = {CUDA_FUNCTIONS(FUNCTION)};
    PFN_cuGetProcAddress_v12000 look_up;

    if (!library_load(soname, &entry_point, 1, &look_up, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = NULL;

        if (!look_up ||
            look_up(functions[i].name, &function, functions[i].version,
                    CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) != CUDA_SUCCESS ||
            !function)
            return errmsg_set(err, "the NVIDIA driver lacks %s; QMP needs one for CUDA 12 or later",
                              functions[i].name);
        memcpy((char *)&cuda + functions[i].offset, &function, sizeof function);
    }
    atomic_store_explicit(&is_loaded, true, memory_order_release);
    return true;
}

bool cuda_is_in_use(void)
{
    static _Thread_local uint64_t libraries_seen;
    static bool is_too_old;
    struct errmsg err;

    if (is_set(&is_loaded) || !library_has_appeared(soname, &libraries_seen))
        return is_set(&is_loaded);
    pthread_mutex_lock(&mutex);
    if (!is_set(&is_loaded) && !is_too_old && (is_too_old = !load(&err)))
        log_warning("all memory is taken for the host's: %s", err.text);
    pthread_mutex_unlock(&mutex);
    return is_set(&is_loaded);
}

bool cuda_start(struct errmsg *err)
{
    if (is_set(&has_started))
        return true;
    pthread_mutex_lock(&mutex);
    unsigned held = standard_streams_hold();

    if ((is_set(&is_loaded) || load(err)) && cuda_ok(cuda.Init(0), "start", err))
        atomic_store_explicit(&has_started, true, memory_order_release);
    standard_streams_release(held);
    pthread_mutex_unlock(&mutex);
    return is_set(&has_started);
}

bool cuda_ok(CUresult result, const char *attempt, struct errmsg *err)
{
    const char *words = NULL;

    if (likely(result == CUDA_SUCCESS))
        return true;
    cuda.GetErrorString(result, &words);
    return errmsg_set(err, "CUDA cannot %s: %s (error %d)", attempt,
                      words ? words : "an unknown error", (int)result);
}

void cuda_check(CUresult result, const char *attempt)
{
    struct errmsg err;

    if (!cuda_ok(result, attempt, &err))
        fatal(QMP_BAD_MEMORY,
              "%s. Most likely a kernel of the program has failed, or a buffer was freed while its "
              "message was active",
              err.text);
}
