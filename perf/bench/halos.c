#include "halos.h"

#include "buffer.h"
#include "compute.h"
#include "grid.h"
#include "pairs.h"
#include "timing.h"

#include <math.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { USUAL_EXTENT = 8, USUAL_SITE_BYTES = 96, CALIBRATION_WORK = 100000 };

struct halo {
    const struct options *options;
    size_t faces;
    struct face {
        size_t bytes;
        int source, target;
        struct buffer in, out;
    } face[FACES_MAX];
    void *exchange;
    uint64_t iteration;
    uint64_t work; /* between start and wait */
};

static size_t lattice_face_bytes(const struct options *options, int across)
{
    size_t bytes = options->site_bytes ? (size_t)options->site_bytes : USUAL_SITE_BYTES;

    for (int axis = 0; axis < AXES; axis++)
        if (axis != across)
            bytes *= options->lattice[axis] ? (size_t)options->lattice[axis] : USUAL_EXTENT;
    return bytes;
}

bool halos_fit(const struct options *options, struct errmsg *err)
{
    for (int axis = 0; axis < AXES; axis++)
        if (!face_fits(lattice_face_bytes(options, axis), err))
            return false;
    return grid_fits(options, err);
}

/* What a rank of a large job exchanges, with the other rank in the place of every neighbour. */
static struct halo halo_plan_for_pair(const struct options *options, size_t face_bytes)
{
    struct halo halo = {options};

    while (halo.faces < COUNT_OF(halo.face))
        halo.face[halo.faces++] = (struct face){face_bytes, pair_partner(), pair_partner()};
    return halo;
}

static struct halo halo_plan(const struct options *options, size_t face_bytes)
{
    if (options->is_reference)
        return halo_plan_for_pair(options, face_bytes);
    struct grid grid = grid_of(options);
    struct grid_face faces[FACES_MAX];
    struct halo halo = {options, grid_faces(&grid, faces)};

    for (size_t i = 0; i < halo.faces; i++)
        halo.face[i] = (struct face){
            face_bytes == LATTICE ? lattice_face_bytes(options, faces[i].axis) : face_bytes,
            faces[i].source, faces[i].target};
    return halo;
}

/*
 * All receive buffers, and then all send buffers. The order matters:
 * where the two kinds alternate, an exchange of 4 KiB faces within a host takes a quarter longer.
 */
static void halo_allocate(struct halo *halo)
{
    for (struct face *face = halo->face; face < halo->face + halo->faces; face++)
        face->in = buffer_create(halo->options, face->bytes);
    for (struct face *face = halo->face; face < halo->face + halo->faces; face++)
        face->out = buffer_create(halo->options, face->bytes);
}

static void halo_release(const struct halo *halo)
{
    for (const struct face *face = halo->face; face < halo->face + halo->faces; face++)
        buffer_destroy(&face->in);
    for (const struct face *face = halo->face; face < halo->face + halo->faces; face++)
        buffer_destroy(&face->out);
}

static void halo_declare(struct halo *halo)
{
    struct message messages[4 * AXES];

    for (size_t i = 0; i < halo->faces; i++) {
        const struct face *face = &halo->face[i];

        messages[i] = (struct message){&face->in, face->source, (int)i, false};
        messages[halo->faces + i] = (struct message){&face->out, face->target, (int)i, true};
    }
    halo->exchange = library.declare(messages, 2 * halo->faces);
}

static void compute_or_sleep(const struct halo *halo)
{
    if (halo->options->sleep_microseconds)
        usleep((useconds_t)halo->options->sleep_microseconds);
    else
        compute(halo->work);
}

static void halo_write(struct halo *halo)
{
    halo->iteration++;
    for (size_t i = 0; i < halo->faces; i++)
        buffer_write(&halo->face[i].out, ranks.own, (int)i, halo->iteration);
}

static void halo_transfer(const struct halo *halo)
{
    library.start(halo->exchange);
    if (halo->work)
        compute_or_sleep(halo);
    library.wait(halo->exchange);
}

static void halo_check(const struct halo *halo)
{
    for (size_t i = 0; i < halo->faces; i++)
        buffer_check(&halo->face[i].in, halo->face[i].source, (int)i, halo->iteration);
}

static void halo_exchange(struct halo *halo)
{
    halo_write(halo);
    halo_transfer(halo);
    halo_check(halo);
}

static void halo_compute(struct halo *halo)
{
    compute_or_sleep(halo);
}

static void halo_declare_and_free(struct halo *halo)
{
    halo_declare(halo);
    library.free(halo->exchange);
}

static void halo_churn(struct halo *halo)
{
    halo_allocate(halo);
    halo_declare(halo);
    halo_exchange(halo);
    library.free(halo->exchange);
    halo_release(halo);
}

struct repetition {
    struct halo *halo;
    void (*step)(struct halo *halo);
};

static void repeat(void *state, uint64_t steps, struct stopwatch *stopwatch)
{
    const struct repetition *repetition = state;

    stopwatch_restart(stopwatch);
    while (steps--) {
        repetition->step(repetition->halo);
        stopwatch_lap(stopwatch);
    }
}

static struct timing time_steps(struct halo *halo, void (*step)(struct halo *halo))
{
    return measure(halo->options, (struct workload){repeat, &(struct repetition){halo, step}, 1});
}

/* No computation can hide writing and checking, here or at a peer, so they are outside the laps. */
static void repeat_transfer(void *state, uint64_t steps, struct stopwatch *stopwatch)
{
    struct halo *halo = state;

    while (steps--) {
        halo_write(halo);
        if (halo->face->out.spacing)
            library_barrier();
        stopwatch_restart(stopwatch);
        halo_transfer(halo);
        stopwatch_lap(stopwatch);
        halo_check(halo);
    }
}

static struct timing time_transfers(struct halo *halo)
{
    return measure(halo->options, (struct workload){repeat_transfer, halo, 1});
}

/* Leaves the halo with its buffers. */
static struct row halo_prepare(struct halo *halo)
{
    const struct face *largest = halo->face;

    halo_allocate(halo);
    for (const struct face *face = halo->face; face < halo->face + halo->faces; face++) {
        buffer_clear(&face->in);
        buffer_clear(&face->out);
        largest = face->bytes > largest->bytes ? face : largest;
    }
    return row_of(NULL, &largest->out, largest->target);
}

struct row measure_halo(const struct options *options, size_t face_bytes)
{
    struct halo halo = halo_plan(options, face_bytes);
    struct row row = halo_prepare(&halo);
    size_t sent = 0;

    halo_declare(&halo);
    row_set_times(&row, time_steps(&halo, halo_exchange), 1);
    for (size_t i = 0; i < halo.faces; i++)
        sent += halo.face[i].out.bytes;
    row.figures[BANDWIDTH] = (double)sent * 1e6 / row.figures[T_MEAN];
    library.free(halo.exchange);
    halo_release(&halo);
    return row;
}

static double median_microseconds(struct timing timing)
{
    return histogram_percentile(timing.laps, 500) / MICROSECOND;
}

static double work_per_microsecond(void)
{
    uint64_t shortest = UINT64_MAX;

    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t start = clock_now();

        compute(CALIBRATION_WORK);
        shortest = min_size(shortest, clock_now() - start + 1);
    }
    return (double)CALIBRATION_WORK * MICROSECOND / (double)shortest;
}

/* The work is fixed, and not the time: a progress thread on the same core overlaps nothing. */
struct row measure_overlap(const struct options *options, size_t face_bytes)
{
    struct halo halo = halo_plan(options, face_bytes);
    struct row row = halo_prepare(&halo);
    double *figures = row.figures;

    halo_declare(&halo);
    figures[T_EXCHANGE] = median_microseconds(time_transfers(&halo));
    halo.work = (uint64_t)ceil(figures[T_EXCHANGE] * library_max(work_per_microsecond()));
    if (options->sleep_microseconds) /* else the kernel adds up to 50 us as it likes */
        prctl(PR_SET_TIMERSLACK, 1);
    figures[T_COMPUTE] = median_microseconds(time_steps(&halo, halo_compute));
    struct timing overall = time_transfers(&halo);

    row.iterations = overall.iterations;
    figures[T_OVERALL] = median_microseconds(overall);
    double hidden = figures[T_EXCHANGE] + figures[T_COMPUTE] - figures[T_OVERALL];

    figures[OVERLAP] = fmin(fmax(100 * hidden / figures[T_EXCHANGE], 0), 100);
    library.free(halo.exchange);
    halo_release(&halo);
    return row;
}

struct row measure_declaring(const struct options *options, size_t face_bytes)
{
    struct halo halo = halo_plan(options, face_bytes);
    struct row row = halo_prepare(&halo);

    row_set_times(&row, time_steps(&halo, halo_declare_and_free), 2 * (double)halo.faces);
    halo_release(&halo);
    return row;
}

struct row measure_churn(const struct options *options, size_t face_bytes)
{
    struct halo halo = halo_plan(options, face_bytes);
    struct row row = halo_prepare(&halo);

    halo_release(&halo);
    row_set_times(&row, time_steps(&halo, halo_churn), 1);
    return row;
}
