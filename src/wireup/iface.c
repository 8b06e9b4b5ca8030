#include "wireup/iface.h"

#include "sys/fabric.h"
#include "wireup/boot_reduce.h"
#include "wireup/port_select.h"
#include "wireup/route.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(struct address_record) <= RTE_VALUE_BYTES,
               "launchers must be able to carry it");

struct transport_state transport_states[TRANSPORT_CHOICES];

static const struct gpu_driver *gpu_driver;
static bool may_have_thread;

static struct transport_state *state_with(enum transport_trait trait)
{
    return &transport_states[transport_with(trait)];
}

/* A launcher may take one host for several, so there is always room for some more. */
static size_t count_nearby_ranks(void)
{
    enum { ASSUMED = 256 };
    static size_t nearby; /* the same for every interface */

    if (job.size > ASSUMED && !nearby)
        free(rte_nearby_ranks(&nearby));
    return min_size((size_t)job.size, max_size(nearby, ASSUMED));
}

static struct iface *open_iface(const struct transport *transport, const char *port,
                                size_t port_count, struct errmsg *err)
{
    struct iface_params params = {&job.settings,
                                  job.rank,
                                  job.size,
                                  count_nearby_ranks(),
                                  port,
                                  port_count,
                                  .may_sleep = job.settings.worker_wakeup == WAKEUP_EVENT &&
                                               (may_have_thread || transport->needs_thread),
                                  .has_native_ports = state_with(TRANSPORT_HAS_PORTS)->has_ports};
    struct iface *iface = transport->open(&params, err);

    if (!iface)
        return NULL;
    struct capabilities *can = &iface->capabilities;

    can->eager_bytes = min_size(can->eager_bytes, can->packet_payload);
    if (job.settings.eager_limit != SETTING_AUTO) {
        bool puts_all_others = can->put_bytes <= can->eager_bytes;

        can->eager_bytes = min_size((size_t)job.settings.eager_limit, can->packet_payload);
        can->put_bytes = puts_all_others ? can->eager_bytes + 1 : can->put_bytes;
    }
    if (job.settings.checksum) { /* nothing may overtake the frame that has it */
        can->short_packet = 0;
        can->put_bytes = SIZE_MAX;
    }
    iface->index = (unsigned)job.iface_count;
    iface->err_rank = -1;
    job.ifaces[job.iface_count++] = iface;
    return iface;
}

static bool open_rail(struct transport_state *state, const struct transport *transport,
                      const char *port, size_t port_count, struct rail rail)
{
    struct iface *iface = open_iface(transport, port, port_count, &state->why_not);

    if (!iface)
        return false;
    rail.address_bytes = (uint16_t)min_size(iface->address_bytes, UINT16_MAX);
    rail.has_warning = iface->warning.text[0] != '\0';
    state->ifaces[state->count] = iface;
    state->rails[state->count++] = rail;
    return true;
}

static bool open_port(struct transport_state *state, const struct transport *transport,
                      const struct port_plan *plan, size_t option, bool is_fallback)
{
    const struct port_option *port = &plan->options[option];

    return open_rail(
        state, transport, port->name, plan->choice.count,
        (struct rail){port->subnet, .ordinal = port->ordinal, .is_fallback = is_fallback});
}

static bool open_ports(struct transport_state *state, const struct transport *transport,
                       struct errmsg *err)
{
    struct port_plan plan;
    bool is_planned = ports_plan(transport, gpu_driver, &plan, err);
    const struct port_choice *choice = &plan.choice;
    char device[FABRIC_NAME_BYTES];
    size_t failures = 0;

    state->why_not = plan.why_none;
    for (size_t i = 0; is_planned && i < choice->count; i++)
        failures += !open_port(state, transport, &plan, choice->options[i],
                               choice->has_fallback && i + 1 == choice->count);
    for (size_t i = 0;
         failures && !state->count && plan.option_count > failures && i < plan.option_count; i++)
        open_port(state, transport, &plan, i, false);
    if (failures && state->count)
        log_warning("going on without a port: %s", state->why_not.text);
    for (size_t i = 0; i < plan.port_count; i++)
        state->has_ports |= plan.ports[i].is_supported;
    state->is_missed =
        !state->count && (plan.port_count || fabric_find_device(FABRIC_CLASSES, device));
    free(plan.ports);
    return is_planned;
}

/* That it does not open is no error. */
static bool open_transport(struct transport_state *state, const struct transport *transport,
                           struct errmsg *err)
{
    if (state == state_with(TRANSPORT_HAS_PORTS)) {
        if (!open_ports(state, transport, err))
            return false;
    } else if (transport) {
        bool is_expected = state != state_with(TRANSPORT_FOR_OTHER_FABRICS) ||
                           job.settings.transport != SETTING_AUTO;

        state->is_missed = !open_rail(state, transport, NULL, 1, (struct rail){0}) && is_expected;
    } else {
        errmsg_set(&state->why_not, "this build of QMP does not include it");
    }
    if (!state->count)
        log_detail(2, "%s is not available: %s", state->name, state->why_not.text);
    return true;
}

static bool publish(struct transport_state *state, const struct reachability *reach,
                    struct errmsg *err)
{
    struct address_record record;
    size_t bytes = 0;

    memset(&record, 0, sizeof record);
    record.reach = *reach;
    record.rail_count = state->count;
    memcpy(record.rails, state->rails, sizeof record.rails);
    for (size_t i = 0; i < state->count; i++) {
        const struct iface *iface = state->ifaces[i];

        if (iface->address_bytes > sizeof record.addresses - bytes)
            return errmsg_set(
                err,
                "the address of %s takes %zu bytes, and the limit is %zu; let it use fewer devices",
                state->name, iface->address_bytes, sizeof record.addresses);
        memcpy(record.addresses + bytes, iface->address, iface->address_bytes);
        bytes += align_up(iface->address_bytes, 8);
    }
    state->is_published = true;
    return rte_publish(&record, offsetof(struct address_record, addresses) + bytes, &state->round,
                       err);
}

static int32_t lower(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

/* Reaching is transitive, so it is enough that each rank reaches those whose values it adds. */
static void merge_reachability(const struct boot_reduction *reduction, const void *value, int rank)
{
    struct reachability *own = reduction->value;
    const struct reachability *other = value;
    struct transport_state *state = reduction->context;
    bool are_connected = own->is_connected && other->is_connected;
    struct route route;
    struct errmsg cause;

    if (are_connected && !(are_connected = route_by(state, rank, &route, &cause)) &&
        state->has_ports) {
        errmsg_set(&state->why_not, "it does not reach rank %d: %s", rank, cause.text);
        own->first_missing = job.rank;
    }
    *own = (struct reachability){
        lower(own->first_with, other->first_with),
        lower(own->first_without, other->first_without),
        lower(own->first_missing, other->first_missing),
        lower(own->first_misspeller, other->first_misspeller),
        are_connected,
        own->needs_thread || other->needs_thread,
    };
}

/* Sets `is_enough` if no further transport is needed. */
static bool try_transport(struct transport_state *state, const struct transport *transport,
                          bool *is_enough, struct errmsg *err)
{
    static bool has_asked_of_spelling;

    if (!open_transport(state, transport, err))
        return false;
    if (!state->count && __builtin_popcountll((uint64_t)job.settings.transport) == 1)
        return errmsg_set(err, "QMP_TRANSPORT is %s, but %s", state->name, state->why_not.text);
    struct reachability reach = {
        .first_with = state->count ? job.rank : NO_RANK,
        .first_without = state->count ? NO_RANK : job.rank,
        .first_missing = state->is_missed ? job.rank : NO_RANK,
        .first_misspeller = job.settings.misspellings.text[0] ? job.rank : NO_RANK,
        .is_connected = state->count > 0,
        .needs_thread = state->count && transport->needs_thread,
    };

    if (!publish(state, &reach, err) ||
        !boot_reduce(&(struct boot_reduction){&reach, sizeof reach, merge_reachability, state},
                     state->round, err))
        return false;
    if (!has_asked_of_spelling && job.rank && reach.first_misspeller == job.rank)
        log_warning("%s", job.settings.misspellings.text);
    has_asked_of_spelling = true;
    if (reach.first_missing == NO_RANK && reach.first_with != NO_RANK)
        reach.first_missing = reach.first_without;
    state->is_missed = reach.first_missing == job.rank;
    job.needs_threads |= reach.needs_thread;
    *is_enough = reach.is_connected;
    return true;
}

/*
 * Every rank tries the next, so a job that falls apart says so now and not at its first message.
 * Rank 0 also tries the last, which under any usual placement shows it whether hosts differ.
 */
static bool check_routes(struct errmsg *err)
{
    struct route route;

    return route_find((job.rank + 1) % job.size, &route, err) &&
           (job.rank != 0 || route_find(job.size - 1, &route, err));
}

static void warn_of(const struct transport_state *missed)
{
    const struct transport_state *other = state_with(TRANSPORT_FOR_OTHER_FABRICS);
    const struct transport_state *last = state_with(TRANSPORT_IS_LAST_RESORT);
    char device[FABRIC_NAME_BYTES];
    struct errmsg fabric = {"other hosts have a faster fabric"}, nor = {""};

    if (missed != state_with(TRANSPORT_HAS_PORTS) || !last->is_published) {
        log_warning("this rank cannot use %s, so its messages may take a slower way: %s",
                    missed->name, missed->why_not.text);
        return;
    }
    if (fabric_find_device(FABRIC_CLASSES, device)) {
        errmsg_set(&fabric, "its host has a faster fabric (%s)", device);
        if (!missed->has_ports && other->is_published && !other->count)
            errmsg_set(&nor, ". Nor %s: %s", transport_list[other - transport_states].title,
                       other->why_not.text);
    }
    log_warning("%s carries this rank's messages, although %s. It cannot use %s: %s%s",
                transport_list[last - transport_states].title, fabric.text, missed->name,
                missed->why_not.text, nor.text);
}

bool ifaces_open(const struct transport_set *transports, bool has_progress_thread,
                 struct errmsg *err)
{
    bool is_enough = job.size == 1 && job.settings.transport == SETTING_AUTO;

    gpu_driver = transports->gpus;
    may_have_thread = has_progress_thread || gpu_driver; /* the first call on a stream starts one */
    if (!open_iface(transports->self, NULL, 1, err))
        return false;
    for (size_t i = 0; i < TRANSPORT_CHOICES && !is_enough; i++) {
        transport_states[i].name = transport_choices[i];
        if (!settings_allow_transport(&job.settings, i))
            continue;
        if (!try_transport(&transport_states[i], transports->others[i], &is_enough, err))
            return false;
        job.has_network |= !(transport_list[i].traits & TRANSPORT_IS_LOCAL) && job.size > 1;
    }
    if (!check_routes(err))
        return false;
    for (const struct transport_state *each = transport_states;
         each < transport_states + TRANSPORT_CHOICES; each++)
        if (each->is_missed)
            warn_of(each);
    return true;
}

void ifaces_close(void)
{
    while (job.iface_count) {
        struct iface *iface = job.ifaces[--job.iface_count];

        iface->transport->close(iface);
    }
    memset(transport_states, 0, sizeof transport_states);
}

const char *ifaces_home_port(void)
{
    const struct transport_state *state = state_with(TRANSPORT_HAS_PORTS);

    return state->count ? state->ifaces[0]->device : NULL;
}
