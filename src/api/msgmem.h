#pragma once

#include "api/api.h"
#include "base/slab.h"
#include "dt/layout.h"

/* A QMP_msgmem_t is a layout from this slab. */
extern struct slab msgmems;

/* NULL, after reporting the usage error, if it is none. */
static inline struct layout *live_layout(const char *call, QMP_msgmem_t msgmem)
{
    if (likely(msgmem && slab_is_live(&msgmems, msgmem)))
        return (struct layout *)msgmem;
    usage_error(call, QMP_INVALID_ARG, "the msgmem %s", msgmem ? "has been freed" : "is NULL");
    return NULL;
}
