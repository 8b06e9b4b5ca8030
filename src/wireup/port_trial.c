#include "wireup/port_trial.h"

#include "base/heap.h"
#include "job/job.h"
#include "rte/rte.h"
#include "wireup/host.h"
#include "wireup/port_tally.h"
#include "wireup/proc_info.h"
#include "wireup/record.h"

#include <string.h>

/* A parent is its child without the lowest digit, so most children are on their parent's host. */
enum { RADIX = 4, CHILDREN_MAX = (RADIX - 1) * 16 };

/* What a rank publishes first. Only one that sends or takes probes fills in the addresses. */
struct entry {
    uint16_t fingerprint; /* of its candidates; 0 if it takes no part */
    struct port_offer offer;
};

/* What it publishes after each pass. */
struct hearing {
    bool has_remote_parent; /* if not, its ports are its parent's */
    port_set like; /* a short form for those that have heard only the port of their index */
    port_set senders[PROBED_PORTS_MAX];
};

struct session {
    const struct port_ops *ops;
    struct port_trial *trial;
    struct prober *prober;
    struct entry own, parent, root;
    bool has_remote_parent;
    int children[CHILDREN_MAX]; /* on other hosts */
    size_t child_count;
    struct port_offer *targets; /* one for each of them */
    struct hearing hearing;
    port_set reach[PROBED_PORTS_MAX], parents_reach;
    struct tally tally;
};

/* The value of a rank's lowest digit that is not 0. */
static int64_t span_of(int rank)
{
    int64_t span = 1;

    while (span < job.size && rank % (span * RADIX) == 0)
        span *= RADIX;
    return span;
}

static int parent_of(int rank)
{
    return (int)(rank - rank % (span_of(rank) * RADIX));
}

static bool find_remote_relatives(struct session *session, struct errmsg *err)
{
    for (int64_t span = 1; span < span_of(job.rank); span *= RADIX) {
        for (int64_t i = 1; i < RADIX && job.rank + i * span < job.size; i++) {
            int child = session->children[session->child_count] = (int)(job.rank + i * span);
            bool is_remote;

            if (!proc_info_is_remote(child, &is_remote, err))
                return false;
            session->child_count += is_remote;
        }
    }
    return job.rank == 0 ||
           proc_info_is_remote(parent_of(job.rank), &session->has_remote_parent, err);
}

/* If there are too many, the worst are left out. */
static void list_candidates(struct port_trial *trial, struct port_summary list[], size_t count)
{
    for (size_t i = 0; i < min_size(count, UINT8_MAX); i++) {
        size_t place = trial->count;

        if (!list[i].is_candidate)
            continue;
        trial->count += place < PROBED_PORTS_MAX;
        for (; place && trial->ports[place - 1].summary->score < list[i].score; place--)
            if (place < PROBED_PORTS_MAX)
                trial->ports[place].summary = trial->ports[place - 1].summary;
        if (place < PROBED_PORTS_MAX)
            trial->ports[place].summary = &list[i];
    }
}

static uint16_t fingerprint_of(const struct port_trial *trial)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < trial->count; i++) {
        sum = sum * 131 + trial->ports[i].summary->subnet;
        for (const char *letter = trial->ports[i].summary->name; *letter; letter++)
            sum = sum * 131 + (uint8_t)*letter;
    }
    return (uint16_t)(1 + sum % 65521);
}

static bool prepare_entry(struct session *session, const struct port_summary list[],
                          struct errmsg *err)
{
    const struct port_trial *trial = session->trial;
    struct port_offer *offer = &session->own.offer;
    uint8_t ordinals[PROBED_PORTS_MAX];

    if (!trial->count)
        return true;
    if (!find_remote_relatives(session, err))
        return false;
    offer->count = (uint8_t)trial->count;
    for (size_t i = 0; i < trial->count; i++) {
        ordinals[i] = (uint8_t)(trial->ports[i].summary - list);
        if (i)
            offer->ports[i].tier =
                (uint8_t)(offer->ports[i - 1].tier +
                          (trial->ports[i].summary->score < trial->ports[i - 1].summary->score));
    }
    if (session->has_remote_parent || session->child_count) {
        session->targets = heap_allocate(session->child_count + 1, sizeof *session->targets);
        if (!session->targets ||
            !(session->prober = session->ops->open_prober(&job.settings, list, ordinals, offer)))
            return true;
    }
    session->own.fingerprint = fingerprint_of(trial);
    return true;
}

static bool look_up_entry(unsigned round, int rank, struct entry *entry, struct errmsg *err)
{
    if (!record_lookup(round, rank, entry, sizeof *entry, err))
        return false;
    return entry->offer.count <= PROBED_PORTS_MAX ||
           errmsg_set(err, "the launcher holds a garbled address for rank %d", rank);
}

static bool exchange_entries(struct session *session, struct errmsg *err)
{
    bool has_offer = session->own.fingerprint && (session->prober || job.rank == 0);
    struct entry child;
    unsigned round;

    if (!record_publish(&session->own,
                        has_offer ? sizeof session->own : offsetof(struct entry, offer), &round,
                        err) ||
        !look_up_entry(round, 0, &session->root, err))
        return false;
    if (!session->root.fingerprint)
        return true;
    for (size_t i = 0; session->prober && i < session->child_count; i++) {
        if (!look_up_entry(round, session->children[i], &child, err))
            return false;
        session->targets[i] = child.offer;
    }
    return look_up_entry(round, parent_of(job.rank), &session->parent, err);
}

/* Returns false if it cannot be told. */
static bool collect(struct session *session)
{
    bool is_conclusive = true;

    if (!session->own.fingerprint || !session->parent.fingerprint)
        return false;
    if (!session->has_remote_parent)
        return session->own.fingerprint == session->parent.fingerprint;
    memset(&session->hearing, 0, sizeof session->hearing);
    session->hearing.has_remote_parent = true;
    for (size_t i = 0; i < session->trial->count; i++) {
        struct tried_port *port = &session->trial->ports[i];
        struct probe_result result;

        session->ops->collect_probes(session->prober, i, &session->parent.offer, &result);
        if (result.senders == port_bit(i))
            session->hearing.like |= port_bit(i);
        else
            session->hearing.senders[i] = result.senders;
        port->cause = result.cause;
        port->is_mismatched = result.is_mismatched;
        is_conclusive &= !result.is_inconclusive;
    }
    return is_conclusive;
}

/* From a set of a rank's ports to those of its parent's that they have heard. */
static port_set heard_by(const struct hearing *hearing, port_set ports)
{
    port_set senders = ports & hearing->like;

    if (!hearing->has_remote_parent)
        return ports;
    for (; ports; ports &= ports - 1)
        senders |= hearing->senders[__builtin_ctz(ports)];
    return senders;
}

static bool trace_to_root(struct session *session, unsigned round, struct errmsg *err)
{
    struct hearing hearing;

    for (size_t i = 0; i < session->trial->count; i++)
        session->reach[i] = heard_by(&session->hearing, port_bit(i));
    session->parents_reach = ~(port_set)0;
    for (int rank = parent_of(job.rank); rank; rank = parent_of(rank)) {
        if (!record_lookup(round, rank, &hearing, sizeof hearing, err))
            return false;
        for (size_t i = 0; i < session->trial->count; i++)
            session->reach[i] = heard_by(&hearing, session->reach[i]);
        session->parents_reach = heard_by(&hearing, session->parents_reach);
    }
    return true;
}

/* A fence need not be a barrier, so it is the sender's byte that says that its probes have left. */
static bool exchange_probes(struct session *session, bool is_thorough, struct errmsg *err)
{
    bool sends = session->prober && session->child_count;
    uint8_t mark = 1;
    unsigned round;

    if (sends)
        session->ops->send_probes(session->prober, session->targets, session->child_count,
                                  is_thorough);
    return rte_publish(&mark, sends ? sizeof mark : 0, &round, err) &&
           (!session->has_remote_parent || !session->parent.fingerprint ||
            rte_lookup(round, parent_of(job.rank), &mark, sizeof mark, err));
}

static bool run_pass(struct session *session, bool is_thorough, struct errmsg *err)
{
    struct tally *tally = memset(&session->tally, 0, sizeof *tally);
    unsigned round;

    if (!exchange_probes(session, is_thorough, err))
        return false;
    tally->is_inconclusive = !collect(session);
    tally->spans_hosts = session->has_remote_parent;
    if (!record_publish(&session->hearing, sizeof session->hearing, &round, err) ||
        !trace_to_root(session, round, err))
        return false;
    for (size_t i = 0; i < session->trial->count; i++) {
        port_set reach = session->reach[i];

        tally->is_doubtful |= !reach && session->own.offer.ports[i].tier == 0;
        tally->reached |= session->has_remote_parent ? reach : 0;
        tally->common |= reach;
        tally->kept |= host_has_kept_port(session->trial->ports[i].summary->name) ? reach : 0;
        tally_join(tally, reach);
    }
    if (!tally_reduce(tally, err))
        return false;
    for (size_t i = 0; i < session->root.offer.count; i++)
        tally->is_doubtful |=
            session->root.offer.ports[i].tier == 0 && !(tally->reached & port_bit(i));
    session->trial->is_conclusive = tally->spans_hosts && !tally->is_inconclusive;
    return true;
}

static void explain(const struct session *session, size_t index, const char *parents_host)
{
    struct tried_port *port = &session->trial->ports[index];
    struct errmsg detail = port->cause;

    errmsg_set(&port->cause, "%s leads nowhere: ", port->summary->name);
    if (session->reach[index] & session->tally.reached)
        errmsg_append(&port->cause, "its host is not on the network that the other hosts share");
    else if (!session->has_remote_parent)
        errmsg_append(&port->cause, "test datagrams have found no way from it to the other hosts");
    else if (heard_by(&session->hearing, port_bit(index)))
        errmsg_append(&port->cause, "it reaches rank %d on %s, but not rank 0", parent_of(job.rank),
                      parents_host);
    else
        errmsg_append(&port->cause, "no test datagram has come from rank %d on %s%s%s",
                      parent_of(job.rank), parents_host, detail.text[0] ? ", as " : "",
                      detail.text);
}

/* The management ports of a switch lead nowhere on every host. Anything else is a fault. */
static bool was_meant_to_work(const struct session *session, size_t index)
{
    size_t count = session->own.offer.count;

    for (size_t i = 0; i < session->child_count; i++)
        if (session->targets[i].count != count)
            return true;
    return session->has_remote_parent &&
           (session->parent.offer.count != count || heard_by(&session->hearing, port_bit(index)));
}

/* A rank without the common network might not pair up with some other, so it gets no port. */
static bool conclude(struct session *session, bool was_thorough, struct errmsg *err)
{
    struct port_trial *trial = session->trial;
    const struct tally *tally = &session->tally;
    port_set own = 0;
    struct proc_info parent = {0};

    if (was_thorough && !proc_info_look_up(parent_of(job.rank), &parent, err))
        return false;
    for (size_t i = 0; i < trial->count; i++)
        own |= tally_widen(tally, session->reach[i]);
    for (size_t i = 0; i < trial->count; i++) {
        struct tried_port *port = &trial->ports[i];

        port->network =
            own & tally->common ? tally_network_of(tally, session->reach[i]) : NO_NETWORK;
        port->was_meant_to_work = port->is_mismatched || was_meant_to_work(session, i);
        if (port->network == NO_NETWORK && was_thorough)
            explain(session, i, parent.host);
        else
            port->cause.text[0] = '\0';
    }
    trial->common_network = tally_best_common_network(tally, &session->root.offer);
    port_set wanted =
        own & tally->common ? tally_as_good_as(tally, &session->root.offer, own) : tally->common;

    trial->lacks_network = session->has_remote_parent && session->parents_reach & wanted & ~own;
    return true;
}

static bool run(struct session *session, const struct port_summary list[], struct errmsg *err)
{
    if (!prepare_entry(session, list, err) || !exchange_entries(session, err))
        return false;
    if (!session->root.fingerprint)
        return true;
    if (!run_pass(session, false, err))
        return false;
    bool is_thorough = session->trial->is_conclusive && session->tally.is_doubtful;

    if (is_thorough && !run_pass(session, true, err))
        return false;
    return !session->trial->is_conclusive || conclude(session, is_thorough, err);
}

bool ports_try(const struct port_ops *ops, struct port_summary list[], size_t count,
               struct port_trial *trial, struct errmsg *err)
{
    struct session session;

    memset(&session, 0, sizeof session);
    memset(trial, 0, sizeof *trial);
    session.ops = ops;
    session.trial = trial;
    list_candidates(trial, list, count);
    bool has_run = run(&session, list, err);

    if (session.prober)
        ops->close_prober(session.prober);
    free(session.targets);
    return has_run;
}
