#include "diagnosis.h"

#include "base/log.h"
#include "region.h"
#include "sys/fabric.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define COMFORTABLE_LOCK_LIMIT (256 * MIB)

static void suspect_lock_limit(struct verbs *verbs, int error)
{
    if ((error == ENOMEM || error == EPERM) && verbs->lock_limit != SIZE_MAX)
        errmsg_append(&verbs->base.err, ". The memory-lock limit is %zu KiB. %s",
                      verbs->lock_limit / KIB, how_to_raise_lock_limit);
}

bool diagnose_call(struct verbs *verbs, const char *attempt, int error)
{
    errmsg_set(&verbs->base.err, "%s cannot %s: %s", verbs->base.device, attempt, strerror(error));
    suspect_lock_limit(verbs, error);
    return false;
}

bool diagnose_registration(struct verbs *verbs, size_t bytes, int error)
{
    errmsg_set(&verbs->base.err, "%s cannot register %zu bytes: %s", verbs->base.device, bytes,
               strerror(error));
    suspect_lock_limit(verbs, error);
    return false;
}

bool diagnose_path(struct verbs *verbs, int error)
{
    return errmsg_set(&verbs->base.err,
                      "%s has found no path to the peer for %d seconds: %s. Most likely the two "
                      "ports are not on one IP network, or ARP does not get through",
                      verbs->base.device, (int)verbs->settings->connect_timeout, strerror(error));
}

bool diagnose_lock_shortage(struct verbs *verbs, size_t buffer_bytes)
{
    size_t page = (size_t)getpagesize(); /* for the gates */
    size_t needed = verbs->port_count * (align_up(buffer_bytes + page, 64 * KIB) +
                                         lock_reserve_for_queues(&verbs->sizing));

    if (needed <= verbs->lock_limit && verbs->lock_share < needed / verbs->port_count)
        return errmsg_set(&verbs->base.err,
                          "%s finds too little left of the memory-lock limit of %zu KiB. %s",
                          verbs->base.device, verbs->lock_limit / KIB, how_to_raise_lock_limit);
    if (needed <= verbs->lock_limit)
        return diagnose_registration(verbs, buffer_bytes, errno);
    return errmsg_set(
        &verbs->base.err,
        "%s needs at least %zu KiB of locked memory for each rank of this job, and the "
        "memory-lock limit is %zu KiB. %s",
        verbs->base.device, needed / KIB, verbs->lock_limit / KIB, how_to_raise_lock_limit);
}

void diagnose_fork(struct verbs *verbs)
{
    if (!verbs->is_fork_safe && verbs->settings->registration_cache)
        errmsg_set(&verbs->base.warning,
                   "a fork could corrupt what %s registers, so messages in private memory are "
                   "copied, which is slower. That ends with Linux 5.12 and rdma-core 35; "
                   "QMP_REGISTRATION_CACHE=0 accepts it quietly",
                   verbs->base.device);
}

void diagnose_lock_limit(struct verbs *verbs)
{
    if (verbs->lock_limit < COMFORTABLE_LOCK_LIMIT)
        errmsg_set(&verbs->base.warning,
                   "the memory-lock limit is only %zu KiB, so messages that %s cannot register "
                   "within it are copied, which is slower. %s",
                   verbs->lock_limit / KIB, verbs->base.device, how_to_raise_lock_limit);
}

void diagnose_silence(struct verbs_conn *conn)
{
    struct verbs *verbs = conn->verbs;
    char own[INET6_ADDRSTRLEN], peer[INET6_ADDRSTRLEN];

    if (verbs->has_warned_of_silence)
        return;
    verbs->has_warned_of_silence = true;
    inet_ntop(AF_INET6, verbs->port.address.gid.raw, own, sizeof own);
    inet_ntop(AF_INET6, conn->peer.port.gid.raw, peer, sizeof peer);
    log_warning("rank %d at %s has not answered a connection request from %s at %s for %d seconds. "
                "Unless it is busy outside QMP, the two ports cannot reach each other: see "
                "QMP_VERBS_DEVICE, QMP_VERBS_GID_INDEX and QMP_VERBS_PKEY. If separate networks "
                "pose as one subnet, name one port for all ranks. Still trying",
                conn->base.rank, peer, verbs->base.device, own,
                (int)verbs->settings->connect_timeout);
}

static const char *likely_cause(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
        return "the peer has died, or the network between the two is down or set up differently "
               "at each end (GID, partition, MTU)";
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return "the peer has stopped taking packets";
    case IBV_WC_REM_ACCESS_ERR:
        return "the peer's buffer was freed or unmapped while its message was active";
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
        return "a buffer here was freed or unmapped while its message was active";
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
        return "the two adapters disagree on a limit, such as the longest message";
    case IBV_WC_LOC_QP_OP_ERR:
        return "this host's port or network interface has gone down";
    case IBV_WC_REM_OP_ERR:
        return "the peer's adapter has failed; see that rank's output and its kernel log";
    case IBV_WC_WR_FLUSH_ERR:
        return "the connection broke earlier, at this end or the other";
    default:
        return "a fault of the adapter or its driver; see the kernel log";
    }
}

bool diagnose_completion(struct verbs *verbs, const struct verbs_conn *conn,
                         const struct ibv_wc *completion)
{
    verbs->base.err_rank = conn ? conn->base.rank : -1;
    return errmsg_set(&verbs->base.err, "%s (vendor code 0x%x). Most likely %s",
                      verbs->api.ibv_wc_status_str(completion->status), completion->vendor_err,
                      likely_cause(completion->status));
}
