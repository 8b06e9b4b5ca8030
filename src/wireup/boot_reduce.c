#include "wireup/boot_reduce.h"

#include "job/job.h"
#include "wireup/record.h"

#include <string.h>

enum { FAN_IN = 64 };

/* Whether this rank merges the values of ranks that are `span` apart. */
static bool leads(int64_t span)
{
    return span < job.size && job.rank % (span * FAN_IN) == 0;
}

static bool publish_first(struct boot_reduction *reduction, struct errmsg *err)
{
    char own[BOOT_REDUCE_BYTES_MAX];

    memcpy(own, reduction->value, reduction->bytes);
    if (leads(1))
        memset(reduction->value, 0, reduction->bytes);
    bool is_published = record_publish(
        reduction->value, reduction->bytes + reduction->trailing_bytes, &reduction->round, err);

    memcpy(reduction->value, own, reduction->bytes);
    return is_published;
}

bool boot_reduce(struct boot_reduction *reduction, struct errmsg *err)
{
    _Alignas(8) char value[BOOT_REDUCE_BYTES_MAX];

    assert(reduction->bytes <= sizeof value);
    if (!publish_first(reduction, err))
        return false;
    unsigned round = reduction->round;

    for (int64_t span = 1; span < job.size; span *= FAN_IN) {
        for (int64_t i = 1; leads(span) && i < FAN_IN && job.rank + i * span < job.size; i++) {
            int child = (int)(job.rank + i * span);

            if (!record_lookup(round, child, value, reduction->bytes, err))
                return false;
            reduction->merge(reduction, value, child);
        }
        bool is_complete = leads(span) && !leads(span * FAN_IN);

        if (!record_publish(reduction->value, is_complete ? reduction->bytes : 0, &round, err))
            return false;
    }
    return job.rank == 0 || record_lookup(round, 0, reduction->value, reduction->bytes, err);
}

uint32_t boot_rank_mark(void)
{
    return (uint32_t)(job.size - job.rank);
}
