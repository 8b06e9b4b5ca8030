#include "client_flags.h"

#include <qmp_ext.h>

enum { SPACE_TIME = 4 };

static bool has_even_local_extents(const struct proposal *proposal)
{
    for (int axis = 0; axis < proposal->axes; axis++)
        if (proposal->lattice[axis] / proposal->extents[axis] % 2)
            return false;
    return true;
}

/* Halving every extent shrinks all surfaces alike, so the best grid of the half is the best even
 * one. */
struct proposal propose_for_clients(const struct proposal *best)
{
    struct proposal even = *best;
    int half[GRID_AXES_MAX];
    int64_t sites_left_over = 1; /* of the half, modulo the ranks */

    if (has_even_local_extents(best))
        return even;
    for (int axis = 0; axis < best->axes; axis++) {
        if (best->lattice[axis] % 2)
            return (struct proposal){0};
        half[axis] = best->lattice[axis] / 2;
        sites_left_over = sites_left_over * half[axis] % job.size;
    }
    if (sites_left_over || QMP_comm_propose_topology(QMP_comm_get_allocated(), half, even.axes,
                                                     even.extents, even.order) != QMP_SUCCESS)
        return (struct proposal){0};
    return even;
}

static void append(struct errmsg *flags, const char *flag, const int numbers[], int count)
{
    errmsg_append(flags, "%s%s", flags->text[0] ? " " : "", flag);
    for (int i = 0; i < count; i++)
        errmsg_append(flags, " %d", numbers[i]);
}

/* -qmp-logic-map reaches every client that calls QMP_declare_logical_topology. */
static void grid_and_map(const char *flag, const struct proposal *proposal, struct errmsg *flags)
{
    flags->text[0] = '\0';
    append(flags, flag, proposal->extents, proposal->axes);
    append(flags, "-qmp-logic-map", proposal->order, proposal->axes);
}

static bool is_space_time(const struct proposal *proposal, struct errmsg *reason)
{
    return proposal->axes == SPACE_TIME || errmsg_set(reason, "it needs four axes");
}

void flags_for_qmp(const struct proposal *proposal, struct errmsg *flags)
{
    grid_and_map("-qmp-geom", proposal, flags);
}

/* It never looks at the allocated grid. It can be built for any number of axes. */
static bool for_qdpxx(const struct proposal *proposal, struct errmsg *flags)
{
    grid_and_map("-geom", proposal, flags);
    return true;
}

/* That Dslash numbers its buffers as if every axis after the first split one were split too. */
static const char *caveat_for_chroma(const struct proposal *proposal)
{
    int runs = 0;

    for (int axis = 0; axis < proposal->axes; axis++)
        runs += proposal->extents[axis] > 1 && (axis == 0 || proposal->extents[axis - 1] == 1);
    return runs > 1 ? "Chroma's C++ Dslash crashes on this grid, over any QMP: split adjacent axes"
                    : NULL;
}

static bool for_milc(const struct proposal *proposal, struct errmsg *flags)
{
    flags_for_qmp(proposal, flags);
    return is_space_time(proposal, flags);
}

/* An axis that is not split changes no rank's number, wherever it is in the order. */
static bool split_axes_run(const struct proposal *proposal, bool upwards)
{
    for (int i = 0, last = -1; i < proposal->axes; i++) {
        int axis = proposal->order[i];

        if (proposal->extents[axis] == 1)
            continue;
        if (last >= 0 && (axis > last) != upwards)
            return false;
        last = axis;
    }
    return true;
}

/* Its tests take the local lattice, and declare a map of their own, of which they have two. */
static bool for_quda(const struct proposal *proposal, struct errmsg *flags)
{
    bool is_x_fastest = split_axes_run(proposal, true);
    int local[SPACE_TIME];

    if (!is_space_time(proposal, flags))
        return false;
    if (!is_x_fastest && !split_axes_run(proposal, false))
        return errmsg_set(flags, "--rank-order cannot give this order of the axes");
    for (int axis = 0; axis < SPACE_TIME; axis++)
        local[axis] = proposal->lattice[axis] / proposal->extents[axis];
    flags->text[0] = '\0';
    append(flags, "--dim", local, SPACE_TIME);
    append(flags, "--gridsize", proposal->extents, SPACE_TIME);
    errmsg_append(flags, " --rank-order %s", is_x_fastest ? "row" : "col");
    return true;
}

const struct client_flags client_flags[] = {
    {"qdpxx", "QDP++, Chroma", for_qdpxx, caveat_for_chroma},
    {"milc", "MILC", for_milc},
    {"quda", "QUDA's tests", for_quda},
    {NULL},
};

bool flags_for_client(const struct client_flags *client, const struct proposal *proposal,
                      struct errmsg *flags)
{
    return proposal->axes ? client->write(proposal, flags)
                          : errmsg_set(flags, "no grid of these ranks has even local extents");
}
