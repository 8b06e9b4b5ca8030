/*
 * qmp-cg: a lattice solver, and the example of a whole application. It needs only standard QMP:
 *
 *     cc -O2 main.c operator.c solver.c $(qmp-config --cflags --ldflags --libs) -lm
 */
#include "solver.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef QMP_RELEASE
#include <qmp_ext.h>
#endif

enum { EXIT_USAGE = 2, EXTENT_MAX = 200 };

static const double mass = 0.1, tolerance = 1e-10;

/* The two solutions may differ by the residual times the operator's condition number. */
static const double residual_allowed = 1e-9, deviation_allowed = 1e-7;

static const char usage[] =
    "usage: LAUNCHER qmp-cg [-L X,Y,Z,T] [--no-check] [-qmp-geom X Y Z T]\n"
    "Solves a Klein-Gordon equation by conjugate gradient.\n"
    "  -L X,Y,Z,T   the whole lattice, with extents from 1 to 200 (default: 8,8,8,16)\n"
    "  --no-check   do not solve it again on one rank, and compare\n"
    "  --version    print the release and the level of the QMP API\n";

struct request {
    int lattice[AXES];
    bool checks, wants_help, wants_version;
};

static bool parse_lattice(const char *text, int lattice[AXES])
{
    for (int axis = 0; axis < AXES; axis++) {
        char *end;
        long extent = strtol(text, &end, 10);

        end += strspn(end, " \t\r\n");
        if (extent < 1 || extent > EXTENT_MAX ||
            (axis == AXES - 1 ? *end != '\0' : !*end || !strchr(",xX", *end)))
            return false;
        lattice[axis] = (int)extent;
        text = end + 1;
    }
    return true;
}

/* Returns the argument that is wrong, or NULL. Some QMPs leave their own flags in place. */
static const char *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--no-check") == 0)
            request->checks = false;
        else if (strcmp(argv[i], "-h") == 0 || strcmp(argv[i], "--help") == 0)
            request->wants_help = true;
        else if (strcmp(argv[i], "--version") == 0)
            request->wants_version = true;
        else if (strncmp(argv[i], "-qmp-", 5) == 0)
            while (i + 1 < argc && argv[i + 1][0] != '-')
                i++;
        else if (strcmp(argv[i], "-L") != 0 || i + 1 == argc ||
                 !parse_lattice(argv[++i], request->lattice))
            return argv[i];
    }
    return NULL;
}

/* Gives each prime factor of the job to the longest axis that it divides. */
static bool find_grid(const int lattice[AXES], int grid[AXES])
{
    for (int left = QMP_get_number_of_nodes(), factor = 2; left > 1; left /= factor) {
        int best = -1;

        while (left % factor)
            factor++;
        for (int axis = 0; axis < AXES; axis++)
            if (lattice[axis] / grid[axis] % factor == 0 &&
                (best < 0 || lattice[axis] / grid[axis] >= lattice[best] / grid[best]))
                best = axis;
        if (best < 0)
            return false;
        grid[best] *= factor;
    }
    return true;
}

static bool declare_grid(const int lattice[AXES])
{
    int grid[AXES] = {1, 1, 1, 1};

    if (QMP_get_allocated_number_of_dimensions() == AXES)
        memcpy(grid, QMP_get_allocated_dimensions(), sizeof grid);
    else if (!find_grid(lattice, grid))
        return false;
    for (int axis = 0; axis < AXES; axis++)
        if (lattice[axis] % grid[axis])
            return false;
    return QMP_logical_topology_is_declared() ||
           QMP_declare_logical_topology(grid, AXES) == QMP_SUCCESS;
}

/* The largest difference at any site from the solution that the first rank finds by itself. */
static double deviation_from_one_rank(const struct block *block, const struct field *x)
{
    size_t sites = block->sites * (size_t)QMP_get_number_of_nodes();
    struct block whole = {.sites = sites};
    double largest = 0;

    if (QMP_is_primary_node())
        whole = block_create(block->lattice, mass, true);
    struct field reference = field_create(&whole, QMP_is_primary_node());

    if (QMP_is_primary_node())
        solve(&whole, &reference, tolerance, true);
    QMP_broadcast(reference.values, sites * sizeof *reference.values);
    for (size_t site = 0; site < block->sites; site++) {
        double deviation =
            cabs(x->values[site] - reference.values[block_global_index(block, site)]);

        largest = isnan(deviation) ? INFINITY : fmax(largest, deviation);
    }
    QMP_max_double(&largest);
    field_destroy(&reference);
    block_destroy(&whole);
    return largest;
}

static double norm_of(const struct block *block, const struct field *x)
{
    double square = 0;

    for (size_t site = 0; site < block->sites; site++)
        square += pow(cabs(x->values[site]), 2);
    QMP_sum_double(&square);
    return sqrt(square);
}

static bool run(const struct request *request)
{
    const int *lattice = request->lattice, *grid = QMP_get_logical_dimensions();
    struct block block = block_create(lattice, mass, false);
    struct field x = field_create(&block, true);
    struct outcome outcome = solve(&block, &x, tolerance, false);
    double norm = norm_of(&block, &x);
    double deviation = request->checks ? deviation_from_one_rank(&block, &x) : 0;
    bool is_right = outcome.residual < residual_allowed && deviation < deviation_allowed;

    if (QMP_is_primary_node()) {
        printf("lattice %dx%dx%dx%d on a grid of %dx%dx%dx%d ranks, with %s sums\n", lattice[0],
               lattice[1], lattice[2], lattice[3], grid[0], grid[1], grid[2], grid[3],
               sums_overlap ? "non-blocking" : "blocking");
        printf("%d iterations in %.6f s, %.2f us each\n", outcome.iterations, outcome.seconds,
               1e6 * outcome.seconds / (outcome.iterations + 1));
        printf("norm of the solution %.9g, residual %.1e\n", norm, outcome.residual);
        if (request->checks)
            printf("largest difference from a run on one rank %.1e\n", deviation);
        printf("The result is %s.\n", is_right ? "right" : "WRONG");
    }
    field_destroy(&x);
    block_destroy(&block);
    return is_right;
}

static void print_version(void)
{
#ifdef QMP_RELEASE
    printf("qmp-cg %s (QMP API %s)\n", QMP_release_str(), QMP_version_str());
#else
    printf("qmp-cg (QMP API %s)\n", QMP_version_str());
#endif
}

int main(int argc, char **argv)
{
    struct request request = {{8, 8, 8, 16}, .checks = true};
    QMP_thread_level_t provided;
    int status = EXIT_USAGE;

    if (QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, &provided) != QMP_SUCCESS)
        return EXIT_FAILURE;
    const char *wrong = parse_arguments(argc, argv, &request);
    bool speaks = QMP_is_primary_node();

    if (wrong || request.wants_help) {
        if (speaks && wrong)
            fprintf(stderr, "qmp-cg: cannot use \"%.80s\"\n", wrong);
        if (speaks)
            fputs(usage, wrong ? stderr : stdout);
        status = wrong ? EXIT_USAGE : EXIT_SUCCESS;
    } else if (request.wants_version) {
        if (speaks)
            print_version();
        status = EXIT_SUCCESS;
    } else if (declare_grid(request.lattice)) {
        status = run(&request) ? EXIT_SUCCESS : EXIT_FAILURE;
    } else if (speaks) {
        fprintf(stderr, "qmp-cg: the lattice does not divide evenly over these %d ranks; see -L\n",
                QMP_get_number_of_nodes());
    }
    QMP_finalize_msg_passing();
    return speaks ? status : EXIT_SUCCESS;
}
