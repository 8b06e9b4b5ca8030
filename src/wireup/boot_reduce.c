#include "wireup/boot_reduce.h"

#include "job/job.h"
#include "rte/rte.h"

enum { FAN_IN = 64 };

bool boot_reduce(const struct boot_reduction *reduction, unsigned round, struct errmsg *err)
{
    _Alignas(8) char value[BOOT_REDUCE_BYTES_MAX];

    for (int64_t span = 1; span < job.size; span *= FAN_IN) {
        bool leads = job.rank % (span * FAN_IN) == 0;

        for (int64_t i = 1; leads && i < FAN_IN && job.rank + i * span < job.size; i++) {
            int child = (int)(job.rank + i * span);

            if (!rte_lookup(round, child, value, reduction->bytes, err))
                return false;
            reduction->merge(reduction, value, child);
        }
        if (!rte_publish(reduction->value, leads ? reduction->bytes : 0, &round, err))
            return false;
    }
    return rte_lookup(round, 0, reduction->value, reduction->bytes, err);
}
