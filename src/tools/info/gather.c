#include "gather.h"

#include "job/job.h"
#include "job/lock.h"
#include "rte/rte.h"
#include "wireup/record.h"

#include <qmp.h>

enum { FAN_IN = 64 };

_Static_assert(RECORD_PACKED_BYTES_MAX(GATHER_BYTES_MAX) <= RTE_VALUE_BYTES, "any value fits");

static void require(bool has_worked, const struct errmsg *err)
{
    if (!has_worked)
        QMP_error_exit("%s", err->text);
}

/*
 * A transport may hold back what a slower rank waits for, so its thread runs until all are here.
 * But it must not run once some have gone on, since it asks the launcher too when a new peer calls.
 */
void gather_fence(void)
{
    struct errmsg err;

    require(!job.needs_threads || rte_fence(&err), &err);
    lock_acquire();
    bool has_worked = rte_fence(&err);

    lock_release();
    require(has_worked, &err);
}

unsigned gather_publish(const void *value, size_t bytes)
{
    struct errmsg err;
    unsigned round;

    assert(bytes <= GATHER_BYTES_MAX);
    lock_acquire();
    bool has_worked = record_publish(value, bytes, &round, &err);

    lock_release();
    require(has_worked, &err);
    return round;
}

void gather_look_up(unsigned round, int rank, void *value, size_t room)
{
    struct errmsg err;

    lock_acquire();
    bool has_worked = record_lookup(round, rank, value, room, &err);

    lock_release();
    require(has_worked, &err);
}

void gather_merged(void *value, size_t bytes, void (*merge)(void *value, const void *other))
{
    static _Alignas(uint64_t) char other[GATHER_BYTES_MAX];

    for (int64_t span = 1; span < job.size; span *= FAN_IN) {
        bool leads = job.rank % (span * FAN_IN) == 0, reports = !leads && job.rank % span == 0;
        unsigned round = gather_publish(value, reports ? bytes : 0);

        for (int64_t i = 1; leads && i < FAN_IN && job.rank + i * span < job.size; i++) {
            gather_look_up(round, (int)(job.rank + i * span), other, bytes);
            merge(value, other);
        }
    }
}

bool gather_share_verdict(bool is_sound)
{
    unsigned round = gather_publish(&is_sound, job.rank ? 0 : sizeof is_sound);

    gather_look_up(round, 0, &is_sound, sizeof is_sound);
    return is_sound;
}
