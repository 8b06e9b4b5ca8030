#include "clients.h"

#include "base/parse.h"
#include "bench/timing.h"
#include "pattern.h"

const struct client clients[] = {
    {"milc", NULL, "an iteration of MILC's solver, and five times its gathers for one use",
     THREADS_SINGLE, &milc_pattern},
    {"qdpxx", "qdp++", "QDP++'s shift across each face", THREADS_MULTIPLE, &qdpxx_pattern},
    {"chroma", NULL, "an iteration of Chroma's solver", THREADS_MULTIPLE, &chroma_pattern},
    {"quda", NULL, "QUDA's Dslash and a sum", THREADS_FUNNELED, &quda_pattern},
    {"qdpc", "qdp/c", "QDP/C's shift across each face", THREADS_SINGLE, &qdpc_pattern},
    {"qio", NULL, "a row of sites from each rank to the first", THREADS_SINGLE, &qio_pattern},
    {NULL},
};

bool client_is_named(const struct client *client, const char *word)
{
    return parse_is_word(word, client->name) || parse_is_word(word, "clients") ||
           (client->other_name && parse_is_word(word, client->other_name));
}

static struct run run_for(const struct pattern *pattern, const struct options *options, size_t size)
{
    struct run run = {options, .volume = 1, .size = size};

    for (size_t axis = 0; axis < AXES; axis++) {
        run.lattice[axis] =
            options->lattice[axis] ? (size_t)options->lattice[axis] : pattern->lattice[axis];
        run.volume *= run.lattice[axis];
    }
    run.site_bytes = options->site_bytes ? (size_t)options->site_bytes : pattern->site_bytes;
    return run;
}

static size_t face_bytes(const struct run *run, int axis)
{
    return run->size == LATTICE ? run->volume / run->lattice[axis] * run->site_bytes : run->size;
}

bool client_fits(const struct client *client, const struct options *options, struct errmsg *err)
{
    struct run run = run_for(client->pattern, options, LATTICE);

    for (int axis = 0; axis < AXES; axis++)
        if (!face_fits(face_bytes(&run, axis), err))
            return false;
    return grid_fits(options, err);
}

static void plan_shifts(struct run *run, const struct pattern *pattern, const struct grid *grid)
{
    struct grid_face faces[FACES_MAX];

    run->shift_count = grid_faces(grid, faces);
    for (size_t i = 0; i < run->shift_count; i++) {
        const struct grid_face *face = &faces[i];
        int direction = pattern->declares_by_direction ? face->way : 0;
        size_t bytes = face_bytes(run, face->axis);
        struct buffer buffer = {NULL, bytes,           bytes,
                                1,    pattern->memory, buffer_spacing(run->options)};

        run->shifts[i] = (struct shift){
            .in = {buffer, {face->source, face->axis, -direction}, false, (int)i},
            .out = {buffer, {face->target, face->axis, direction}, true, (int)i},
        };
    }
}

static struct row row_for(const struct run *run)
{
    const struct transfer *largest = &run->shifts[0].out;

    for (size_t i = 1; i < run->shift_count; i++)
        if (run->shifts[i].out.buffer.bytes > largest->buffer.bytes)
            largest = &run->shifts[i].out;
    return row_of(NULL, &largest->buffer, largest->peer.rank);
}

struct repetition {
    const struct pattern *pattern;
    struct run *run;
};

static void repeat(void *state, uint64_t steps, struct stopwatch *stopwatch)
{
    const struct repetition *repetition = state;
    struct run *run = repetition->run;

    stopwatch_restart(stopwatch);
    while (steps--) {
        run->step++;
        run->own_time = 0;
        repetition->pattern->step(run);
        stopwatch_split_lap(stopwatch, run->own_time);
    }
}

static struct row measure_pattern(const struct pattern *pattern, const struct options *options,
                                  size_t size)
{
    struct run run = run_for(pattern, options, size);
    struct grid grid = grid_of(options);

    calls.declare_topology(grid.extents);
    plan_shifts(&run, pattern, &grid);
    if (pattern->set_up)
        pattern->set_up(&run);
    struct row row = row_for(&run);
    struct timing timing = measure(
        options, (struct workload){repeat, &(struct repetition){pattern, &run}, 1, .splits = true});

    row_set_times(&row, timing, 1);
    row.figures[T_IN_LIBRARY] = histogram_percentile(timing.in_library, 500) / MICROSECOND;
    if (pattern->tear_down)
        pattern->tear_down(&run);
    return row;
}

static void announce(const struct client *client, const struct options *options)
{
    const struct run run = run_for(client->pattern, options, LATTICE);
    const struct grid grid = grid_of(options);

    report_heading("%s: %s; grid %dx%dx%dx%d, local lattice %zux%zux%zux%zu", client->name,
                   client->summary, grid.extents[0], grid.extents[1], grid.extents[2],
                   grid.extents[3], run.lattice[0], run.lattice[1], run.lattice[2], run.lattice[3]);
    if (options->thread_level != client->thread_level && !options->for_threads)
        report_note("%s asks for thread level %s, but this job has %s; run it alone for its own",
                    client->name, thread_level_names[client->thread_level],
                    thread_level_names[options->thread_level]);
    if (options->block || (options->memory != MEMORY_POOL && client->pattern != &quda_pattern))
        report_note("%s has its own memory and layout, whatever the options say", client->name);
}

void client_run(const struct client *client, const struct options *options)
{
    struct sweep sweep = options_sweep(options, LATTICE);

    announce(client, options);
    do {
        struct row row = measure_pattern(client->pattern, options, sweep.bytes);

        row.test = client->name;
        report_row(&row);
    } while (sweep_advance(&sweep));
}
