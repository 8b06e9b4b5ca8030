#include "wireup/route.h"

#include "wireup/proc_info.h"
#include "wireup/record.h"

#include <string.h>

static bool look_up(const struct transport_state *state, int rank, struct address_record *record,
                    struct rail rails[PORTS_OPEN_MAX], const char *addresses[PORTS_OPEN_MAX],
                    struct errmsg *err)
{
    size_t bytes = 0;

    if (!record_lookup(state->round, rank, record, sizeof *record, err))
        return false;
    for (size_t i = 0; i < record->rail_count; i++) {
        if (i == PORTS_OPEN_MAX || bytes + sizeof *rails > sizeof record->rails)
            return errmsg_set(err, "the launcher holds a garbled address for that rank");
        memcpy(&rails[i], record->rails + bytes, sizeof *rails);
        addresses[i] = record->rails + bytes + sizeof *rails;
        bytes += sizeof *rails + align_up(rails[i].address_bytes, 8);
    }
    if (bytes > sizeof record->rails)
        return errmsg_set(err, "the launcher holds a garbled address for that rank");
    return record->rail_count ||
           errmsg_set(err, "that rank has not opened it (with QMP_TRANSPORT=%s it says why)",
                      state->name);
}

/* No two rails reach each other. Like ports were most likely meant to, so their reason is given. */
static bool explain_failure(const struct transport_state *state, const struct rail rails[],
                            const char *const addresses[], size_t count, struct errmsg *err)
{
    struct iface *iface = state->ifaces[0];
    size_t like = 0;

    for (size_t i = 0; i < count; i++)
        if (rails[i].ordinal == state->rails[0].ordinal)
            like = i;
    iface->transport->reaches(iface, addresses[like]);
    return errmsg_set(err, "%s", iface->err.text);
}

bool route_by(const struct transport_state *state, int rank, struct route *route,
              struct errmsg *err)
{
    const char *addresses[PORTS_OPEN_MAX] = {NULL};
    struct rail rails[PORTS_OPEN_MAX];
    size_t own = job.rank > rank, its = 1 - own;
    struct rail_match match = {0};

    if (!state->count)
        return errmsg_set(err, "%s", state->why_not.text);
    if (!look_up(state, rank, &route->record, rails, addresses, err))
        return false;
    match.rails[own] = state->rails;
    match.rail_count[own] = state->count;
    match.rails[its] = rails;
    match.rail_count[its] = route->record.rail_count;
    for (size_t i = 0; i < state->count; i++) {
        struct iface *iface = state->ifaces[i];

        for (size_t j = 0; j < route->record.rail_count; j++)
            match.is_possible[own ? j : i][own ? i : j] =
                iface->transport->reaches(iface, addresses[j]);
    }
    rail_match_solve(&match);
    route->path_count = match.pair_count;
    for (size_t i = 0; i < match.pair_count; i++)
        route->paths[i] =
            (struct path){state->ifaces[match.pairs[i][own]], addresses[match.pairs[i][its]]};
    return route->path_count > 0 ||
           explain_failure(state, rails, addresses, match.rail_count[its], err);
}

static void pass_on_warning(const struct iface *iface)
{
    static bool has_spoken;

    if (job.rank != 0 || has_spoken || !iface->warning.text[0])
        return;
    has_spoken = true;
    log_warning("%s", iface->warning.text);
}

bool route_find(int rank, struct route *route, struct errmsg *err)
{
    struct proc_info info;
    struct errmsg cause;

    if (rank == job.rank) {
        route->paths[0] = (struct path){job.ifaces[0], NULL};
        route->path_count = 1;
        route->pid = 0;
        snprintf(route->host, sizeof route->host, "%s", host_name());
        return true;
    }
    if (!proc_info_look_up(rank, &info, err))
        return false;
    memcpy(route->host, info.host, sizeof route->host);
    route->pid = proc_info_local_pid(&info);
    errmsg_set(err, "rank %d on %s cannot reach rank %d on %s", job.rank, host_name(), rank,
               info.host);
    for (const struct transport_state *each = transport_states;
         each < transport_states + TRANSPORT_CHOICES; each++) {
        if (!each->is_published)
            continue;
        if (route_by(each, rank, route, &cause)) {
            pass_on_warning(route->paths[0].iface);
            return true;
        }
        errmsg_append(err, "; not by %s: %s", each->name, cause.text);
    }
    return false;
}

/* Thousands of ranks hit a limit together. If rank 0 has it too, the user has been told. */
static bool has_rank_0_warned(const struct iface *iface)
{
    struct address_record first;
    struct rail rails[PORTS_OPEN_MAX] = {{0}};
    const char *addresses[PORTS_OPEN_MAX];
    struct errmsg ignored;

    for (const struct transport_state *each = transport_states;
         each < transport_states + TRANSPORT_CHOICES; each++)
        if (each->count && each->ifaces[0]->transport == iface->transport)
            return look_up(each, 0, &first, rails, addresses, &ignored) && rails[0].has_warning;
    return false;
}

void route_warn_of_copies(const struct iface *iface)
{
    static bool has_spoken;

    if (has_spoken)
        return;
    has_spoken = true;
    if (iface->warning.text[0] && has_rank_0_warned(iface))
        log_detail(1, "some messages are copied: %s", iface->err.text);
    else
        log_warning("some messages are copied, which is slower: %s", iface->err.text);
}
