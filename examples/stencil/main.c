/* qmp-gpu-stencil: the example and benchmark of halo exchange in device memory. */
#include "stencil.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_STEPS = 4, EXIT_USAGE = 2, EXTENT_MAX = 1024 };

static const char usage[] =
    "usage: qmp-gpu-stencil [-l X,Y,Z,T] [-c WORDS] [-s BYTES] [-n STEPS] [-qmp-geom ...]\n"
    "  -l   each node's lattice (16,16,16,16)\n"
    "  -c   8-byte words at each site (12)\n"
    "  -s   bytes of the single face that two nodes also exchange, such as 64k (4m)\n"
    "  -n   steps that are timed (100)\n"
    "--help prints this text, and --version the release and the level of the QMP API.\n";

struct options {
    struct shape shape;
    size_t bytes;
    int steps;
};

void check_cuda(CUresult result, const char *call)
{
    const char *words = "an unknown error";

    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorString(result, &words);
    QMP_error_exit("%s: %s", call, words);
}

void check_qmp(QMP_status_t status, const char *call)
{
    if (status != QMP_SUCCESS)
        QMP_error_exit("%s: %s", call, QMP_error_string(status));
}

void *checked(void *pointer)
{
    if (!pointer)
        QMP_error_exit("out of memory");
    return pointer;
}

static double mappings_so_far(void)
{
    uint64_t count;

    QMP(QMP_get_counter("gpu_mappings", &count));
    return (double)count;
}

double time_steps(void (*step)(void *), void *subject, int steps, CUstream stream)
{
    /* The library maps a neighbour's memory only while no stream waits, so each of these ends. */
    for (int i = 0; i < WARM_UP_STEPS; i++) {
        step(subject);
        CUDA(cuStreamSynchronize(stream));
        QMP_barrier();
    }
    double mappings = mappings_so_far(), start = QMP_time();

    for (int i = 0; i < steps; i++)
        step(subject);
    CUDA(cuStreamSynchronize(stream));
    double microseconds = (QMP_time() - start) * 1e6 / steps;

    QMP_max_double(&microseconds);
    mappings = mappings_so_far() - mappings;
    QMP_sum_double(&mappings);
    if (mappings > 0)
        print_row("late mappings", mappings, "which the next times include");
    return microseconds;
}

void print_row(const char *name, double value, const char *rest)
{
    if (!QMP_is_primary_node())
        return;
    printf("%-38s %10.2f%s%s\n", name, value, *rest ? " " : "", rest);
    fflush(stdout);
}

static _Noreturn void refuse(void)
{
    if (QMP_is_primary_node())
        fputs(usage, stderr);
    QMP_finalize_msg_passing();
    exit(EXIT_USAGE);
}

/* Moves `*text` past it. */
static long read_number(char **text, long most)
{
    long number = strtol(*text, text, 10);

    if (number < 1 || number > most)
        refuse();
    return number;
}

static size_t read_bytes(char **text)
{
    size_t bytes = (size_t)read_number(text, 1L << 30);

    if (**text && strchr("kKmM", **text)) {
        bytes <<= strchr("kK", **text) ? 10 : 20;
        *text += 1 + strspn(*text + 1, "iBb");
    }
    return bytes;
}

static _Noreturn void answer(bool with_version)
{
    if (QMP_is_primary_node() && with_version)
        printf("qmp-gpu-stencil %s (QMP API %s)\n", QMP_release_str(), QMP_version_str());
    else if (QMP_is_primary_node())
        fputs(usage, stdout);
    QMP_finalize_msg_passing();
    exit(EXIT_SUCCESS);
}

static struct options read_options(int argc, char **argv)
{
    static const struct option names[] = {
        {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};
    struct options options = {{{16, 16, 16, 16}, 12}, 4 << 20, 100};

    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "l:c:s:n:h", names, NULL)) != -1;) {
        char *text = optarg;

        if (option == 'h' || option == 'V')
            answer(option == 'V');
        for (int axis = 0; option == 'l' && axis < AXES; axis++) {
            text += axis && (*text == ',' || *text == 'x');
            options.shape.extents[axis] = (int)read_number(&text, EXTENT_MAX);
        }
        if (option == 'c')
            options.shape.words = (int)read_number(&text, EXTENT_MAX);
        else if (option == 's')
            options.bytes = read_bytes(&text);
        else if (option == 'n')
            options.steps = (int)read_number(&text, 1L << 30);
        if (option == '?' || *text)
            refuse();
    }
    if (optind < argc || stride_of(&options.shape, AXES) >> 31 || options.bytes >> 31)
        refuse();
    return options;
}

static CUstream take_gpu(void)
{
    CUcontext context;
    CUdevice device;
    CUstream stream;
    int count;

    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    CUDA(cuDeviceGet(&device, QMP_get_local_rank() % count));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static void declare_grid(void)
{
    int nodes = QMP_get_number_of_nodes();

    if (QMP_get_allocated_number_of_dimensions() == AXES)
        QMP_declare_logical_topology(QMP_get_allocated_dimensions(), AXES);
    else if (QMP_layout_grid((int[]){nodes, nodes, nodes, nodes}, AXES) != QMP_SUCCESS)
        QMP_error_exit("give the grid of so many nodes with -qmp-geom");
}

int main(int argc, char **argv)
{
    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, NULL);
    struct options options = read_options(argc, argv);
    CUstream stream = take_gpu();

    declare_grid();
    if (QMP_get_number_of_nodes() == 2)
        compare_exchanges(options.bytes, options.steps, stream);
    bool is_right = QMP_get_number_of_nodes() > 2 || compare_small_halos(options.steps, stream);

    is_right &= compare_stencils(&options.shape, options.steps, stream);
    QMP_finalize_msg_passing();
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
