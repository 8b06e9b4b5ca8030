/* Protection domains and registrations. No page is pinned. */
#include "calls.h"
#include "costs.h"

#undef ibv_reg_mr

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    return NEW(struct ibv_pd, .context = context);
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    free(pd);
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    uint32_t value;

    call_begin();
    do
        value = ++fabric->key_serial;
    while (!value || fabric->keys[value % KEYS_MAX].value);
    fabric->keys[value % KEYS_MAX] =
        (struct key){value, own_port, access, (uintptr_t)addr, iova, length};
    call_end(REGISTER_NS + (int64_t)(REGISTER_NS_PER_BYTE * (double)length));
    return NEW(struct ibv_mr, pd->context, pd, addr, length, 0, value, value);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    call_begin();
    fabric->keys[mr->lkey % KEYS_MAX].value = 0;
    call_end(REGISTER_NS / 2);
    free(mr);
    return 0;
}
