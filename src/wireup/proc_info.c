#include "wireup/proc_info.h"

#include "job/job.h"
#include "peer/wire.h"
#include "progress/watchdog.h"
#include "rte/rte.h"
#include "sys/host_identity.h"
#include "sys/process.h"

#include <string.h>
#include <unistd.h>

static unsigned card_round;
static uint64_t own_pid_namespace;

static const struct setting *next_job_wide(const struct setting *setting)
{
    while (setting->name && setting->scope != SCOPE_JOB)
        setting++;
    return setting->name ? setting : NULL;
}

static bool check_agreement(int rank, struct fault *fault)
{
    struct card card;
    const int64_t *its = card.job_wide;

    if (!card_look_up(rank, &card, fault))
        return false;
    for (const struct setting *each = setting_table; (each = next_job_wide(each)); each++, its++) {
        const int64_t *own = setting_value(each, &job.settings);

        if (*own == *its)
            continue;
        fault_set(fault, "%s differs between ranks, and must not: it is ", each->name);
        setting_describe(each, own, fault);
        fault_append(fault, " on rank %d on %s, and ", job.rank, host_name());
        setting_describe(each, its, fault);
        fault_append(fault, " on rank %d on %s. Does the launcher pass it to every host?", rank,
                     card.host);
        return false;
    }
    return true;
}

static bool watch_in_fences(size_t place, int rank, struct fault *fault)
{
    struct card card;

    if (!card_look_up(rank, &card, fault))
        return false;
    vigil_watch_in_fences(place, rank, card_local_pid(&card));
    return true;
}

bool card_publish(const cpu_set_t *binding, struct fault *fault)
{
    struct card card;
    int64_t *value = card.job_wide;

    memset(&card, 0, sizeof card);
    card.wire_version = WIRE_VERSION;
    snprintf(card.host, sizeof card.host, "%s", host_name());
    card.host_identity = host_identity();
    card.pid_namespace = own_pid_namespace = proc_has_our_numbers() ? namespace_identity("pid") : 0;
    card.pid = getpid();
    card.binding = *binding;
    for (const struct setting *each = setting_table; (each = next_job_wide(each)); each++)
        *value++ = *(const int64_t *)setting_value(each, &job.settings);
    return rte_publish(&card, sizeof card, &card_round, fault) &&
           check_agreement((job.rank + job.size - 1) % job.size, fault) &&
           watch_in_fences(0, (job.rank + job.size - 1) % job.size, fault) &&
           watch_in_fences(1, (job.rank + 1) % job.size, fault);
}

bool card_look_up(int rank, struct card *card, struct fault *fault)
{
    if (!rte_lookup(card_round, rank, card, sizeof *card, fault))
        return false;
    card->host[sizeof card->host - 1] = '\0';
    if (card->wire_version != WIRE_VERSION)
        return fault_set(fault,
                         "rank %d speaks version %u of the wire protocol and this rank version %d; "
                         "link all ranks with the same release of QMP",
                         rank, card->wire_version, WIRE_VERSION);
    return true;
}

int card_local_pid(const struct card *card)
{
    bool is_here = own_pid_namespace && card->host_identity == host_identity() &&
                   card->pid_namespace == own_pid_namespace;

    return is_here && card->pid > 0 ? card->pid : 0;
}
