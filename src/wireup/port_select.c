#include "wireup/port_select.h"

#include "job/job.h"
#include "wireup/boot_reduce.h"
#include "wireup/host.h"

enum { SUBNETS_MAX = 16 };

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
    size_t kept = 0;

    if (!own->has_ports)
        *own = *other;
    if (!other->has_ports)
        return;
    own->ordinals &= other->ordinals;
    for (size_t i = 0; i < own->subnet_count && i < SUBNETS_MAX; i++)
        if (has_subnet(other, own->subnets[i]))
            own->subnets[kept++] = own->subnets[i];
    own->subnet_count = kept;
}

static struct common_ports list_options(const struct transport *transport, struct port_plan *plan)
{
    struct common_ports own = {0};

    errmsg_set(&plan->why_none, "this build of QMP does not include it");
    if (transport)
        plan->ports = transport->ports->list(&job.settings, &plan->port_count, &plan->why_none);
    for (size_t i = 0; i < plan->port_count && plan->option_count < PORT_OPTIONS_MAX; i++) {
        const struct port_summary *port = &plan->ports[i];

        if (!port->is_eligible)
            continue;
        if (!host_has_kept_port(port->name)) {
            errmsg_set(&plan->why_none,
                       "the program has narrowed its resources to no port that can be used");
            continue;
        }
        plan->options[plan->option_count++] =
            (struct port_option){port->name, port->subnet, (uint8_t)i};
        own.has_ports = true;
        own.ordinals |= i < 64 ? UINT64_C(1) << i : 0;
        if (own.subnet_count < SUBNETS_MAX && !has_subnet(&own, port->subnet))
            own.subnets[own.subnet_count++] = port->subnet;
    }
    return own;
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

bool ports_plan(const struct transport *transport, const struct gpu_driver *gpus,
                struct port_plan *plan, struct errmsg *err)
{
    *plan = (struct port_plan){0};
    struct common_ports common = list_options(transport, plan);

    if (!boot_reduce(&(struct boot_reduction){&common, sizeof common, intersect}, err))
        return false;
    plan->choice.count = plan->option_count;
    if (plan->option_count < 2)
        return true;
    const struct hw_topo *hw_topo = host_topo(WITH_DEVICES);
    const struct host_ranks *here = host_ranks(err);

    if (!hw_topo || !here)
        return here && errmsg_set(err, "out of memory");
    struct gpu *gpu = gpus ? gpus->current(false, &(struct errmsg){""}) : NULL;

    if (gpu)
        host_choose_gpu(gpu->name);
    plan->choice = choose_ports(hw_topo, &here->local_ranks, plan->options, plan->option_count,
                                job.settings.rails);
    choose_fallback(&plan->choice, plan->options, find_fallback(plan, &common));
    return true;
}
