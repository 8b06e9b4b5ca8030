#include "ibverbs.h"

#include "sys/fabric.h"

#define SYMBOL(name) {#name, offsetof(struct ibverbs, name), .optional = false},

/* IBV_FORK_UNNEEDED, which older headers lack. */
enum { FORK_UNNEEDED = 2 };

bool ibverbs_load(struct ibverbs *api, struct errmsg *err)
{
    static const struct library_symbol symbols[] = {
        {"ibv_is_fork_initialized", offsetof(struct ibverbs, ibv_is_fork_initialized), true},
        {"ibv_reg_dmabuf_mr", offsetof(struct ibverbs, ibv_reg_dmabuf_mr), true},
        IBVERBS_FUNCTIONS(SYMBOL)};

    return library_load("libibverbs.so.1", symbols, COUNT_OF(symbols), api, err);
}

/* ibv_fork_init fails if another library has registered memory before us. */
bool ibverbs_prepare_for_fork(const struct ibverbs *api)
{
    if (api->ibv_is_fork_initialized && api->ibv_is_fork_initialized() == FORK_UNNEEDED)
        return true;
    return api->ibv_fork_init() == 0 && fork_copies_pinned_pages();
}
