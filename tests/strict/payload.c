#include "payload.h"

#include "base/compiler.h"

#include <string.h>

struct payload payload_of(const struct ibv_send_wr *request)
{
    struct payload payload = {0};

    if (!request->num_sge || request->opcode == IBV_WR_RDMA_READ ||
        request->send_flags & IBV_SEND_INLINE)
        return payload;
    const struct ibv_sge *first = request->sg_list, *last = first + request->num_sge - 1;

    payload.bytes = min_size(sizeof payload.first_copy, min_size(first->length, last->length));
    payload.first = (const void *)(uintptr_t)first->addr;
    payload.last = (const void *)(uintptr_t)(last->addr + last->length - payload.bytes);
    memcpy(payload.first_copy, payload.first, payload.bytes);
    memcpy(payload.last_copy, payload.last, payload.bytes);
    return payload;
}

bool payload_is_unchanged(const struct payload *payload)
{
    return !payload->bytes || (memcmp(payload->first, payload->first_copy, payload->bytes) == 0 &&
                               memcmp(payload->last, payload->last_copy, payload->bytes) == 0);
}
