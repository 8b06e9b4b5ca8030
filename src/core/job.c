#include "core/job.h"

#include "core/card.h"
#include "core/comm.h"
#include "core/handle.h"
#include "core/peer.h"
#include "mem/segment.h"
#include "rte/rte.h"

#include <qmp.h>
#include <string.h>

struct job job;

/* Why each transport that did not open failed; it matters once some peer cannot be reached. */
static struct fault unavailable;
static bool has_warned;

static bool add_endpoint(const struct transport *transport, struct fault *fault)
{
    struct endpoint_request request = {&job.settings, job.rank, job.size, .rail = 0};
    struct endpoint *endpoint = transport->open(&request, fault);

    if (!endpoint)
        return false;
    struct capabilities *can = &endpoint->capabilities;

    if (job.settings.eager_limit != SETTING_AUTO)
        can->eager_bytes = min_size((size_t)job.settings.eager_limit, can->packet_payload);
    endpoint->index = (unsigned)job.endpoint_count;
    endpoint->fault_rank = -1;
    job.endpoints[job.endpoint_count++] = endpoint;
    return true;
}

static bool open_forced_endpoint(const struct transport *const *transports, struct fault *fault)
{
    const char *name = transport_choices[job.settings.transport];
    struct fault cause = {"this build of QMP does not include it"};

    for (; *transports; transports++)
        if (strcmp((*transports)->name, name) == 0 && add_endpoint(*transports, &cause))
            return true;
    return fault_set(fault, "QMP_TRANSPORT is %s, but %s", name, cause.text);
}

static bool open_endpoints(const struct transport_set *transports, struct fault *fault)
{
    if (!add_endpoint(transports->self, fault))
        return false;
    if (job.settings.transport != SETTING_AUTO)
        return open_forced_endpoint(transports->others, fault);
    for (const struct transport *const *each = transports->others; job.size > 1 && *each; each++) {
        struct fault cause;

        if (add_endpoint(*each, &cause))
            continue;
        fault_append(&unavailable, "; not by %s: %s", (*each)->name, cause.text);
        log_detail(2, "%s is not available: %s", (*each)->name, cause.text);
    }
    return true;
}

/*
 * Every rank tries the next, so a job that falls apart says so now and not at its first message.
 * Rank 0 also tries the last, which under any usual placement shows it whether hosts differ.
 */
static bool check_routes(struct fault *fault)
{
    struct route route;

    return job_find_route((job.rank + 1) % job.size, &route, fault) &&
           (job.rank != 0 || job_find_route(job.size - 1, &route, fault));
}

static void close_endpoints(void)
{
    while (job.endpoint_count) {
        struct endpoint *endpoint = job.endpoints[--job.endpoint_count];

        endpoint->transport->close(endpoint);
    }
}

bool job_open(const struct transport_set *transports, environment_lookup lookup,
              struct fault *fault)
{
    if (!rte_open(lookup, &job.rank, &job.size, fault))
        return false;
    log_identify(job.rank, job.size);
    if (!settings_load(&job.settings, lookup, fault))
        return false;
    log_force_verbosity((int)job.settings.verbose);
    if (!open_endpoints(transports, fault) ||
        !card_publish(job.endpoints + 1, job.endpoint_count - 1, fault) || !check_routes(fault) ||
        !peers_open(fault)) {
        close_endpoints();
        return false;
    }
    if (job.rank == 0)
        log_detail(1, "%d ranks, started through %s", job.size, rte_name());
    return true;
}

void job_close(void)
{
    struct fault fault;

    if (!rte_fence(&fault))
        fatal(QMP_RTENV_ERR, "cannot end the job in order: %s", fault.text);
    /* Links first: no adapter may be working on memory whose registration goes away. */
    for (size_t i = 0; i < job.endpoint_count; i++)
        job.endpoints[i]->transport->disconnect(job.endpoints[i]);
    handles_close();
    comms_close();
    peers_close();
    segments_deregister();
    close_endpoints();
    rte_close();
}

static bool route_by_card(const struct card *card, struct route *route, struct fault *fault)
{
    for (size_t i = 1; i < job.endpoint_count; i++) {
        struct endpoint *endpoint = job.endpoints[i];
        const char *name = endpoint->transport->name;
        const void *address = card_address(card, endpoint->transport);

        if (!address) {
            fault_append(fault,
                         "; not by %s: that rank has not opened it (with QMP_TRANSPORT=%s on all "
                         "ranks it says why)",
                         name, name);
        } else if (!endpoint->transport->reaches(endpoint, address)) {
            fault_append(fault, "; not by %s: %s", name, endpoint->fault.text);
        } else {
            route->endpoint = endpoint;
            memcpy(route->host, card->host, sizeof route->host);
            memcpy(route->address, address, sizeof route->address);
            return true;
        }
    }
    fault_append(fault, "%s", unavailable.text);
    return false;
}

bool job_find_route(int rank, struct route *route, struct fault *fault)
{
    struct card card;

    if (rank == job.rank) {
        *route = (struct route){.endpoint = job.endpoints[0]};
        snprintf(route->host, sizeof route->host, "%s", host_name());
        return true;
    }
    if (!card_look_up(rank, &card, fault))
        return false;
    fault_set(fault, "rank %d on %s cannot reach rank %d on %s", job.rank, host_name(), rank,
              card.host);
    if (!route_by_card(&card, route, fault))
        return false;
    if (job.rank == 0 && !has_warned && route->endpoint->warning.text[0]) {
        has_warned = true;
        log_warning("%s", route->endpoint->warning.text);
    }
    return true;
}

void job_warn_of_copies(const struct endpoint *endpoint)
{
    static bool has_spoken;
    struct fault ignored;
    struct card first;

    if (has_spoken)
        return;
    has_spoken = true;
    /* Thousands of ranks hit a limit together. If rank 0 has it too, the user has been told. */
    if (endpoint->warning.text[0] && card_look_up(0, &first, &ignored) && first.has_warning)
        log_detail(1, "some messages are copied: %s", endpoint->fault.text);
    else
        log_warning("some messages are copied, which is slower: %s", endpoint->fault.text);
}
