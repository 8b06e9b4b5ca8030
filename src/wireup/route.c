#include "wireup/route.h"

#include "wireup/proc_info.h"

#include <string.h>

static bool look_up(const struct attachment *attachment, int rank, struct listing *listing,
                    const char *addresses[PORTS_OPEN_MAX], struct fault *fault)
{
    size_t bytes = 0;

    if (!rte_lookup(attachment->round, rank, listing, sizeof *listing, fault))
        return false;
    for (size_t i = 0; i < listing->rail_count; i++) {
        if (i == PORTS_OPEN_MAX ||
            listing->rails[i].address_bytes > sizeof listing->addresses - bytes)
            return fault_set(fault, "the launcher holds a garbled address for that rank");
        addresses[i] = listing->addresses + bytes;
        bytes += align_up(listing->rails[i].address_bytes, 8);
    }
    return listing->rail_count ||
           fault_set(fault, "that rank has not opened it (with QMP_TRANSPORT=%s it says why)",
                     attachment->name);
}

bool route_by(const struct attachment *attachment, int rank, struct route *route,
              struct fault *fault)
{
    const char *addresses[PORTS_OPEN_MAX] = {NULL};
    size_t own = job.rank > rank, its = 1 - own;
    struct pairing pairing = {0};

    if (!attachment->count)
        return fault_set(fault, "%s", attachment->why_not.text);
    if (!look_up(attachment, rank, &route->listing, addresses, fault))
        return false;
    pairing.rails[own] = attachment->rails;
    pairing.rail_count[own] = attachment->count;
    pairing.rails[its] = route->listing.rails;
    pairing.rail_count[its] = route->listing.rail_count;
    for (size_t i = 0; i < attachment->count; i++) {
        struct endpoint *endpoint = attachment->endpoints[i];

        for (size_t j = 0; j < route->listing.rail_count; j++)
            pairing.is_possible[own ? j : i][own ? i : j] =
                endpoint->transport->reaches(endpoint, addresses[j]) ||
                fault_set(fault, "%s", endpoint->fault.text);
    }
    pairing_solve(&pairing);
    route->path_count = pairing.pair_count;
    for (size_t i = 0; i < pairing.pair_count; i++)
        route->paths[i] = (struct path){attachment->endpoints[pairing.pairs[i][own]],
                                        addresses[pairing.pairs[i][its]]};
    return route->path_count > 0;
}

static void pass_on_warning(const struct endpoint *endpoint)
{
    static bool has_spoken;

    if (job.rank != 0 || has_spoken || !endpoint->warning.text[0])
        return;
    has_spoken = true;
    log_warning("%s", endpoint->warning.text);
}

bool route_find(int rank, struct route *route, struct fault *fault)
{
    struct card card;
    struct fault cause;

    if (rank == job.rank) {
        route->paths[0] = (struct path){job.endpoints[0], NULL};
        route->path_count = 1;
        route->pid = 0;
        snprintf(route->host, sizeof route->host, "%s", host_name());
        return true;
    }
    if (!card_look_up(rank, &card, fault))
        return false;
    memcpy(route->host, card.host, sizeof route->host);
    route->pid = card_local_pid(&card);
    fault_set(fault, "rank %d on %s cannot reach rank %d on %s", job.rank, host_name(), rank,
              card.host);
    for (const struct attachment *each = attachments; each < attachments + TRANSPORT_CHOICES;
         each++) {
        if (!each->is_published)
            continue;
        if (route_by(each, rank, route, &cause)) {
            pass_on_warning(route->paths[0].endpoint);
            return true;
        }
        fault_append(fault, "; not by %s: %s", each->name, cause.text);
    }
    return false;
}

/* Thousands of ranks hit a limit together. If rank 0 has it too, the user has been told. */
static bool has_rank_0_warned(const struct endpoint *endpoint)
{
    struct listing first;
    struct fault ignored;

    for (const struct attachment *each = attachments; each < attachments + TRANSPORT_CHOICES;
         each++)
        if (each->count && each->endpoints[0]->transport == endpoint->transport)
            return rte_lookup(each->round, 0, &first, sizeof first, &ignored) &&
                   first.rails[0].has_warning;
    return false;
}

void route_warn_of_copies(const struct endpoint *endpoint)
{
    static bool has_spoken;

    if (has_spoken)
        return;
    has_spoken = true;
    if (endpoint->warning.text[0] && has_rank_0_warned(endpoint))
        log_detail(1, "some messages are copied: %s", endpoint->fault.text);
    else
        log_warning("some messages are copied, which is slower: %s", endpoint->fault.text);
}
