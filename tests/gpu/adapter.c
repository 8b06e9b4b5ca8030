/*
 * Lets Soft-RoCE, and UCX, reach the mock driver's device memory by its alias. Soft-RoCE has no
 * DMA-BUF, so that call is mocked. TEST_GPU may have "peermem", "refuses_dma_buf",
 * "refuses_peermem", "small_bar", and "ucx_cuda" for a UCX that takes device memory. On the real
 * driver, nothing is changed.
 */
#include "gpu_support.h"
#include "mocks.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);
int __real_access(const char *path, int mode);
int __wrap_access(const char *path, int mode);
// NOLINTEND(bugprone-reserved-identifier)

/* A program may replace further functions. */
#pragma weak mocks

static bool is_listed(const char *trait)
{
    const char *traits = getenv("TEST_GPU");

    return traits && strstr(traits, trait);
}

UNUSED static void *alias_of(const void *address, size_t bytes)
{
    void *symbol = __real_dlsym(RTLD_DEFAULT, "mock_alias");
    __typeof__(mock_alias) *alias;

    memcpy(&alias, &symbol, sizeof symbol);
    return alias(address, bytes);
}

#if WITH_VERBS
#include <infiniband/verbs.h>

static __typeof__(ibv_reg_mr_iova2) *real_ibv_reg_mr_iova2;
static void *real_ibv_reg_dmabuf_mr;

static struct ibv_mr *our_ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t bytes,
                                           uint64_t iova, unsigned access)
{
    void *alias = alias_of(start, bytes);

    errno = EFAULT;
    if (alias && (!is_listed("peermem") || is_listed("refuses_peermem")))
        return NULL;
    return real_ibv_reg_mr_iova2(pd, alias ? alias : start, bytes, iova, access);
}

/* The pages stay pinned after the mapping has gone. */
static struct ibv_mr *our_ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t bytes,
                                            uint64_t iova, int file, int access)
{
    static int attempts;

    CHECK_EQUAL(offset % (size_t)getpagesize(), iova % (size_t)getpagesize());
    errno = is_listed("refuses_dma_buf") ? EOPNOTSUPP : file < 0 ? EBADF : ENOMEM;
    if (errno != ENOMEM || (is_listed("small_bar") && ++attempts == 2))
        return NULL;
    char *pages = mmap(NULL, offset + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                       lseek(file, 0, SEEK_CUR));

    CHECK(pages != MAP_FAILED);
    struct ibv_mr *mr = real_ibv_reg_mr_iova2(pd, pages + offset, bytes, iova, (unsigned)access);

    munmap(pages, offset + bytes);
    return mr;
}

#define VERBS_ROWS(ROW) ROW(ibv_reg_mr_iova2) ROW(ibv_reg_dmabuf_mr)
#else
#define VERBS_ROWS(ROW)
#endif

#if WITH_UCX
#include <ucp/api/ucp.h>

/*
 * Over TCP the target's CPU copies at the address that it is given. So a key is followed here by
 * the distance from its region to the alias, which is zero for the host's memory.
 */
enum { KEYS_MAX = 4096, SAFE_BYTES_MIN = 8192 };

static struct shift {
    const void *owner;
    uint64_t distance;
} shifts[KEYS_MAX];

static struct shift *shift_of(const void *owner)
{
    size_t i = 0;

    while (shifts[i].owner && shifts[i].owner != owner)
        CHECK(++i < KEYS_MAX);
    shifts[i].owner = owner;
    return &shifts[i];
}

#define UCX_ROWS(ROW)      \
    ROW(ucp_context_query) \
    ROW(ucp_mem_map) ROW(ucp_rkey_pack) ROW(ucp_ep_rkey_unpack) ROW(ucp_put_nbx) ROW(ucp_get_nbx)
#define REAL(name) static __typeof__(name) *real_##name;
UCX_ROWS(REAL)

static ucs_status_t our_ucp_context_query(ucp_context_h context, ucp_context_attr_t *attributes)
{
    ucs_status_t status = real_ucp_context_query(context, attributes);

    attributes->memory_types |= (uint64_t)is_listed("ucx_cuda") << UCS_MEMORY_TYPE_CUDA;
    return status;
}

static ucs_status_t our_ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *given,
                                    ucp_mem_h *handle)
{
    ucp_mem_map_params_t parameters = *given;
    void *alias = alias_of(given->address, given->length);

    CHECK_EQUAL(given->memory_type, alias ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST);
    parameters.address = alias ? alias : given->address;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    ucs_status_t status = real_ucp_mem_map(context, &parameters, handle);

    shift_of(*handle)->distance = (uintptr_t)parameters.address - (uintptr_t)given->address;
    return status;
}

/* UCX frees the buffer with free. */
static ucs_status_t our_ucp_rkey_pack(ucp_context_h context, ucp_mem_h handle, void **buffer,
                                      size_t *bytes)
{
    void *packed;

    CHECK_EQUAL(real_ucp_rkey_pack(context, handle, &packed, bytes), UCS_OK);
    *buffer = test_allocate(sizeof(uint64_t) + *bytes);
    memcpy(*buffer, &shift_of(handle)->distance, sizeof(uint64_t));
    memcpy((char *)*buffer + sizeof(uint64_t), packed, *bytes);
    *bytes += sizeof(uint64_t);
    free(packed);
    return UCS_OK;
}

static ucs_status_t our_ucp_ep_rkey_unpack(ucp_ep_h ep, const void *buffer, ucp_rkey_h *key)
{
    ucs_status_t status = real_ucp_ep_rkey_unpack(ep, (const char *)buffer + sizeof(uint64_t), key);

    memcpy(&shift_of(*key)->distance, buffer, sizeof(uint64_t));
    return status;
}

static void *on_host(const void *address, size_t bytes, ucp_request_param_t *parameters)
{
    void *alias = alias_of(address, bytes);

    CHECK_EQUAL(parameters->memory_type, alias ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST);
    CHECK(!alias || bytes >= SAFE_BYTES_MIN);
    parameters->memory_type = UCS_MEMORY_TYPE_HOST;
    return alias ? alias : (void *)address;
}

static ucs_status_ptr_t our_ucp_put_nbx(ucp_ep_h ep, const void *from, size_t bytes, uint64_t to,
                                        ucp_rkey_h key, const ucp_request_param_t *given)
{
    ucp_request_param_t parameters = *given;

    CHECK(!shift_of(key)->distance || bytes >= SAFE_BYTES_MIN);
    return real_ucp_put_nbx(ep, on_host(from, bytes, &parameters), bytes,
                            to + shift_of(key)->distance, key, &parameters);
}

static ucs_status_ptr_t our_ucp_get_nbx(ucp_ep_h ep, void *to, size_t bytes, uint64_t from,
                                        ucp_rkey_h key, const ucp_request_param_t *given)
{
    ucp_request_param_t parameters = *given;

    return real_ucp_get_nbx(ep, on_host(to, bytes, &parameters), bytes,
                            from + shift_of(key)->distance, key, &parameters);
}
#else
#define UCX_ROWS(ROW)
#endif

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
void *__wrap_dlsym(void *library, const char *name)
{
#define ROW(function) {#function, &real_##function, (void (*)(void))our_##function},
    static const struct {
        const char *name;
        void *real;
        void (*ours)(void);
    } rows[] = {VERBS_ROWS(ROW) UCX_ROWS(ROW){NULL}};
    void *symbol = __real_dlsym(library, name);

    for (const struct mock *each = mocks; each && symbol && each->name; each++) {
        if (strcmp(name, each->name) == 0) {
            memcpy(each->real, &symbol, sizeof symbol);
            memcpy(&symbol, &each->replacement, sizeof symbol);
        }
    }
    if (!__real_dlsym(RTLD_DEFAULT, "mock_alias") ||
        (strncmp(name, "ucp_", 4) == 0 && !is_listed("ucx_cuda")))
        return symbol;
    for (size_t i = 0; rows[i].name; i++) {
        if (strcmp(name, rows[i].name) == 0) {
            memcpy(rows[i].real, &symbol, sizeof symbol);
            memcpy(&symbol, &rows[i].ours, sizeof symbol);
        }
    }
    return symbol;
}

int __wrap_access(const char *path, int mode)
{
    return strstr(path, "nvidia_peermem") && is_listed("peermem") ? 0 : __real_access(path, mode);
}
// NOLINTEND(bugprone-reserved-identifier)
