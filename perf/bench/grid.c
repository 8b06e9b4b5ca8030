#include "grid.h"

#include "library.h"

#define FACE_BYTES_MAX ((size_t)1 << 30)

bool grid_fits(const struct options *options, struct errmsg *err)
{
    double product = 1;

    for (int axis = 0; axis < AXES; axis++)
        product *= (double)options->grid[axis];
    return product == 0 || product == ranks.count ||
           errmsg_set(err, "the four axes of --grid or -qmp-geom have %.0f ranks, and this job %d",
                      product, ranks.count);
}

static int largest_prime_factor(int number)
{
    for (int factor = 2; factor <= number / factor; factor++)
        while (number % factor == 0 && number > factor)
            number /= factor;
    return number;
}

struct grid grid_of(const struct options *options)
{
    struct grid grid;

    for (int axis = 0; axis < AXES; axis++)
        grid.extents[axis] = options->grid[axis] ? (int)options->grid[axis] : 1;
    for (int left = options->grid[0] ? 1 : ranks.count; left > 1;) {
        int factor = largest_prime_factor(left), shortest = AXES - 1;

        for (int axis = AXES - 1; axis >= 0; axis--)
            if (grid.extents[axis] < grid.extents[shortest])
                shortest = axis;
        grid.extents[shortest] *= factor;
        left /= factor;
    }
    return grid;
}

static int stride_of(const struct grid *grid, int axis)
{
    int stride = 1;

    while (axis--)
        stride *= grid->extents[axis];
    return stride;
}

int grid_coordinate(const struct grid *grid, int rank, int axis)
{
    return rank / stride_of(grid, axis) % grid->extents[axis];
}

int grid_neighbour(const struct grid *grid, int rank, int axis, int direction)
{
    int extent = grid->extents[axis], here = grid_coordinate(grid, rank, axis);

    return rank + ((here + direction + extent) % extent - here) * stride_of(grid, axis);
}

size_t grid_faces(const struct grid *grid, struct grid_face faces[FACES_MAX])
{
    size_t count = 0;

    for (int axis = 0; axis < AXES; axis++)
        for (int way = -1; way <= 1 && (grid->extents[axis] > 1 || ranks.count == 1); way += 2)
            faces[count++] =
                (struct grid_face){axis, way, grid_neighbour(grid, ranks.own, axis, -way),
                                   grid_neighbour(grid, ranks.own, axis, way)};
    return count;
}

bool face_fits(size_t bytes, struct errmsg *err)
{
    return bytes <= FACE_BYTES_MAX ||
           errmsg_set(err, "a face of %zu bytes is more than the limit of 1 GiB", bytes);
}
