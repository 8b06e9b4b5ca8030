#include "ibverbs.h"

#include "base/library.h"
#include "base/log.h"

#define SYMBOL(name) {#name, offsetof(struct ibverbs, name), .optional = false},

/* IBV_FORK_UNNEEDED, which older headers lack. */
enum { FORK_UNNEEDED = 2 };

bool ibverbs_load(struct ibverbs *api, struct fault *fault)
{
    static const struct library_symbol symbols[] = {
        {"ibv_is_fork_initialized", offsetof(struct ibverbs, ibv_is_fork_initialized), true},
        {"ibv_reg_dmabuf_mr", offsetof(struct ibverbs, ibv_reg_dmabuf_mr), true},
        IBVERBS_FUNCTIONS(SYMBOL)};

    if (!library_load("libibverbs.so.1", symbols, COUNT_OF(symbols), api, fault))
        return false;
    if (api->ibv_is_fork_initialized && api->ibv_is_fork_initialized() == FORK_UNNEEDED)
        return true;
    /* It fails if another library has registered memory before us; that one then decides. */
    if (api->ibv_fork_init() != 0)
        log_detail(1, "registered memory is not protected from fork; set RDMAV_FORK_SAFE=1");
    return true;
}
