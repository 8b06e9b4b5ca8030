#include "wireup/port_verdict.h"

#include "base/log.h"

#include <string.h>

static struct port_summary verdicts[PROBED_PORTS_MAX];
static size_t verdict_count;

static size_t ports_on_network_of(const struct port_trial *trial, const struct tried_port *port)
{
    size_t count = 0;

    for (size_t i = 0; i < trial->count; i++)
        count += trial->ports[i].network == port->network &&
                 trial->ports[i].summary->score == port->summary->score;
    return count;
}

/* Of the best that lead anywhere, one on the network that has the most of them; or NULL. */
static const struct tried_port *find_best(const struct port_trial *trial)
{
    const struct tried_port *best = NULL;

    for (const struct tried_port *port = trial->ports; port < trial->ports + trial->count; port++)
        if (port->network != NO_NETWORK &&
            (!best || (port->summary->score == best->summary->score &&
                       ports_on_network_of(trial, port) > ports_on_network_of(trial, best))))
            best = port;
    return best;
}

/* Rails have equally many ports. A storage fabric that joins the hosts too has far fewer. */
static bool is_eligible(const struct port_trial *trial, const struct tried_port *port,
                        const struct tried_port *best)
{
    struct port_summary *summary = port->summary;

    if (port->cause.text[0] || !best)
        return errmsg_set(&summary->problem, "%s", port->cause.text);
    if (summary->score < best->summary->score)
        return port_yield(summary, best->summary);
    if (2 * ports_on_network_of(trial, port) <= ports_on_network_of(trial, best))
        return errmsg_set(&summary->problem,
                          "%s is on another network than %s, which has more ports; name it in "
                          "QMP_VERBS_DEVICE to use it",
                          summary->name, best->summary->name);
    summary->problem.text[0] = '\0';
    return true;
}

/* Mismatches come first, since they have a remedy, and the text may be cut short. */
static void explain_loss(const struct port_trial *trial, struct errmsg *why_none)
{
    errmsg_set(why_none, "no RDMA port reaches the other hosts");
    for (int is_mismatched = true; is_mismatched >= false; is_mismatched--)
        for (size_t i = 0; i < trial->count; i++)
            if (trial->ports[i].is_mismatched == is_mismatched)
                errmsg_append(why_none, "; %s", trial->ports[i].cause.text);
}

/* Only the loss of a port that would have been used is worth a warning. */
static void find_fault(const struct port_trial *trial, const struct tried_port *best,
                       struct errmsg *warning)
{
    if (trial->lacks_network)
        errmsg_set(warning,
                   "this host has no active port on a network that other hosts use, and goes on "
                   "with %s; qmp-info lists its ports",
                   best->summary->name);
    for (const struct tried_port *port = trial->ports; port < trial->ports + trial->count; port++) {
        if (!port->cause.text[0] || port->summary->score < best->summary->score)
            continue;
        if (port->was_meant_to_work || trial->lacks_network)
            errmsg_set(warning, "going on without a port: %s", port->cause.text);
        if (port->is_mismatched)
            return;
    }
}

bool ports_judge(const struct port_trial *trial, struct errmsg *why_none, struct errmsg *warning)
{
    const struct tried_port *best = find_best(trial);

    for (verdict_count = 0; verdict_count < trial->count; verdict_count++) {
        const struct tried_port *port = &trial->ports[verdict_count];

        port->summary->is_eligible = is_eligible(trial, port, best);
        port->summary->subnet = (uint64_t)port->network;
        verdicts[verdict_count] = *port->summary;
        if (!port->summary->is_eligible)
            log_detail(2, "%s is left out: %s", port->summary->name, port->summary->problem.text);
    }
    if (best)
        find_fault(trial, best, warning);
    else
        explain_loss(trial, why_none);
    return best != NULL;
}

void ports_recall_verdicts(struct port_summary list[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < verdict_count; j++) {
            if (!list[i].is_candidate || strcmp(list[i].name, verdicts[j].name) != 0)
                continue;
            list[i].is_eligible = verdicts[j].is_eligible;
            list[i].problem = verdicts[j].problem;
        }
    }
}
