#include "wireup/boot_reduce.h"

#include "job/job.h"
#include "rte/rte.h"

enum { FAN_IN = 64 };

bool census_take(const struct census *census, unsigned round, struct fault *fault)
{
    _Alignas(8) char facts[CENSUS_BYTES_MAX];

    for (int64_t span = 1; span < job.size; span *= FAN_IN) {
        bool leads = job.rank % (span * FAN_IN) == 0;

        for (int64_t i = 1; leads && i < FAN_IN && job.rank + i * span < job.size; i++) {
            int child = (int)(job.rank + i * span);

            if (!rte_lookup(round, child, facts, census->bytes, fault))
                return false;
            census->merge(census, facts, child);
        }
        if (!rte_publish(census->facts, leads ? census->bytes : 0, &round, fault))
            return false;
    }
    return rte_lookup(round, 0, census->facts, census->bytes, fault);
}
