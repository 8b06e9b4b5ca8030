#include "operator.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A way is an axis and a direction. */
static int direction_of(int way)
{
    return way % 2 ? -1 : +1;
}

static void *checked(void *memory)
{
    if (!memory) {
        QMP_abort_string(EXIT_FAILURE, "qmp-cg: out of memory; try a smaller lattice");
        abort();
    }
    return memory;
}

/* A point on the unit circle that depends on nothing but the two numbers. */
static double complex random_phase(size_t global_index, int kind)
{
    uint64_t bits = (global_index * (AXES + 1) + (size_t)kind + 1) * UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
    double angle = (double)(bits >> 11) * 0x1p-53 * 2 * acos(-1);

    /* Links stay near 1, as they do in a simulation, or the problem would be too easy. */
    return cexp(I * (kind < AXES ? (angle - acos(-1)) / 4 : angle));
}

static size_t stride_of(const int extents[AXES], int axis)
{
    size_t stride = 1;

    while (axis--)
        stride *= (size_t)extents[axis];
    return stride;
}

static int coordinate_of(const struct block *block, size_t site, int axis)
{
    return (int)(site / stride_of(block->extents, axis) % (size_t)block->extents[axis]);
}

/* Of the site that lies `steps` along an axis from this one. */
static size_t global_index(const struct block *block, size_t site, int along, int steps)
{
    size_t index = 0;

    for (int axis = AXES - 1; axis >= 0; axis--) {
        int length = block->lattice[axis];
        int place = block->origin[axis] + coordinate_of(block, site, axis);

        index = index * (size_t)length +
                (size_t)((place + (axis == along ? steps : 0) + length) % length);
    }
    return index;
}

size_t block_global_index(const struct block *block, size_t site)
{
    return global_index(block, site, 0, 0);
}

static bool is_divided(const struct block *block, int axis)
{
    return block->extents[axis] < block->lattice[axis];
}

static size_t neighbour_of(const struct block *block, size_t site, int way)
{
    int axis = way / 2, extent = block->extents[axis], place = coordinate_of(block, site, axis);
    int next = place + direction_of(way);
    size_t stride = stride_of(block->extents, axis), slab = stride * (size_t)extent;

    if ((next < 0 || next == extent) && is_divided(block, axis))
        return block->ghosts[way] + site / slab * stride + site % stride;
    return site - (size_t)place * stride + (size_t)((next + extent) % extent) * stride;
}

static void connect_sites(struct block *block)
{
    size_t boundary = block->sites;

    for (size_t site = 0; site < block->sites; site++) {
        bool needs_ghost = false;

        for (int way = 0; way < WAYS; way++) {
            double complex link =
                random_phase(global_index(block, site, way / 2, -(way % 2)), way / 2);

            block->links[site][way] = way % 2 ? conj(link) : link;
            block->neighbours[site][way] = neighbour_of(block, site, way);
            needs_ghost |= block->neighbours[site][way] >= block->sites;
        }
        block->order[needs_ghost ? --boundary : block->interior++] = site;
    }
}

struct block block_create(const int lattice[AXES], double mass, bool alone)
{
    struct block block = {.mass = mass};

    for (int axis = 0; axis < AXES; axis++) {
        block.lattice[axis] = lattice[axis];
        block.extents[axis] = lattice[axis] / (alone ? 1 : QMP_get_logical_dimensions()[axis]);
        block.origin[axis] = alone ? 0 : block.extents[axis] * QMP_get_logical_coordinates()[axis];
    }
    block.sites_with_ghosts = block.sites = stride_of(block.extents, AXES);
    for (int way = 0; way < WAYS; way++) {
        block.ghosts[way] = block.sites_with_ghosts;
        if (is_divided(&block, way / 2))
            block.sites_with_ghosts += block.sites / (size_t)block.extents[way / 2];
    }
    block.neighbours = checked(calloc(block.sites, sizeof *block.neighbours));
    block.links = checked(calloc(block.sites, sizeof *block.links));
    block.order = checked(calloc(block.sites, sizeof *block.order));
    connect_sites(&block);
    return block;
}

void block_destroy(const struct block *block)
{
    free(block->neighbours);
    free(block->links);
    free(block->order);
}

struct field field_create(const struct block *block, bool has_halo)
{
    size_t bytes = (has_halo ? block->sites_with_ghosts : block->sites) * sizeof(double complex);
    struct field field = {.memory = checked(QMP_allocate_memory(bytes))};
    QMP_msghandle_t parts[2 * WAYS];
    int count = 0;

    field.values = memset(QMP_get_memory_pointer(field.memory), 0, bytes);
    /* A face is sent from where it lies, and arrives contiguously behind the sites. */
    for (int way = 0; has_halo && way < WAYS; way++) {
        int axis = way / 2, direction = direction_of(way);
        size_t run = stride_of(block->extents, axis), slab = stride_of(block->extents, axis + 1);
        size_t runs = block->sites / slab;

        if (!is_divided(block, axis))
            continue;
        QMP_msgmem_t ghost = field.messages[count] = checked(QMP_declare_msgmem(
            field.values + block->ghosts[way], runs * run * sizeof *field.values));
        parts[count++] = checked(QMP_declare_receive_relative(ghost, axis, direction, 0));
        QMP_msgmem_t face = field.messages[count] = checked(QMP_declare_strided_msgmem(
            field.values + (direction > 0 ? 0 : slab - run), run * sizeof *field.values, (int)runs,
            (ptrdiff_t)(slab * sizeof *field.values)));
        parts[count++] = checked(QMP_declare_send_relative(face, axis, -direction, 0));
    }
    if (count)
        field.halo = checked(QMP_declare_multiple(parts, count));
    return field;
}

void field_destroy(const struct field *field)
{
    if (field->halo)
        QMP_free_msghandle(field->halo);
    for (int i = 0; i < 2 * WAYS && field->messages[i]; i++)
        QMP_free_msgmem(field->messages[i]);
    QMP_free_memory(field->memory);
}

void fill_source(const struct block *block, const struct field *source)
{
    for (size_t site = 0; site < block->sites; site++)
        source->values[site] = random_phase(block_global_index(block, site), AXES);
}

static void apply_at(const struct block *block, double complex *out, const double complex *in,
                     size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        size_t site = block->order[i];
        double complex sum = ((double)WAYS + block->mass * block->mass) * in[site];

        for (int way = 0; way < WAYS; way++)
            sum -= block->links[site][way] * in[block->neighbours[site][way]];
        out[site] = sum;
    }
}

void apply_operator(const struct block *block, const struct field *out, const struct field *in)
{
    if (in->halo)
        QMP_start(in->halo);
    apply_at(block, out->values, in->values, 0, block->interior);
    if (in->halo)
        QMP_wait(in->halo);
    apply_at(block, out->values, in->values, block->interior, block->sites);
}
