/*
 * qmp-halo: a 4-D halo exchange that checks every byte, and prints its latency and bandwidth.
 * It is also the example of how a lattice code uses QMP.
 */
#include <qmp.h>
#include <qmp_ext.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { AXES = 4, FACES = 2 * AXES, ROUNDS_MAX = 20000 };

static const double seconds_per_size = 0.25;

/* The last three are the faces of 4^4, 8^4 and 16^4 sites, at 96, 96 and 192 bytes a site. */
static const size_t face_sizes[] = {8, 256, 6144, 49152, 786432};

struct halo {
    size_t words; /* per face */
    QMP_mem_t *memory[FACES];
    uint64_t *out[FACES], *in[FACES];
    int source[FACES];
    QMP_msghandle_t exchange;
};

/* Spreads the ranks over the axes as evenly as their prime factors allow. */
static void declare_grid(void)
{
    int extents[AXES] = {1, 1, 1, 1};

    for (int left = QMP_get_number_of_nodes(), factor = 2; left > 1;) {
        int shortest = AXES - 1;

        for (; left % factor; factor++)
            ;
        for (int axis = AXES - 1; axis >= 0; axis--)
            if (extents[axis] < extents[shortest])
                shortest = axis;
        extents[shortest] *= factor;
        left /= factor;
    }
    if (QMP_declare_logical_topology(extents, AXES) != QMP_SUCCESS)
        QMP_abort(EXIT_FAILURE);
}

static int direction_of(int face)
{
    return face % 2 ? -1 : +1;
}

/* The node whose face of this number comes to us. */
static int source_of(int face)
{
    int coordinates[AXES];

    memcpy(coordinates, QMP_get_logical_coordinates(), sizeof coordinates);
    coordinates[face / 2] -= direction_of(face);
    return QMP_get_node_number_from(coordinates);
}

static void halo_declare(struct halo *halo, size_t bytes)
{
    QMP_msghandle_t parts[2 * FACES];

    halo->words = bytes / sizeof(uint64_t);
    for (int face = 0; face < FACES; face++) {
        /* Blocks of a face's size are shared with the neighbours; a field's are not. */
        if (!(halo->memory[face] = QMP_allocate_memory(2 * bytes)))
            QMP_abort(EXIT_FAILURE);
        halo->in[face] = QMP_get_memory_pointer(halo->memory[face]);
        halo->out[face] = halo->in[face] + halo->words;
        halo->source[face] = source_of(face);
        QMP_msgmem_t in = QMP_declare_msgmem(halo->in[face], bytes);
        QMP_msgmem_t out = QMP_declare_msgmem(halo->out[face], bytes);

        parts[face] = QMP_declare_receive_relative(in, face / 2, -direction_of(face), 0);
        parts[FACES + face] = QMP_declare_send_relative(out, face / 2, direction_of(face), 0);
        QMP_free_msgmem(in);
        QMP_free_msgmem(out);
    }
    halo->exchange = QMP_declare_multiple(parts, 2 * FACES);
}

static uint64_t word_for(int node, int face, int round, size_t index)
{
    return (((uint64_t)round * FACES + (uint64_t)face) << 44 | (uint64_t)node << 20 | index) *
           UINT64_C(0x9e3779b97f4a7c15);
}

/* Returns the seconds in start and wait. The faces are written before and checked after. */
static double halo_round(const struct halo *halo, int round)
{
    int node = QMP_get_node_number();

    for (int face = 0; face < FACES; face++)
        for (size_t i = 0; i < halo->words; i++)
            halo->out[face][i] = word_for(node, face, round, i);
    QMP_barrier();
    double start = QMP_time();

    QMP_start(halo->exchange);
    QMP_wait(halo->exchange);
    double seconds = QMP_time() - start;

    for (int face = 0; face < FACES; face++)
        for (size_t i = 0; i < halo->words; i++)
            if (halo->in[face][i] != word_for(halo->source[face], face, round, i))
                QMP_error_exit("word %zu of face %d, from node %d, is wrong in round %d", i, face,
                               halo->source[face], round);
    return seconds;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median over the rounds of the mean over the nodes. */
static double measure(const struct halo *halo)
{
    static double seconds[ROUNDS_MAX];

    halo_round(halo, 0);
    double start = QMP_time();

    halo_round(halo, 1);
    double affordable = seconds_per_size / (QMP_time() - start);

    QMP_broadcast(&affordable, sizeof affordable);
    int rounds = affordable < 3                    ? 3
                 : affordable > (double)ROUNDS_MAX ? ROUNDS_MAX
                                                   : (int)affordable;

    for (int round = 0; round < rounds; round++)
        seconds[round] = halo_round(halo, 2 + round);
    QMP_sum_double_array(seconds, rounds);
    qsort(seconds, (size_t)rounds, sizeof *seconds, ascending);
    return seconds[rounds / 2] / QMP_get_number_of_nodes();
}

static void print_heading(void)
{
    const int *extents = QMP_get_logical_dimensions();

    printf("4-D halo exchange on a %dx%dx%dx%d grid of ranks\n", extents[0], extents[1], extents[2],
           extents[3]);
    printf("transport along each axis:");
    for (int axis = 0; axis < AXES; axis++)
        printf(" %s", QMP_get_transport(source_of(2 * axis)));
    printf("\n\n%12s %14s %18s\n", "face (bytes)", "latency (us)", "bandwidth (MB/s)");
}

int main(int argc, char **argv)
{
    QMP_thread_level_t provided;

    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, &provided);
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        if (QMP_is_primary_node())
            printf("qmp-halo %s (QMP API %s)\n", QMP_release_str(), QMP_version_str());
        QMP_finalize_msg_passing();
        return 0;
    }
    if (argc > 1)
        QMP_error_exit("qmp-halo takes no arguments; start it as: qmp-run -n 2 qmp-halo");
    bool prints = QMP_is_primary_node();

    declare_grid();
    if (prints)
        print_heading();
    for (size_t i = 0; i < sizeof face_sizes / sizeof *face_sizes; i++) {
        struct halo halo;

        halo_declare(&halo, face_sizes[i]);
        double seconds = measure(&halo);

        if (prints)
            printf("%12zu %14.2f %18.1f\n", face_sizes[i], seconds * 1e6,
                   (double)(FACES * face_sizes[i]) / seconds / 1e6);
        fflush(stdout);
        QMP_free_msghandle(halo.exchange);
        for (int face = 0; face < FACES; face++)
            QMP_free_memory(halo.memory[face]);
    }
    QMP_barrier();
    if (prints)
        printf(
            "\nLatency is one exchange of all 8 faces, and bandwidth what one rank sends in it.\n"
            "Every byte was verified.\n");
    QMP_finalize_msg_passing();
    return EXIT_SUCCESS;
}
