#include "wireup/port_trial.h"

#include "base/clock.h"
#include "base/heap.h"
#include "job/job.h"
#include "rte/rte.h"
#include "wireup/host.h"
#include "wireup/port_tally.h"
#include "wireup/proc_info.h"
#include "wireup/record.h"

#include <string.h>

/* While a host may have other ports, ARP gets this part of the time that a connection has. */
enum { PATIENCE_DIVISOR = 6 };

_Static_assert(ADOPTED_MAX + 1 <= (int)TREE_CHILDREN_MAX,
               "the root has room for those that it adopts");

/* What a rank publishes first. Only one that sends or takes probes fills in the addresses. */
struct entry {
    uint16_t fingerprint; /* of its candidates; 0 if it takes no part */
    struct port_offer offer;
};

/* A rank that adopts others is their parent from then on. */
struct session {
    const struct port_ops *ops;
    struct port_trial *trial;
    bool has_full_patience; /* with ARP */
    struct prober *prober;
    unsigned entry_round;
    struct entry own, parent, root;
    int parent_rank;
    bool has_remote_parent;
    int children[TREE_CHILDREN_MAX]; /* on other hosts */
    size_t child_count;
    struct port_offer *targets; /* one for each of them */
    bool is_inconclusive;
    struct link link;
    struct link_map map;
    struct survey survey;
    port_set reach[PROBED_PORTS_MAX + 1]; /* of each port, and then of all of the next rank's */
    struct tally tally;
};

static bool find_remote_relatives(struct session *session, struct errmsg *err)
{
    size_t count = tree_children(job.rank, session->children);

    for (size_t i = 0; i < count; i++) {
        bool is_remote;

        if (!proc_info_is_remote(session->children[i], &is_remote, err))
            return false;
        if (is_remote)
            session->children[session->child_count++] = session->children[i];
    }
    return job.rank == 0 ||
           proc_info_is_remote(session->parent_rank, &session->has_remote_parent, err);
}

/* Rank 0 may adopt or be adopted, even if its children are all on its host. */
static bool find_whether_to_probe(const struct session *session, bool *does, struct errmsg *err)
{
    *does = session->has_remote_parent || session->child_count;
    return *does || job.rank || proc_info_is_remote(job.size - 1, does, err);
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
    bool probes;

    if (!trial->count)
        return true;
    if (!find_remote_relatives(session, err) || !find_whether_to_probe(session, &probes, err))
        return false;
    offer->count = (uint8_t)trial->count;
    for (size_t i = 0; i < trial->count; i++) {
        ordinals[i] = (uint8_t)(trial->ports[i].summary - list);
        if (i)
            offer->ports[i].tier =
                (uint8_t)(offer->ports[i - 1].tier +
                          (trial->ports[i].summary->score < trial->ports[i - 1].summary->score));
    }
    if (probes) {
        session->targets = heap_allocate(TREE_CHILDREN_MAX, sizeof *session->targets);
        if (!session->targets ||
            !(session->prober = session->ops->open_prober(&job.settings, list, ordinals, offer)))
            return true;
    }
    session->own.fingerprint = fingerprint_of(trial);
    return true;
}

static bool look_up_entry(const struct session *session, int rank, struct entry *entry,
                          struct errmsg *err)
{
    if (!record_lookup(session->entry_round, rank, entry, sizeof *entry, err))
        return false;
    return entry->offer.count <= PROBED_PORTS_MAX ||
           errmsg_set(err, "the launcher holds a garbled address for rank %d", rank);
}

static bool look_up_relatives(struct session *session, struct errmsg *err)
{
    struct entry child;

    if (!look_up_entry(session, session->map.adoption.root, &session->root, err))
        return false;
    if (!session->root.fingerprint)
        return true;
    for (size_t i = 0; session->prober && i < session->child_count; i++) {
        if (!look_up_entry(session, session->children[i], &child, err))
            return false;
        session->targets[i] = child.offer;
    }
    return look_up_entry(session, session->parent_rank, &session->parent, err);
}

static bool exchange_entries(struct session *session, struct errmsg *err)
{
    bool has_offer = session->own.fingerprint && (session->prober || job.rank == 0);

    return record_publish(&session->own,
                          has_offer ? sizeof session->own : offsetof(struct entry, offer),
                          &session->entry_round, err) &&
           look_up_relatives(session, err);
}

/* A fence need not be a barrier, so it is the sender's byte that says that its probes have left. */
static bool exchange_probes(struct session *session, bool is_thorough, struct errmsg *err)
{
    bool sends = session->prober && session->child_count;
    uint64_t patience = (uint64_t)job.settings.connect_timeout * SECOND /
                        (session->has_full_patience ? 1 : PATIENCE_DIVISOR);
    uint8_t mark = 1;
    unsigned round;

    if (sends)
        session->ops->send_probes(session->prober, session->targets, session->child_count,
                                  is_thorough, patience);
    return rte_publish(&mark, sends ? sizeof mark : 0, &round, err) &&
           (!session->has_remote_parent || !session->parent.fingerprint ||
            rte_lookup(round, session->parent_rank, &mark, sizeof mark, err));
}

static void forget_hearing(struct session *session)
{
    memset(&session->link, 0, sizeof session->link);
    for (size_t i = 0; i < session->trial->count; i++) {
        session->trial->ports[i].cause.text[0] = '\0';
        session->trial->ports[i].is_mismatched = false;
    }
}

static void collect(struct session *session)
{
    forget_hearing(session);
    session->is_inconclusive =
        !session->own.fingerprint || !session->parent.fingerprint ||
        (!session->has_remote_parent && session->own.fingerprint != session->parent.fingerprint);
    if (session->is_inconclusive || !session->has_remote_parent)
        return;
    session->link.kind = LINK_PROBED;
    for (size_t i = 0; i < session->trial->count; i++) {
        struct tried_port *port = &session->trial->ports[i];
        struct probe_result result;

        session->ops->collect_probes(session->prober, i, &session->parent.offer, &result);
        if (result.senders == port_bit(i))
            session->link.like |= port_bit(i);
        else
            session->link.senders[i] = result.senders;
        port->cause = result.cause;
        port->is_mismatched = result.is_mismatched;
        session->is_inconclusive |= result.is_inconclusive;
    }
}

/* So a host has one link however its ranks are placed, and one adoption mends it. */
static bool defer_to_leader(struct session *session, struct errmsg *err)
{
    if (session->link.kind != LINK_PROBED)
        return true;
    const struct host_ranks *here = host_ranks(err);
    struct entry leader;

    if (!here || !look_up_entry(session, here->ranks[0], &leader, err))
        return false;
    if (here->ranks[0] < job.rank && leader.fingerprint == session->own.fingerprint) {
        forget_hearing(session);
        session->link.kind = LINK_AS_LEADER;
        session->link.distance_to_leader = job.rank - here->ranks[0];
    }
    return true;
}

static bool run_pass(struct session *session, bool is_thorough, struct errmsg *err)
{
    if (!exchange_probes(session, is_thorough, err))
        return false;
    collect(session);
    return (!is_thorough || defer_to_leader(session, err)) &&
           record_publish(&session->link, sizeof session->link, &session->map.round, err);
}

/* The survey orders the passes: no rank has its result before all have collected. */
static bool run_thorough_pass(struct session *session, struct errmsg *err)
{
    int sender = session->parent_rank;

    if (!run_pass(session, true, err) ||
        (session->link.kind == LINK_PROBED && !links_find_leader(&session->map, &sender, err)))
        return false;
    session->survey = survey_of(&session->link, session->trial->count);
    session->survey.has_other_sender = session->survey.links && sender != 0;
    session->survey.is_futile = session->is_inconclusive || (job.rank == 0 && !session->prober);
    return survey_reduce(&session->survey, err);
}

static bool run_adoption_pass(struct session *session, struct errmsg *err)
{
    struct survey own = survey_of(&session->link, session->trial->count);
    const struct adoption *adoption = &session->map.adoption;

    if (!survey_plan_adoption(&session->survey, &own, &session->map, err))
        return false;
    bool is_root = job.rank == adoption->root;
    bool is_adopted = links_is_adopted(&session->map, job.rank);

    session->has_remote_parent = is_adopted;
    session->parent_rank = links_next(&session->map, job.rank, &session->link);
    session->child_count = is_root ? adoption->count : 0;
    memcpy(session->children, adoption->ranks, sizeof adoption->ranks);
    session->has_full_patience = session->survey.deaf_links > 0;
    if (!look_up_relatives(session, err) || !exchange_probes(session, true, err))
        return false;
    if (is_root)
        forget_hearing(session);
    if (is_adopted)
        collect(session);
    return record_publish(&session->link, is_adopted ? sizeof session->link : 0,
                          &session->map.adoption_round, err);
}

/* In place of a hub, the root is a host that has never sent. If it does worse, the fault is its
 * own. */
static bool try_adoption(struct session *session, struct errmsg *err)
{
    struct session session_before = *session;
    struct port_trial trial_before = *session->trial;
    size_t best;

    if (!run_adoption_pass(session, err))
        return false;
    if (!survey_doubts_hub(&session->survey))
        return true;
    if (!links_find_best_adopted(&session->map, &best, err))
        return false;
    if (best >= session->survey.best / 2)
        return true;
    *session = session_before;
    *session->trial = trial_before;
    return look_up_relatives(session, err);
}

static bool trace_to_root(struct session *session, struct errmsg *err)
{
    size_t count = session->trial->count;

    for (size_t i = 0; i < count; i++)
        session->reach[i] = link_follow(&session->link, port_bit(i));
    session->reach[count] = ~(port_set)0;
    return links_trace(&session->map, links_next(&session->map, job.rank, &session->link),
                       session->reach, count + 1, err);
}

static bool take_tally(struct session *session, struct errmsg *err)
{
    struct tally *tally = memset(&session->tally, 0, sizeof *tally);

    tally->is_inconclusive = session->is_inconclusive;
    tally->spans_hosts = session->link.kind == LINK_PROBED;
    if (!trace_to_root(session, err))
        return false;
    for (size_t i = 0; i < session->trial->count; i++) {
        port_set reach = session->reach[i];

        tally->is_doubtful |= !reach && session->own.offer.ports[i].tier == 0;
        tally->reached |= session->link.kind == LINK_PROBED ? reach : 0;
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
    else if (session->link.kind != LINK_PROBED)
        errmsg_append(&port->cause, "test datagrams have found no way from it to the other hosts");
    else if (link_follow(&session->link, port_bit(index)))
        errmsg_append(&port->cause, "it reaches rank %d on %s, but not rank %d",
                      session->parent_rank, parents_host, session->map.adoption.root);
    else
        errmsg_append(&port->cause, "no test datagram has come from rank %d on %s%s%s",
                      session->parent_rank, parents_host, detail.text[0] ? ", as " : "",
                      detail.text);
}

/*
 * The management ports of a switch lead nowhere on every host. Two hosts can tell a fault from
 * those only by their numbers of ports. Among more, the one at fault lacks a network that the
 * others have.
 */
static bool was_meant_to_work(const struct session *session, size_t index)
{
    size_t count = session->own.offer.count;
    bool is_probed = session->link.kind == LINK_PROBED;

    if (is_probed && link_follow(&session->link, port_bit(index)))
        return true;
    if (session->survey.links != 1)
        return false;
    for (size_t i = 0; i < session->child_count; i++)
        if (session->targets[i].count != count)
            return true;
    return is_probed && session->parent.offer.count != count;
}

/* A rank without the common network might not pair up with some other, so it gets no port. */
static bool conclude(struct session *session, bool was_thorough, struct errmsg *err)
{
    struct port_trial *trial = session->trial;
    const struct tally *tally = &session->tally;
    port_set own = 0;
    struct proc_info parent = {0};

    if (was_thorough && !proc_info_look_up(session->parent_rank, &parent, err))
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

    trial->lacks_network =
        session->link.kind == LINK_PROBED && session->reach[trial->count] & wanted & ~own;
    return true;
}

static bool settle_doubt(struct session *session, struct errmsg *err)
{
    if (!run_thorough_pass(session, err))
        return false;
    if (survey_has_many_deaf(&session->survey)) {
        session->has_full_patience = true;
        if (!run_thorough_pass(session, err))
            return false;
    }
    return (!survey_calls_for_adoption(&session->survey) || try_adoption(session, err)) &&
           take_tally(session, err);
}

static bool run(struct session *session, const struct port_summary list[], struct errmsg *err)
{
    if (!prepare_entry(session, list, err) || !exchange_entries(session, err))
        return false;
    if (!session->root.fingerprint)
        return true;
    if (!run_pass(session, false, err) || !take_tally(session, err))
        return false;
    bool is_thorough = session->trial->is_conclusive && session->tally.is_doubtful;

    if (is_thorough && !settle_doubt(session, err))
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
    session.parent_rank = tree_parent(job.rank);
    list_candidates(trial, list, count);
    bool has_run = run(&session, list, err);

    if (session.prober)
        ops->close_prober(session.prober);
    free(session.targets);
    return has_run;
}
