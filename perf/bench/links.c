/*
 * A link belongs to the rank from which it leads forward. Links run in rounds in which no rank has
 * two. One that seems slow runs again, among fewer others, and is judged by its best attempt.
 */
#include "links.h"

#include "base/clock.h"
#include "buffer.h"
#include "grid.h"
#include "histogram.h"
#include "machine.h"
#include "report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COLOURS = 3, ATTEMPTS = 3, USUAL_TRIPS = 20, TRIPS_MAX = 100000, SHORT_TRIPS_PER_LONG = 10 };
enum { SHORT_BYTES = 8 };
enum { SHORT, LONG, LENGTHS };

enum verdict { OK, UNCOMPARED, SLOW, CORRUPT, VERDICTS };

static const char *const verdict_names[VERDICTS] = {"ok", "uncompared", "slow", "corrupt"};

/* What the rank at each end knows; the times are those of the rank that it belongs to. */
struct finding {
    double microseconds[LENGTHS]; /* of half a round trip */
    bool is_corrupt[2];           /* what has come from ahead, and from behind */
    char transport[8];
};

struct check {
    struct options options;
    struct grid grid;
    size_t bytes, trips;
    struct finding own[AXES];
    struct finding (*all)[AXES];
    struct kind {
        size_t links;
        double typical[LENGTHS];
    } kinds[2]; /* between hosts, and within one */
};

/* On an axis of two ranks, ahead and behind are the same link. */
static bool has_link(const struct check *check, int rank, int axis)
{
    int extent = check->grid.extents[axis];

    return extent > 2 || (extent == 2 && !grid_coordinate(&check->grid, rank, axis));
}

static int colour_of(const struct check *check, int rank, int axis)
{
    int extent = check->grid.extents[axis], place = grid_coordinate(&check->grid, rank, axis);

    return extent % 2 && place == extent - 1 ? 2 : place % 2;
}

static int far_end(const struct check *check, int rank, int axis)
{
    return grid_neighbour(&check->grid, rank, axis, +1);
}

static bool is_within_host(const struct check *check, int rank, int axis)
{
    return strcmp(host_of(rank), host_of(far_end(check, rank, axis))) == 0;
}

static const struct kind *kind_of(const struct check *check, int rank, int axis)
{
    return &check->kinds[is_within_host(check, rank, axis)];
}

static double bandwidth_of(const struct check *check, const double microseconds[LENGTHS])
{
    return (double)check->bytes * 1e6 / microseconds[LONG];
}

static bool breaks_limits(const struct check *check, const double microseconds[LENGTHS])
{
    const struct options *options = &check->options;

    return (options->max_latency > 0 && microseconds[SHORT] > options->max_latency) ||
           bandwidth_of(check, microseconds) < (double)options->min_bandwidth;
}

static bool is_slow(const struct check *check, int rank, int axis)
{
    const double *typical = kind_of(check, rank, axis)->typical;
    const double *own = check->all[rank][axis].microseconds;
    double factor = 1 + (double)check->options.tolerance / 100;

    return own[SHORT] > factor * typical[SHORT] || own[LONG] > factor * typical[LONG] ||
           breaks_limits(check, own);
}

static void run(void *exchange)
{
    library.start(exchange);
    library.wait(exchange);
}

/*
 * Returns the median. The leader sends a pattern and the other answers with its own. Both write
 * theirs before, and check after, an empty round trip that keeps this work out of the time.
 */
static double time_pingpong(const struct check *check, int peer, bool leads, int length,
                            bool *is_corrupt)
{
    size_t trips = check->trips * (length == SHORT ? SHORT_TRIPS_PER_LONG : 1);
    struct buffer out =
        buffer_create(&check->options, length == SHORT ? SHORT_BYTES : check->bytes);
    struct buffer in = buffer_create(&check->options, out.bytes);
    struct buffer nothing = buffer_create(&(struct options){.memory = MEMORY_POOL}, 0);
    void *send = library.declare(&(struct message){&out, peer, 1, true}, 1);
    void *receive = library.declare(&(struct message){&in, peer, 1, false}, 1);
    void *ready = library.declare(&(struct message){&nothing, peer, 0, !leads}, 1);
    double *times = allocate(trips, sizeof *times);

    buffer_clear(&in);
    for (size_t trip = 0; trip < trips; trip++) {
        buffer_write(&out, ranks.own, 0, trip);
        run(ready);
        uint64_t start = clock_now();

        run(leads ? send : receive);
        run(leads ? receive : send);
        times[trip] = (double)(clock_now() - start + 1) / 2 / MICROSECOND;
        *is_corrupt |= buffer_find_mismatch(&in, pattern_of(peer, 0, trip)) != NO_MISMATCH;
    }
    double median = median_of(times, trips);

    free(times);
    library.free(ready);
    library.free(receive);
    library.free(send);
    buffer_destroy(&nothing);
    buffer_destroy(&in);
    buffer_destroy(&out);
    return median;
}

static void run_round(struct check *check, int axis, int colour, bool only_slow)
{
    struct finding *own = &check->own[axis];

    library_barrier();
    for (int side = 0; side < 2; side++) {
        int peer = grid_neighbour(&check->grid, ranks.own, axis, side ? -1 : +1);
        int owner = side ? peer : ranks.own;

        if (!has_link(check, owner, axis) || colour_of(check, owner, axis) != colour ||
            (only_slow && !is_slow(check, owner, axis)))
            continue;
        for (int length = SHORT; length < LENGTHS; length++) {
            double time = time_pingpong(check, peer, !side, length, &own->is_corrupt[side]);

            if (!side)
                own->microseconds[length] = fmin(own->microseconds[length], time);
        }
    }
}

/* The lower median, so that of two links the slow one stands out. */
static void find_typical_time(struct check *check, bool within_host, int length)
{
    struct kind *kind = &check->kinds[within_host];
    double *times = allocate((size_t)ranks.count * AXES, sizeof *times);
    size_t count = 0;

    for (int rank = 0; rank < ranks.count; rank++)
        for (int axis = 0; axis < AXES; axis++)
            if (has_link(check, rank, axis) && is_within_host(check, rank, axis) == within_host)
                times[count++] = check->all[rank][axis].microseconds[length];
    if (count)
        median_of(times, count);
    kind->links = count;
    kind->typical[length] = times[count ? (count - 1) / 2 : 0];
    free(times);
}

static void attempt(struct check *check, bool only_slow)
{
    for (int axis = 0; axis < AXES; axis++)
        for (int colour = 0; colour < COLOURS; colour++)
            run_round(check, axis, colour, only_slow);
    library_allgather(check->all, check->own, sizeof check->own);
    for (int within_host = 0; within_host < 2; within_host++)
        for (int length = SHORT; length < LENGTHS; length++)
            find_typical_time(check, within_host, length);
}

/* Rows outlive the check. */
static const char *lasting_name(const char *transport)
{
    static const char *const names[] = {"shm", "verbs", "ucx", "tcp", "mpi"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(transport, names[i]) == 0)
            return names[i];
    return "unknown";
}

static enum verdict verdict_on(const struct check *check, int rank, int axis)
{
    if (check->all[rank][axis].is_corrupt[0] ||
        check->all[far_end(check, rank, axis)][axis].is_corrupt[1])
        return CORRUPT;
    if (is_slow(check, rank, axis))
        return SLOW;
    bool has_limit = check->options.min_bandwidth || check->options.max_latency > 0;

    return has_limit || kind_of(check, rank, axis)->links > 1 ? OK : UNCOMPARED;
}

static struct row blank_row(const struct options *options, size_t bytes)
{
    struct buffer sample = buffer_create(options, bytes);
    struct row row = row_of("links", &sample, ranks.own);

    buffer_destroy(&sample);
    return row;
}

static void report_links(const struct check *check, struct row row, size_t counts[VERDICTS])
{
    row.iterations = check->trips;
    for (row.from = 0; row.from < ranks.count; row.from++)
        for (int axis = 0; axis < AXES; axis++) {
            const struct finding *finding = &check->all[row.from][axis];

            if (!has_link(check, row.from, axis))
                continue;
            enum verdict verdict = verdict_on(check, row.from, axis);

            row.to = far_end(check, row.from, axis);
            row.transport = lasting_name(finding->transport);
            row.verdict = verdict_names[verdict];
            row.figures[T_MEDIAN] = finding->microseconds[SHORT];
            row.figures[BANDWIDTH] = bandwidth_of(check, finding->microseconds);
            report_row(&row);
            counts[verdict]++;
        }
}

static void report_bad_links(const struct check *check)
{
    for (int rank = 0; rank < ranks.count; rank++)
        for (int axis = 0; axis < AXES; axis++) {
            int far = far_end(check, rank, axis);

            if (has_link(check, rank, axis) && verdict_on(check, rank, axis) >= SLOW)
                report_note("%s: the link between rank %d on %s and rank %d on %s",
                            verdict_names[verdict_on(check, rank, axis)], rank, host_of(rank), far,
                            host_of(far));
        }
}

bool check_links(const struct options *options, size_t bytes)
{
    struct row row = blank_row(options, bytes);
    struct check check = {*options, grid_of(options), row.bytes, USUAL_TRIPS};
    size_t counts[VERDICTS] = {0};

    check.options.verifies = true;
    if (options->iterations != OPTION_UNSET)
        check.trips = min_size((size_t)options->iterations, TRIPS_MAX);
    check.all = allocate((size_t)ranks.count, sizeof *check.all);
    for (int axis = 0; axis < AXES; axis++) {
        struct finding *own = &check.own[axis];

        own->microseconds[SHORT] = own->microseconds[LONG] = INFINITY;
        snprintf(own->transport, sizeof own->transport, "%s",
                 library_transport(far_end(&check, ranks.own, axis)));
    }
    for (int i = 0; i < ATTEMPTS; i++)
        attempt(&check, i > 0);
    report_links(&check, row, counts);
    size_t named = counts[SLOW] + counts[CORRUPT];

    report_bad_links(&check);
    if (counts[UNCOMPARED])
        report_note("uncompared: no other link is of that kind; give --min-bw or --max-lat");
    report_note("slow or corrupt links: %zu of %zu", named,
                named + counts[OK] + counts[UNCOMPARED]);
    free(check.all);
    return !named;
}
