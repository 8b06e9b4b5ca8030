#include "wireup/iface.h"

#include "sys/fabric.h"
#include "thread/policy.h"
#include "wireup/boot_reduce.h"
#include "wireup/port_select.h"
#include "wireup/route.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(struct listing) <= RTE_VALUE_BYTES, "launchers must be able to carry it");

struct attachment attachments[TRANSPORT_CHOICES];

/* A launcher may take one host for several, so there is always room for some more. */
static size_t count_nearby_ranks(void)
{
    enum { ASSUMED = 256 };
    static size_t nearby; /* the same for every endpoint */

    if (job.size > ASSUMED && !nearby)
        free(rte_nearby_ranks(&nearby));
    return min_size((size_t)job.size, max_size(nearby, ASSUMED));
}

static struct endpoint *open_endpoint(const struct transport *transport, const char *port,
                                      size_t port_count, struct fault *fault)
{
    struct endpoint_request request = {&job.settings,
                                       job.rank,
                                       job.size,
                                       count_nearby_ranks(),
                                       port,
                                       port_count,
                                       .may_sleep = staff_may_sleep(transport),
                                       .has_verbs_ports = attachments[TRANSPORT_VERBS].has_ports};
    struct endpoint *endpoint = transport->open(&request, fault);

    if (!endpoint)
        return NULL;
    struct capabilities *can = &endpoint->capabilities;

    can->packet_payload -= align_up(job.trailer_bytes, 8);
    if (job.settings.eager_limit != SETTING_AUTO)
        can->eager_bytes = (size_t)job.settings.eager_limit;
    can->eager_bytes = min_size(can->eager_bytes, can->packet_payload);
    if (job.is_watched)
        can->express_packet = 0;
    endpoint->index = (unsigned)job.endpoint_count;
    endpoint->fault_rank = -1;
    job.endpoints[job.endpoint_count++] = endpoint;
    return endpoint;
}

static bool attach(struct attachment *attachment, const struct transport *transport,
                   const char *port, size_t port_count, struct rail rail)
{
    struct endpoint *endpoint = open_endpoint(transport, port, port_count, &attachment->why_not);

    if (!endpoint)
        return false;
    rail.address_bytes = (uint16_t)min_size(endpoint->address_bytes, UINT16_MAX);
    rail.has_warning = endpoint->warning.text[0] != '\0';
    attachment->endpoints[attachment->count] = endpoint;
    attachment->rails[attachment->count++] = rail;
    return true;
}

static bool attach_to_port(struct attachment *attachment, const struct transport *transport,
                           const struct port_plan *plan, size_t option, bool is_reserve)
{
    const struct port_option *port = &plan->options[option];

    return attach(attachment, transport, port->name, plan->choice.count,
                  (struct rail){port->subnet, .ordinal = port->ordinal, .is_reserve = is_reserve});
}

static bool attach_to_ports(struct attachment *attachment, const struct transport *transport,
                            struct fault *fault)
{
    struct port_plan plan;
    bool is_planned = ports_plan(transport, &plan, fault);
    const struct port_choice *choice = &plan.choice;
    char device[FABRIC_NAME_BYTES];
    size_t failures = 0;

    attachment->why_not = plan.why_none;
    for (size_t i = 0; is_planned && i < choice->count; i++)
        failures += !attach_to_port(attachment, transport, &plan, choice->options[i],
                                    choice->has_reserve && i + 1 == choice->count);
    for (size_t i = 0;
         failures && !attachment->count && plan.option_count > failures && i < plan.option_count;
         i++)
        attach_to_port(attachment, transport, &plan, i, false);
    if (failures && attachment->count)
        log_warning("going on without a port: %s", attachment->why_not.text);
    for (size_t i = 0; i < plan.port_count; i++)
        attachment->has_ports |= plan.ports[i].is_supported;
    attachment->is_missed =
        !attachment->count && (plan.port_count || fabric_find_device(FABRIC_CLASSES, device));
    free(plan.ports);
    return is_planned;
}

/* That it does not open is no fault. */
static bool open_transport(struct attachment *attachment, const struct transport *transport,
                           struct fault *fault)
{
    if (attachment == &attachments[TRANSPORT_VERBS]) {
        if (!attach_to_ports(attachment, transport, fault))
            return false;
    } else if (transport) {
        bool is_expected =
            attachment != &attachments[TRANSPORT_UCX] || job.settings.transport != SETTING_AUTO;

        attachment->is_missed =
            !attach(attachment, transport, NULL, 1, (struct rail){0}) && is_expected;
    } else {
        fault_set(&attachment->why_not, "this build of QMP does not include it");
    }
    if (!attachment->count)
        log_detail(2, "%s is not available: %s", attachment->name, attachment->why_not.text);
    return true;
}

static bool publish(struct attachment *attachment, const struct coverage *coverage,
                    struct fault *fault)
{
    struct listing listing;
    size_t bytes = 0;

    memset(&listing, 0, sizeof listing);
    listing.coverage = *coverage;
    listing.rail_count = attachment->count;
    memcpy(listing.rails, attachment->rails, sizeof listing.rails);
    for (size_t i = 0; i < attachment->count; i++) {
        const struct endpoint *endpoint = attachment->endpoints[i];

        if (endpoint->address_bytes > sizeof listing.addresses - bytes)
            return fault_set(
                fault,
                "the address of %s takes %zu bytes, and the limit is %zu; let it use fewer devices",
                attachment->name, endpoint->address_bytes, sizeof listing.addresses);
        memcpy(listing.addresses + bytes, endpoint->address, endpoint->address_bytes);
        bytes += align_up(endpoint->address_bytes, 8);
    }
    attachment->is_published = true;
    return rte_publish(&listing, offsetof(struct listing, addresses) + bytes, &attachment->round,
                       fault);
}

static int32_t lower(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

/* Reaching is transitive, so it is enough that each rank reaches those whose facts it adds. */
static void add_coverage(const struct census *census, const void *facts, int rank)
{
    struct coverage *own = census->facts;
    const struct coverage *other = facts;
    struct attachment *attachment = census->context;
    bool are_connected = own->is_connected && other->is_connected;
    struct route route;
    struct fault cause;

    if (are_connected && !(are_connected = route_by(attachment, rank, &route, &cause)) &&
        attachment->has_ports) {
        fault_set(&attachment->why_not, "it does not reach rank %d: %s", rank, cause.text);
        own->first_missing = job.rank;
    }
    *own = (struct coverage){
        lower(own->first_with, other->first_with),
        lower(own->first_without, other->first_without),
        lower(own->first_missing, other->first_missing),
        lower(own->first_misspeller, other->first_misspeller),
        are_connected,
    };
}

/* Sets `is_enough` if no further transport is needed. */
static bool try_transport(struct attachment *attachment, const struct transport *transport,
                          bool *is_enough, struct fault *fault)
{
    static bool has_asked_of_spelling;

    if (!open_transport(attachment, transport, fault))
        return false;
    if (!attachment->count && __builtin_popcountll((uint64_t)job.settings.transport) == 1)
        return fault_set(fault, "QMP_TRANSPORT is %s, but %s", attachment->name,
                         attachment->why_not.text);
    struct coverage coverage = {
        .first_with = attachment->count ? job.rank : NO_RANK,
        .first_without = attachment->count ? NO_RANK : job.rank,
        .first_missing = attachment->is_missed ? job.rank : NO_RANK,
        .first_misspeller = job.settings.misspellings.text[0] ? job.rank : NO_RANK,
        .is_connected = attachment->count > 0,
    };

    if (!publish(attachment, &coverage, fault) ||
        !census_take(&(struct census){&coverage, sizeof coverage, add_coverage, attachment},
                     attachment->round, fault))
        return false;
    if (!has_asked_of_spelling && job.rank && coverage.first_misspeller == job.rank)
        log_warning("%s", job.settings.misspellings.text);
    has_asked_of_spelling = true;
    if (coverage.first_missing == NO_RANK && coverage.first_with != NO_RANK)
        coverage.first_missing = coverage.first_without;
    attachment->is_missed = coverage.first_missing == job.rank;
    job.needs_workers |=
        attachment == &attachments[TRANSPORT_UCX] && coverage.first_with != NO_RANK;
    *is_enough = coverage.is_connected;
    return true;
}

/*
 * Every rank tries the next, so a job that falls apart says so now and not at its first message.
 * Rank 0 also tries the last, which under any usual placement shows it whether hosts differ.
 */
static bool check_routes(struct fault *fault)
{
    struct route route;

    return route_find((job.rank + 1) % job.size, &route, fault) &&
           (job.rank != 0 || route_find(job.size - 1, &route, fault));
}

static void warn_of(const struct attachment *missed)
{
    const struct attachment *ucx = &attachments[TRANSPORT_UCX];
    bool blames_ucx = missed == &attachments[TRANSPORT_VERBS] && !missed->has_ports &&
                      ucx->is_published && !ucx->count;
    char device[FABRIC_NAME_BYTES];

    if (missed != &attachments[TRANSPORT_VERBS] || !attachments[TRANSPORT_TCP].is_published)
        log_warning("this rank cannot use %s, so its messages may take a slower way: %s",
                    missed->name, missed->why_not.text);
    else if (!fabric_find_device(FABRIC_CLASSES, device))
        log_warning("TCP carries this rank's messages, although other hosts have a faster fabric. "
                    "It cannot use verbs: %s",
                    missed->why_not.text);
    else
        log_warning("TCP carries this rank's messages, although its host has a faster fabric (%s). "
                    "It cannot use verbs: %s%s%s",
                    device, missed->why_not.text, blames_ucx ? ". Nor UCX: " : "",
                    blames_ucx ? ucx->why_not.text : "");
}

bool endpoints_open(const struct transport_set *transports, struct fault *fault)
{
    bool is_enough = job.size == 1 && job.settings.transport == SETTING_AUTO;

    if (!open_endpoint(transports->self, NULL, 1, fault))
        return false;
    for (size_t i = 0; i < TRANSPORT_CHOICES && !is_enough; i++) {
        attachments[i].name = transport_choices[i];
        if (!((uint64_t)job.settings.transport >> i & 1))
            continue;
        if (!try_transport(&attachments[i], transports->others[i], &is_enough, fault))
            return false;
        job.has_network |= i != TRANSPORT_SHM && job.size > 1;
    }
    if (!check_routes(fault))
        return false;
    for (const struct attachment *each = attachments; each < attachments + TRANSPORT_CHOICES;
         each++)
        if (each->is_missed)
            warn_of(each);
    return true;
}

void endpoints_close(void)
{
    while (job.endpoint_count) {
        struct endpoint *endpoint = job.endpoints[--job.endpoint_count];

        endpoint->transport->close(endpoint);
    }
    memset(attachments, 0, sizeof attachments);
}

const char *endpoints_home_port(void)
{
    const struct attachment *verbs = &attachments[TRANSPORT_VERBS];

    return verbs->count ? verbs->endpoints[0]->device : NULL;
}
