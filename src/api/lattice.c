/* QMP_layout_grid: how a lattice is divided among the nodes. */
#include "api/api.h"

#include <limits.h>

static int subgrid[AXES_MAX];
static int subgrid_sites; /* 0 until a lattice has been laid out */

static int largest_prime_factor(int number)
{
    for (int factor = 2; factor <= number / factor; factor++)
        while (number % factor == 0 && number > factor)
            number /= factor;
    return number;
}

/* Files depend on the result, so this rule is fixed: see QMP_layout_grid in qmp.h. */
static bool choose_grid(const int lattice[], int axes, int nodes, int grid[])
{
    while (nodes > 1) {
        int factor = largest_prime_factor(nodes), chosen = -1, longest = 0;

        for (int axis = 0; axis < axes; axis++) {
            int left = lattice[axis] / grid[axis];

            if (left % factor == 0 && (left > longest || (left == longest && grid[chosen] == 1))) {
                chosen = axis;
                longest = left;
            }
        }
        if (chosen < 0)
            return false;
        grid[chosen] *= factor;
        nodes /= factor;
    }
    return true;
}

static int padded_extent(const struct topology *topology, int axis)
{
    return axis < topology->axes ? topology->extents[axis] : 1;
}

static bool is_same_grid(const struct topology *a, const struct topology *b)
{
    for (int axis = 0; axis < a->axes || axis < b->axes; axis++)
        if (padded_extent(a, axis) != padded_extent(b, axis))
            return false;
    return true;
}

/* `*axes_to_declare` is 0 if the grid is the topology that exists. */
static QMP_status_t find_grid(const char *call, const int lattice[], int axes, int grid[],
                              int *axes_to_declare)
{
    const struct topology *declared = &api.default_comm->topology;
    const struct topology *of_job = &api.job_comm->topology;
    const struct topology *given = of_job->axes ? of_job : declared;

    if (declared->axes && !is_same_grid(declared, given))
        return soft_error(call, QMP_ERROR, "the declared topology differs from the job's geometry");
    if (given->axes > axes)
        return soft_error(call, QMP_ERROR,
                          "the lattice has %d dimensions, but the nodes' grid has %d", axes,
                          given->axes);
    for (int axis = 0; axis < axes; axis++)
        grid[axis] = padded_extent(given, axis);
    *axes_to_declare = declared->axes ? 0 : given->axes ? given->axes : axes;
    if (given->axes || choose_grid(lattice, axes, api.default_comm->size, grid))
        return QMP_SUCCESS;
    return soft_error(call, QMP_ERROR, "the lattice cannot be divided evenly among %d nodes",
                      api.default_comm->size);
}

static QMP_status_t check_lattice(const char *call, const int lattice[], int axes)
{
    QMP_status_t status = check_running(call);

    if (status || (status = check_axes(call, lattice, "the lattice", axes)))
        return status;
    for (int axis = 0; axis < axes; axis++)
        if (lattice[axis] < 1)
            return soft_error(call, QMP_ERROR, "axis %d has the extent %d", axis, lattice[axis]);
    return QMP_SUCCESS;
}

QMP_status_t PQMP_layout_grid(const int lattice[], int ndim)
{
    int grid[AXES_MAX] = {0}, axes_to_declare = 0, sites = 1;
    QMP_status_t status = check_lattice(CALL, lattice, ndim);

    if (status || (status = find_grid(CALL, lattice, ndim, grid, &axes_to_declare)))
        return status;
    for (int axis = 0; axis < ndim; axis++) {
        if (grid[axis] < 1 || lattice[axis] % grid[axis])
            return soft_error(CALL, QMP_ERROR,
                              "the extent %d of axis %d does not divide among %d nodes",
                              lattice[axis], axis, grid[axis]);
        if (__builtin_mul_overflow(sites, lattice[axis] / grid[axis], &sites))
            return soft_error(CALL, QMP_ERROR, "a node would have more than %d sites", INT_MAX);
    }
    status = declare_default_topology(CALL, grid, axes_to_declare);
    if (status)
        return status;
    for (int axis = 0; axis < ndim; axis++)
        subgrid[axis] = lattice[axis] / grid[axis];
    subgrid_sites = sites;
    return QMP_SUCCESS;
}
EXPORT(layout_grid);

ENTRY_POINT(const int *, get_subgrid_dimensions, (void),
            !check_running(CALL) && subgrid_sites ? subgrid : NULL);
ENTRY_POINT(int, get_number_of_subgrid_sites, (void), check_running(CALL) ? -1 : subgrid_sites);
