#include "core/census.h"

#include "core/job.h"
#include "rte/rte.h"

enum { FAN_IN = 64 };

static int32_t lower(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

bool census_take(struct census *census, unsigned round,
                 bool (*reaches)(const void *context, int rank), const void *context,
                 struct fault *fault)
{
    for (int64_t span = 1; span < job.size; span *= FAN_IN) {
        bool leads = job.rank % (span * FAN_IN) == 0;

        for (int64_t i = 1; leads && i < FAN_IN && job.rank + i * span < job.size; i++) {
            int child = (int)(job.rank + i * span);
            struct census part;

            if (!rte_lookup(round, child, &part, sizeof part, fault))
                return false;
            *census = (struct census){
                lower(census->first_with, part.first_with),
                lower(census->first_without, part.first_without),
                lower(census->first_misspeller, part.first_misspeller),
                census->is_connected && part.is_connected && reaches(context, child),
            };
        }
        if (!rte_publish(census, leads ? sizeof *census : 0, &round, fault))
            return false;
    }
    return rte_lookup(round, 0, census, sizeof *census, fault);
}
