#include "wireup/port_select.h"

#include "base/parse.h"
#include "job/job.h"
#include "wireup/boot_reduce.h"
#include "wireup/host.h"
#include "wireup/port_verdict.h"

#include <string.h>

enum { SUBNETS_MAX = 16 };

/* The plan's options, for a GPU that the program picks later. */
static struct {
    struct port_option options[PORT_OPTIONS_MAX];
    char names[PORT_OPTIONS_MAX][PORT_NAME_BYTES];
    size_t count;
    bool are_tried;
} kept;

/* What all ranks that have any port have. */
struct common_ports {
    uint64_t has_ports;
    uint64_t ordinals;
    uint64_t subnet_count;
    uint64_t subnets[SUBNETS_MAX];
};

_Static_assert(sizeof(struct common_ports) <= BOOT_REDUCE_BYTES_MAX,
               "a bootstrap reduction can carry it");

static bool has_subnet(const struct common_ports *common, uint64_t subnet)
{
    for (size_t i = 0; i < common->subnet_count && i < SUBNETS_MAX; i++)
        if (common->subnets[i] == subnet)
            return true;
    return false;
}

static void intersect(const struct boot_reduction *reduction, const void *value, UNUSED int rank)
{
    struct common_ports *own = reduction->value;
    const struct common_ports *other = value;
    size_t count = 0;

    if (!own->has_ports)
        *own = *other;
    if (!other->has_ports)
        return;
    own->ordinals &= other->ordinals;
    for (size_t i = 0; i < own->subnet_count && i < SUBNETS_MAX; i++)
        if (has_subnet(other, own->subnets[i]))
            own->subnets[count++] = own->subnets[i];
    own->subnet_count = count;
}

static struct port_option option_for(const struct port_plan *plan, const struct port_summary *port)
{
    return (struct port_option){port->name, port->subnet, (uint8_t)(port - plan->ports)};
}

/* There is room left for a fallback. */
static void list_options(struct port_plan *plan)
{
    for (size_t i = 0; i < plan->port_count && plan->option_count < PORT_OPTIONS_MAX - 1; i++) {
        const struct port_summary *port = &plan->ports[i];

        if (!port->is_eligible)
            continue;
        if (host_has_kept_port(port->name))
            plan->options[plan->option_count++] = option_for(plan, port);
        else
            errmsg_set(&plan->why_none,
                       "the program has narrowed its resources to no port that can be used");
    }
}

/* Without a common subnet the network must be routed, and like ports are the best bet. */
static size_t find_fallback(const struct port_plan *plan, const struct common_ports *all)
{
    for (size_t i = 0; i < plan->option_count; i++)
        if (all->subnet_count
                ? plan->options[i].subnet == all->subnets[0]
                : all->ordinals && plan->options[i].ordinal == __builtin_ctzll(all->ordinals))
            return i;
    return 0;
}

/* Without a trial, the ranks go by what the ports' addresses suggest. */
static bool agree_on_fallback(const struct port_plan *plan, size_t *fallback, struct errmsg *err)
{
    struct common_ports common = {plan->option_count > 0};

    for (size_t i = 0; i < plan->option_count; i++) {
        const struct port_option *option = &plan->options[i];

        common.ordinals |= option->ordinal < 64 ? UINT64_C(1) << option->ordinal : 0;
        if (common.subnet_count < SUBNETS_MAX && !has_subnet(&common, option->subnet))
            common.subnets[common.subnet_count++] = option->subnet;
    }
    if (!boot_reduce(&(struct boot_reduction){&common, sizeof common, intersect}, err))
        return false;
    *fallback = find_fallback(plan, &common);
    return true;
}

/* It is not among the options if only a worse network joins all hosts; then it follows them. */
static size_t fallback_on_common_network(struct port_plan *plan, const struct port_trial *trial)
{
    for (const struct tried_port *port = trial->ports; port < trial->ports + trial->count; port++) {
        size_t option = 0;

        if (port->network == NO_NETWORK || port->network != trial->common_network ||
            !host_has_kept_port(port->summary->name))
            continue;
        while (option < plan->option_count && plan->options[option].name != port->summary->name)
            option++;
        plan->options[option] = option_for(plan, port->summary);
        return option;
    }
    return 0;
}

static bool find_options(const struct transport *transport, struct port_plan *plan,
                         size_t *fallback, struct errmsg *err)
{
    struct port_trial trial;

    errmsg_set(&plan->why_none, "this build of QMP does not include it");
    if (transport)
        plan->ports = transport->ports->list(&job.settings, &plan->port_count, &plan->why_none);
    if (!ports_try(transport ? transport->ports : NULL, plan->ports, plan->port_count, &trial, err))
        return false;
    kept.are_tried = trial.is_conclusive;
    if (!trial.is_conclusive) {
        list_options(plan);
        return agree_on_fallback(plan, fallback, err);
    }
    if (!ports_judge(&trial, &plan->why_none, &plan->warning)) {
        plan->is_cut_off_here = trial.lacks_network;
        plan->is_cut_off_elsewhere = !trial.lacks_network;
    }
    list_options(plan);
    *fallback = fallback_on_common_network(plan, &trial);
    return true;
}

/* To ask the driver would start it, and a program may still want to set CUDA_VISIBLE_DEVICES. */
static void choose_gpu(const struct gpu_driver *gpus, const struct hw_topo *hw_topo,
                       size_t local_rank)
{
    const struct gpu *current = gpus->current(false, &(struct errmsg){""});
    const struct resource *guess =
        guess_gpu(hw_topo, local_rank, process_environment("CUDA_VISIBLE_DEVICES"));

    if (current || guess)
        host_choose_gpu(current ? current->name : guess->name);
}

static bool choose(const struct gpu_driver *gpus, struct port_plan *plan, struct errmsg *err)
{
    plan->choice.count = plan->option_count;
    if (plan->option_count < 2)
        return true;
    const struct hw_topo *hw_topo = host_topo(WITH_DEVICES);
    const struct host_ranks *here = host_ranks(err);

    if (!hw_topo || !here)
        return here && errmsg_set(err, "out of memory");
    if (gpus && gpus->is_in_use())
        choose_gpu(gpus, hw_topo, here->local_ranks.own);
    plan->choice = choose_ports(hw_topo, &here->local_ranks, plan->options, plan->option_count,
                                job.settings.rails);
    return true;
}

bool ports_plan(const struct transport *transport, const struct gpu_driver *gpus,
                struct port_plan *plan, struct errmsg *err)
{
    size_t fallback;

    *plan = (struct port_plan){0};
    if (!find_options(transport, plan, &fallback, err) || !choose(gpus, plan, err))
        return false;
    if (plan->choice.count)
        choose_fallback(&plan->choice, plan->options, fallback);
    for (kept.count = 0; kept.count < plan->option_count; kept.count++) {
        struct port_option *option = &kept.options[kept.count];

        *option = plan->options[kept.count];
        option->name = memcpy(kept.names[kept.count], option->name, PORT_NAME_BYTES);
    }
    return true;
}

const struct port_option *ports_near_gpu(const char *gpu_name, const char *preferred)
{
    const struct hw_topo *hw_topo = host_topo(WITH_DEVICES);

    return hw_topo ? choose_port_for_gpu(hw_topo, gpu_name, kept.options, kept.count, preferred)
                   : NULL;
}

/* Without a trial, separate fabrics may pose as one subnet. Like ports are cabled alike. */
bool ports_are_joined(const struct port_option *port, uint64_t subnet, uint32_t ordinal)
{
    return port->subnet == subnet && (kept.are_tried || port->ordinal == ordinal);
}
