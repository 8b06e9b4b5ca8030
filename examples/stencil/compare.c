/* Times and verifies each form: in a 4-D stencil, and as the exchange of a small halo alone. */
#include "lattice.h"

enum { SMALL_FACE_BYTES = 48 << 10 };

/* The first is the measure of the others. */
static const struct form *const forms[] = {&from_host, &on_stream, &as_graph, &in_kernels,
                                           &by_hand};

enum { FORMS = sizeof forms / sizeof(struct form *) };

static void print_titled(const char *title, const char *name, double value, const char *rest)
{
    char both[64];

    snprintf(both, sizeof both, "%s, %s", title, name);
    print_row(both, value, rest);
}

/*
 * Only one form is open at a time, since the library treats all handles differently while a graph
 * or a kernel may be waiting. The first exchanges may take another path than the later ones, so it
 * is verified before and after.
 */
static bool compare_forms(const char *title, struct lattice *lattice, int steps)
{
    bool (*verify)(struct lattice *, void (*)(void *), void *) =
        lattice->skips_sweeps ? verify_ghosts : verify_stencil;
    size_t count = lattice->skips_sweeps ? FORMS - 1 : FORMS;
    double microseconds[FORMS];
    bool is_right = true;

    lattice_open(lattice);
    for (size_t i = 0; i < count; i++) {
        void *state = forms[i]->open(lattice);
        bool is_verified = verify(lattice, forms[i]->step, state);

        microseconds[i] = time_steps(forms[i]->step, state, steps, lattice->stream);
        is_verified &= verify(lattice, forms[i]->step, state);
        forms[i]->close(state);
        print_titled(title, forms[i]->name, microseconds[i],
                     is_verified ? "us, verified" : "us, WRONG");
        is_right &= is_verified;
    }
    for (size_t i = 0; i < count; i++)
        if (forms[i]->ratio_name)
            print_titled(title, forms[i]->ratio_name, microseconds[0] / microseconds[i], "");
    lattice_close(lattice);
    return is_right;
}

/* Even faces travel forward. */
static struct box face_box(const struct shape *shape, int face, bool is_ghost)
{
    struct box box = whole_box(shape);
    int axis = face / 2, last = shape->extents[axis] - 1;

    box.low[axis] = face % 2 ? (is_ghost ? last + 1 : 0) : (is_ghost ? -1 : last);
    box.extents[axis] = 1;
    return box;
}

bool compare_stencils(const struct shape *shape, int steps, CUstream stream)
{
    struct lattice lattice = {*shape, .stream = stream};

    for (int face = 0; face < FACES; face++) {
        lattice.faces[face] = face_box(shape, face, false);
        lattice.ghosts[face] = face_box(shape, face, true);
    }
    return compare_forms("stencil", &lattice, steps);
}

/* Each face is one long site, so that it is contiguous and nothing has to be packed. */
bool compare_small_halos(int steps, CUstream stream)
{
    struct lattice lattice = {
        {{FACES, 1, 1, 1}, SMALL_FACE_BYTES / sizeof(uint64_t)}, .skips_sweeps = true, stream};

    for (int face = 0; face < FACES; face++) {
        lattice.faces[face] = (struct box){{face, 0, 0, 0}, {1, 1, 1, 1}};
        lattice.ghosts[face] = (struct box){{face, 1, 0, 0}, {1, 1, 1, 1}};
    }
    return compare_forms("48 KiB faces", &lattice, steps);
}
