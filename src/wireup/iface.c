#include "wireup/iface.h"

#include "base/counters.h"
#include "sys/descriptor.h"
#include "sys/fabric.h"
#include "wireup/boot_reduce.h"
#include "wireup/port_select.h"
#include "wireup/proc_info.h"
#include "wireup/record.h"
#include "wireup/route.h"

#include <inttypes.h>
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

/* A launcher that cannot tell says that all ranks are on this host. */
static size_t count_host_ranks(void)
{
    enum { LARGE_HOST = 256 };
    static size_t count;

    if (!count)
        free(rte_nearby_ranks(&count));
    return count == (size_t)job.size ? min_size(count, LARGE_HOST) : count;
}

static struct iface *open_iface(const struct transport *transport, const char *port,
                                size_t port_count, struct iface *lender, struct errmsg *err)
{
    struct iface_params params = {&job.settings,
                                  job.rank,
                                  job.size,
                                  count_nearby_ranks(),
                                  port,
                                  port_count,
                                  .may_sleep = job.settings.worker_wakeup == WAKEUP_EVENT &&
                                               (may_have_thread || transport->needs_thread),
                                  .has_native_ports = state_with(TRANSPORT_HAS_PORTS)->has_ports,
                                  .host_ranks = count_host_ranks(),
                                  lender};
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
    struct iface *iface = open_iface(transport, port, port_count, NULL, &state->why_not);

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
    state->warning = plan.warning;
    state->is_cut_off_here = plan.is_cut_off_here;
    state->is_cut_off_elsewhere = plan.is_cut_off_elsewhere;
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
    state->is_missed = !state->count && !plan.is_cut_off_elsewhere &&
                       (plan.port_count || fabric_find_device(FABRIC_CLASSES, device));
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

/* Returns the length of the record, or 0. */
static size_t write_record(const struct transport_state *state, struct address_record *record,
                           struct errmsg *err)
{
    size_t bytes = 0;

    record->rail_count = (uint8_t)state->count;
    for (size_t i = 0; i < state->count; i++) {
        const struct iface *iface = state->ifaces[i];
        size_t room = sizeof record->rails - bytes - sizeof(struct rail);

        if (iface->address_bytes > room) {
            errmsg_set(
                err,
                "the address of %s takes %zu bytes, and the limit is %zu; let it use fewer devices",
                state->name, iface->address_bytes, room);
            return 0;
        }
        memcpy(record->rails + bytes, &state->rails[i], sizeof(struct rail));
        memcpy(record->rails + bytes + sizeof(struct rail), iface->address, iface->address_bytes);
        bytes += sizeof(struct rail) + align_up(iface->address_bytes, 8);
    }
    return offsetof(struct address_record, rails) + bytes;
}

/* Reaching is transitive, so it is enough that each rank reaches those whose values it adds. */
static void merge_reachability(const struct boot_reduction *reduction, const void *value, int rank)
{
    struct reachability *own = reduction->value;
    const struct reachability *other = value;
    struct transport_state *state = reduction->context;
    struct route route;
    struct errmsg cause;

    state->round = reduction->round;
    own->is_apart |= other->is_apart;
    if (!own->is_apart && !route_by(state, rank, &route, &cause)) {
        own->is_apart = true;
        if (state->has_ports) {
            errmsg_set(&state->why_not, "it does not reach rank %d: %s", rank, cause.text);
            own->transports[state - transport_states].first_missing = boot_rank_mark();
        }
    }
    own->needs_thread |= other->needs_thread;
    boot_keep_lowest_rank(&own->first_misspeller, other->first_misspeller);
    boot_keep_lowest_rank(&own->first_with_warning, other->first_with_warning);
    for (size_t i = 0; i < TRANSPORT_CHOICES; i++) {
        struct availability *ours = &own->transports[i];

        boot_keep_lowest_rank(&ours->first_with, other->transports[i].first_with);
        boot_keep_lowest_rank(&ours->first_without, other->transports[i].first_without);
        boot_keep_lowest_rank(&ours->first_missing, other->transports[i].first_missing);
    }
}

/* Acts on what a reduction has found. */
static void settle(const struct reachability *all)
{
    if (job.rank && all->first_misspeller == boot_rank_mark())
        log_warning("%s", job.settings.misspellings.text);
    if (all->first_with_warning == boot_rank_mark())
        log_warning("%s", state_with(TRANSPORT_HAS_PORTS)->warning.text);
    job.needs_threads |= all->needs_thread;
    for (size_t i = 0; i < TRANSPORT_CHOICES; i++) {
        const struct availability *each = &all->transports[i];
        uint32_t speaker =
            each->first_missing || !each->first_with ? each->first_missing : each->first_without;

        if (each->first_with || each->first_without)
            transport_states[i].is_missed = speaker == boot_rank_mark();
    }
}

static bool is_last_allowed(size_t choice)
{
    while (++choice < TRANSPORT_CHOICES)
        if (settings_allow_transport(&job.settings, choice))
            return false;
    return true;
}

/* All ranks come to the same answer, which under any usual placement is the true one. */
static bool find_whether_hosts_differ(bool *do_differ, struct errmsg *err)
{
    struct proc_info first, last;

    if (!proc_info_look_up(0, &first, err) || !proc_info_look_up(job.size - 1, &last, err))
        return false;
    *do_differ = first.host_identity != last.host_identity;
    return true;
}

/*
 * Sets `is_enough` if no further transport is needed. If it is clear beforehand that one is, this
 * rank's findings stay in `unreduced`, and share the fences of the next transport's.
 */
static bool try_transport(size_t choice, const struct transport *transport,
                          struct reachability *unreduced, bool *is_enough, struct errmsg *err)
{
    struct transport_state *state = &transport_states[choice];
    struct address_record record;
    bool needs_another = false;

    if (!open_transport(state, transport, err))
        return false;
    /* A rank that does not know the cause leaves it to one that does to end the job. */
    if (!state->count && !state->is_cut_off_elsewhere &&
        __builtin_popcountll((uint64_t)job.settings.transport) == 1)
        return errmsg_set(err, "QMP_TRANSPORT is %s, but %s", state->name, state->why_not.text);
    if (state->is_cut_off_here && is_last_allowed(choice))
        return errmsg_set(err, "QMP_TRANSPORT allows nothing after %s, but %s", state->name,
                          state->why_not.text);
    unreduced->first_with_warning = state->warning.text[0] ? boot_rank_mark() : 0;
    unreduced->is_apart = !state->count;
    unreduced->needs_thread |= state->count && transport->needs_thread;
    unreduced->transports[choice] = (struct availability){
        .first_with = state->count ? boot_rank_mark() : 0,
        .first_without = state->count ? 0 : boot_rank_mark(),
        .first_missing = state->is_missed ? boot_rank_mark() : 0,
    };
    memset(&record, 0, sizeof record);
    size_t bytes = write_record(state, &record, err);

    if (!bytes || (transport_list[choice].traits & TRANSPORT_IS_LOCAL && !is_last_allowed(choice) &&
                   !find_whether_hosts_differ(&needs_another, err)))
        return false;
    state->is_published = true;
    if (needs_another)
        return record_publish(&record, bytes, &state->round, err);
    struct boot_reduction reduction = {&record, sizeof record.reach, merge_reachability, state,
                                       .trailing_bytes = bytes - sizeof record.reach};

    memcpy(&record.reach, unreduced, sizeof *unreduced);
    memset(unreduced, 0, sizeof *unreduced);
    if (!boot_reduce(&reduction, err))
        return false;
    state->round = reduction.round;
    settle(&record.reach);
    *is_enough = !record.reach.is_apart;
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
    struct reachability unreduced;

    memset(&unreduced, 0, sizeof unreduced);
    unreduced.first_misspeller = job.settings.misspellings.text[0] ? boot_rank_mark() : 0;
    gpu_driver = transports->gpus;
    may_have_thread = has_progress_thread || gpu_driver; /* the first call on a stream starts one */
    if (!open_iface(transports->self, NULL, 1, NULL, err))
        return false;
    for (size_t i = 0; i < TRANSPORT_CHOICES && !is_enough; i++) {
        transport_states[i].name = transport_choices[i];
        if (!settings_allow_transport(&job.settings, i))
            continue;
        if (!try_transport(i, transports->others[i], &unreduced, &is_enough, err))
            return false;
        job.has_network |= !(transport_list[i].traits & TRANSPORT_IS_LOCAL) && job.size > 1;
    }
    if (!check_routes(err))
        return false;
    for (const struct transport_state *each = transport_states;
         each < transport_states + TRANSPORT_CHOICES; each++)
        if (each->is_missed)
            warn_of(each);
    log_detail(
        2, "start-up has taken %u fences and %" PRIu64 " lookups, and published %" PRIu64 " bytes",
        rte_round_count(), counter_read(COUNTER_LOOKUPS), counter_read(COUNTER_PUBLISHED_BYTES));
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

struct iface *iface_for_gpus(const char *port, struct errmsg *err)
{
    struct transport_state *state = state_with(TRANSPORT_HAS_PORTS);
    struct iface *first = state->ifaces[0];

    for (struct iface **each = state->for_gpus; each < state->for_gpus + GPU_PORTS_MAX; each++) {
        if (*each && strcmp((*each)->device, port) != 0)
            continue;
        unsigned held = standard_streams_hold();

        if (!*each)
            *each = open_iface(first->transport, port, 1, first, err);
        standard_streams_release(held);
        return *each;
    }
    errmsg_set(err, "this rank has opened %d ports for other GPUs already", GPU_PORTS_MAX);
    return NULL;
}

const char *ifaces_home_port(void)
{
    const struct transport_state *state = state_with(TRANSPORT_HAS_PORTS);

    return state->count ? state->ifaces[0]->device : NULL;
}
