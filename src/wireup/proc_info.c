#include "wireup/proc_info.h"

#include "job/job.h"
#include "rte/rte.h"
#include "sys/host_identity.h"
#include "sys/process.h"
#include "wireup/record.h"

#include <string.h>
#include <unistd.h>

struct packed_info {
    uint32_t wire_version; /* stays first in every version */
    uint8_t record[RECORD_PACKED_BYTES_MAX(sizeof(struct proc_info))];
};

static unsigned own_round;
static uint32_t own_pid_namespace;

static const struct setting *next_job_wide(const struct setting *setting)
{
    while (setting->name && setting->scope != SCOPE_JOB)
        setting++;
    return setting->name ? setting : NULL;
}

static bool check_agreement(int rank, struct errmsg *err)
{
    struct proc_info info;
    const int64_t *its = info.job_wide;

    if (!proc_info_look_up(rank, &info, err))
        return false;
    for (const struct setting *each = setting_table; (each = next_job_wide(each)); each++, its++) {
        const int64_t *own = setting_value(each, &job.settings);

        if (*own == *its)
            continue;
        errmsg_set(err, "%s differs between ranks, and must not: it is ", each->name);
        setting_describe(each, own, err);
        errmsg_append(err, " on rank %d on %s, and ", job.rank, host_name());
        setting_describe(each, its, err);
        errmsg_append(err, " on rank %d on %s. Does the launcher pass it to every host?", rank,
                      info.host);
        return false;
    }
    return true;
}

/* Each byte of a mask becomes its difference from the last, so ranges and patterns are zeros. */
static void encode_binding(cpu_set_t *binding)
{
    uint8_t *bytes = (uint8_t *)binding;

    for (size_t i = sizeof *binding - 1; i > 0; i--)
        bytes[i] ^= bytes[i - 1];
}

static void decode_binding(cpu_set_t *binding)
{
    uint8_t *bytes = (uint8_t *)binding;

    for (size_t i = 1; i < sizeof *binding; i++)
        bytes[i] ^= bytes[i - 1];
}

bool proc_info_publish(const cpu_set_t *binding, struct errmsg *err)
{
    struct packed_info packed = {WIRE_VERSION};
    struct proc_info info;
    int64_t *value = info.job_wide;

    memset(&info, 0, sizeof info);
    snprintf(info.host, sizeof info.host, "%s", host_name());
    info.host_identity = host_identity();
    info.pid_namespace = own_pid_namespace =
        proc_has_our_numbers() ? (uint32_t)namespace_identity("pid") : 0;
    info.pid = getpid();
    info.binding = *binding;
    encode_binding(&info.binding);
    for (const struct setting *each = setting_table; (each = next_job_wide(each)); each++)
        *value++ = *(const int64_t *)setting_value(each, &job.settings);
    size_t bytes = sizeof packed.wire_version + record_pack(packed.record, &info, sizeof info);

    return rte_publish(&packed, bytes, &own_round, err) &&
           check_agreement((job.rank + job.size - 1) % job.size, err);
}

bool proc_info_look_up(int rank, struct proc_info *info, struct errmsg *err)
{
    struct packed_info packed;

    if (!rte_lookup(own_round, rank, &packed, sizeof packed, err))
        return false;
    if (packed.wire_version != WIRE_VERSION) {
        errmsg_set(err,
                   "rank %d speaks version %u of the wire protocol and this rank version %d; "
                   "link all ranks with the same release of QMP",
                   rank, packed.wire_version, WIRE_VERSION);
        return false;
    }
    record_unpack(info, sizeof *info, packed.record, sizeof packed.record);
    decode_binding(&info->binding);
    info->host[sizeof info->host - 1] = '\0';
    return true;
}

bool proc_info_is_remote(int rank, bool *is_remote, struct errmsg *err)
{
    struct proc_info info;

    if (!proc_info_look_up(rank, &info, err))
        return false;
    *is_remote = info.host_identity != host_identity();
    return true;
}

int proc_info_local_pid(const struct proc_info *info)
{
    bool is_here = own_pid_namespace && info->host_identity == host_identity() &&
                   info->pid_namespace == own_pid_namespace;

    return is_here && info->pid > 0 ? info->pid : 0;
}
