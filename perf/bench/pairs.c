#include "pairs.h"

#include "buffer.h"
#include "timing.h"

#include <stdlib.h>

#define WINDOW_BYTES (16 * MIB)

enum { USUAL_DEPTH = 64 };

/* Messages of one size that go one way, in exchanges of `post_list` each. */
struct batch {
    const struct backend *backend;
    size_t count, exchange_count;
    struct buffer *buffers;
    void **exchanges;
    int first_tag;
    bool is_send;
    uint64_t iteration;
};

struct pingpong {
    struct batch out, in;
};

struct stream {
    struct batch out, in, ready_out, ready_in;
};

bool pairs_can_be_formed(struct errmsg *err)
{
    return ranks.count % 2 == 0 ||
           errmsg_set(err, "it runs between pairs of ranks, and this job has %d; start 2 of them",
                      ranks.count);
}

static bool leads(void)
{
    return ranks.own < ranks.count / 2;
}

int pair_partner(void)
{
    return (ranks.own + ranks.count / 2) % ranks.count;
}

void pairs_become_neighbours(void)
{
    library_name_neighbours((int[]){ranks.count / 2, 2}, 2, 1);
}

static void batch_declare(struct batch *batch, const struct options *options, size_t bytes)
{
    size_t post_list = (size_t)options->post_list;
    struct message *messages = allocate(batch->count, sizeof *messages);

    batch->buffers = allocate(batch->count, sizeof *batch->buffers);
    batch->exchanges = allocate(batch->count, sizeof *batch->exchanges);
    for (size_t i = 0; i < batch->count; i++) {
        batch->buffers[i] = buffer_create(options, bytes);
        buffer_clear(&batch->buffers[i]);
        messages[i] = (struct message){&batch->buffers[i], pair_partner(),
                                       batch->first_tag + (int)i, batch->is_send};
    }
    for (size_t i = 0; i < batch->count; i += post_list)
        batch->exchanges[batch->exchange_count++] =
            batch->backend->declare(messages + i, min_size(post_list, batch->count - i));
    free(messages);
}

static void batch_free(const struct batch *batch)
{
    for (size_t i = 0; i < batch->exchange_count; i++)
        batch->backend->free(batch->exchanges[i]);
    for (size_t i = 0; i < batch->count; i++)
        buffer_destroy(&batch->buffers[i]);
    free(batch->exchanges);
    free(batch->buffers);
}

static inline void batch_start(struct batch *batch)
{
    batch->iteration++;
    for (size_t i = 0; batch->is_send && i < batch->count; i++)
        buffer_write(&batch->buffers[i], ranks.own, (int)i, batch->iteration);
    for (size_t i = 0; i < batch->exchange_count; i++)
        batch->backend->start(batch->exchanges[i]);
}

static inline void batch_wait(const struct batch *batch)
{
    for (size_t i = 0; i < batch->exchange_count; i++)
        batch->backend->wait(batch->exchanges[i]);
    for (size_t i = 0; !batch->is_send && i < batch->count && batch->buffers->spacing; i++)
        buffer_check(&batch->buffers[i], pair_partner(), (int)i, batch->iteration);
}

/*
 * The clock is read, and the next receive started, while a message is under way, so neither counts.
 * A lap goes from one send to the next, which takes one round trip more than there are steps.
 */
static void run_pingpong(void *state, uint64_t steps, struct stopwatch *stopwatch)
{
    struct pingpong *pingpong = state;
    bool is_leader = leads();

    if (!is_leader) {
        batch_start(&pingpong->in);
        batch_wait(&pingpong->in);
    }
    for (uint64_t step = 0; step <= steps; step++) {
        bool expects_more = is_leader || step < steps;

        batch_start(&pingpong->out);
        if (expects_more)
            batch_start(&pingpong->in);
        if (is_leader)
            stopwatch_lap(stopwatch);
        batch_wait(&pingpong->out);
        if (expects_more)
            batch_wait(&pingpong->in);
    }
}

static void connect_peer(const struct backend *backend)
{
    if (backend->connect_peer)
        backend->connect_peer(pair_partner());
}

void note_latency_options(const struct options *options)
{
    if (options->is_two_way)
        report_note("-b does not apply to a latency: one message is under way at a time");
}

struct row measure_latency(const struct options *options, const struct backend *backend,
                           size_t bytes)
{
    struct pingpong pingpong = {{backend, 1, .is_send = true}, {backend, 1}};

    batch_declare(&pingpong.out, options, bytes);
    batch_declare(&pingpong.in, options, bytes);
    connect_peer(backend);
    struct row row = row_of(NULL, pingpong.out.buffers, pair_partner());

    row_set_times(
        &row, measure(options, (struct workload){run_pingpong, &pingpong, 1, .extra_steps = 1}), 2);
    batch_free(&pingpong.out);
    batch_free(&pingpong.in);
    return row;
}

/* Starts the receives, tells the partner so, and waits until it has done the same. */
static void get_ready(struct stream *stream, bool expects_more)
{
    batch_start(&stream->ready_in);
    if (expects_more)
        batch_start(&stream->in);
    batch_start(&stream->ready_out);
    batch_wait(&stream->ready_out);
    batch_wait(&stream->ready_in);
}

/* A lap is one window of messages, up to the word that all of them have arrived. */
static void run_stream(void *state, uint64_t steps, struct stopwatch *stopwatch)
{
    struct stream *stream = state;

    get_ready(stream, true);
    stopwatch_restart(stopwatch);
    for (uint64_t step = 1; step <= steps; step++) {
        batch_start(&stream->out);
        batch_wait(&stream->out);
        batch_wait(&stream->in);
        get_ready(stream, step < steps);
        if (leads())
            stopwatch_lap(stopwatch);
    }
}

static size_t depth_for(const struct options *options, size_t bytes)
{
    if (options->depth != OPTION_UNSET)
        return (size_t)options->depth;
    size_t depth = max_size(min_size(USUAL_DEPTH, WINDOW_BYTES / max_size(bytes, 1)), 2);

    depth = max_size(depth, (size_t)options->post_list);
    return options->iterations == OPTION_UNSET ? depth
                                               : min_size(depth, (size_t)options->iterations);
}

struct row measure_bandwidth(const struct options *options, const struct backend *backend,
                             size_t bytes)
{
    static const struct options for_signals = {.memory = MEMORY_POOL, .post_list = 1};
    size_t depth = depth_for(options, bytes);
    bool sends = leads() || options->is_two_way, receives = !leads() || options->is_two_way;
    struct stream stream = {
        .out = {backend, sends ? depth : 0, .first_tag = 1, .is_send = true},
        .in = {backend, receives ? depth : 0, .first_tag = 1},
        .ready_out = {backend, receives, .is_send = true},
        .ready_in = {backend, sends},
    };

    batch_declare(&stream.out, options, bytes);
    batch_declare(&stream.in, options, bytes);
    batch_declare(&stream.ready_out, &for_signals, 0);
    batch_declare(&stream.ready_in, &for_signals, 0);
    connect_peer(backend);
    struct row row = row_of(NULL, (sends ? stream.out : stream.in).buffers, pair_partner());
    struct timing timing = measure(options, (struct workload){run_stream, &stream, depth});
    double messages = (double)depth * ranks.count / (options->is_two_way ? 1 : 2);

    row.iterations = timing.iterations;
    row.figures[MESSAGE_RATE] = messages * SECOND / histogram_mean(timing.laps);
    row.figures[BANDWIDTH] = (double)row.bytes * row.figures[MESSAGE_RATE];
    row.figures[BANDWIDTH_PEAK] = (double)row.bytes * messages * SECOND / timing.laps->lowest;
    batch_free(&stream.out);
    batch_free(&stream.in);
    batch_free(&stream.ready_out);
    batch_free(&stream.ready_in);
    return row;
}
