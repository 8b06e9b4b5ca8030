/*
 * Measures the latency of a link, and the rate of each of its rails towards this rank. The rank
 * posts a receive, asks for the data, and notes when the last word of each stripe lands.
 *
 * A port's rate means something only while nothing else uses it. The ranks that measure therefore
 * take turns by their clocks, counted from a fence, and the best of several passes counts.
 *
 * A slow link overruns its turn, and a request that queued behind its data would make the other
 * direction look as slow. So the higher rank of a link asks only once the lower one asks no more.
 */
#include "links.h"

#include "base/clock.h"
#include "job/job.h"

#include <stdlib.h>
#include <string.h>

#define BYTES_PER_RAIL MIB
#define SLOT (10 * MILLISECOND)
#define LAST_REQUEST (4 * SECOND) /* of the higher rank; the lower one has half the time */
#define DEADLINE (8 * SECOND)

enum { PASSES = 3, TRIPS_PER_SLOT = 16, LINKS_PER_TURN = 6 };

enum request { REQUEST_SHORT, REQUEST_LONG, REQUEST_NO_MORE };

/* Both roles of this end of a link. Buffers are made when a link first needs them. */
struct meter {
    struct link *link;
    uint64_t asked, to_ask; /* enum request */
    struct message request_in, request_out;
    struct data {
        QMP_mem_t *block;
        struct message messages[REQUEST_NO_MORE];
    } out, in;
    QMP_msghandle_t answer; /* that is being sent, or NULL */
    bool is_served;         /* the peer asks no more */
    bool is_done;           /* nor does this end */
    bool is_late;           /* with an answer */
    unsigned passes;
    uint64_t best[REQUEST_NO_MORE][RAILS_MAX];
};

struct meters {
    struct meter *items;
    size_t count;
    uint64_t start;
};

static size_t long_bytes(const struct link *link)
{
    return BYTES_PER_RAIL * link->rail_count;
}

static QMP_msghandle_t data_handle(const struct link *link, struct data *data,
                                   enum message_kind direction, enum request request)
{
    if (!data->block) {
        data->block = allocate_shared_block(long_bytes(link));
        void *memory = memset(QMP_get_memory_pointer(data->block), 1, long_bytes(link));

        data->messages[REQUEST_SHORT] =
            message_declare(link, direction, QMP_declare_msgmem(memory, sizeof(uint64_t)));
        data->messages[REQUEST_LONG] =
            message_declare(link, direction, QMP_declare_msgmem(memory, long_bytes(link)));
    }
    return data->messages[request].handle;
}

static void data_free(struct data *data)
{
    for (size_t i = 0; data->block && i < COUNT_OF(data->messages); i++)
        message_free(&data->messages[i]);
    QMP_free_memory(data->block);
}

static void serve(struct meter *meter)
{
    if (meter->answer && !QMP_is_complete(meter->answer))
        return;
    meter->answer = NULL;
    if (meter->is_served || !QMP_is_complete(meter->request_in.handle))
        return;
    if ((meter->is_served = meter->asked >= REQUEST_NO_MORE))
        return;
    QMP_start(meter->answer =
                  data_handle(meter->link, &meter->out, DATA_OUT, (enum request)meter->asked));
    QMP_start(meter->request_in.handle);
}

/* False once the time is up. */
static bool serve_all(const struct meters *meters)
{
    for (size_t i = 0; i < meters->count; i++)
        serve(&meters->items[i]);
    return clock_now() < meters->start + DEADLINE;
}

static size_t stripes_of(const struct link *link, enum request request)
{
    return request == REQUEST_LONG && link->is_striped ? link->rail_count : 1;
}

static void ask(struct meter *meter, enum request request)
{
    meter->to_ask = request;
    QMP_start(meter->request_out.handle);
}

static void run_trip(const struct meters *meters, struct meter *meter, enum request request)
{
    QMP_msghandle_t receive = data_handle(meter->link, &meter->in, DATA_IN, request);
    volatile char *memory = QMP_get_memory_pointer(meter->in.block);
    size_t stripes = stripes_of(meter->link, request);
    uint64_t times[RAILS_MAX] = {0};

    for (size_t rail = 0; rail < stripes; rail++)
        memory[(rail + 1) * BYTES_PER_RAIL - 1] = 0;
    QMP_start(receive);
    uint64_t start = clock_now();

    ask(meter, request);
    for (bool has_come = false; !has_come && !meter->is_late;) {
        has_come = QMP_is_complete(receive) && QMP_is_complete(meter->request_out.handle);
        for (size_t rail = 0; rail < stripes; rail++)
            if (!times[rail] &&
                (has_come || (stripes > 1 && memory[(rail + 1) * BYTES_PER_RAIL - 1])))
                times[rail] = clock_now() - start + 1;
        meter->is_late = !has_come && !serve_all(meters);
    }
    for (size_t rail = 0; rail < stripes; rail++) {
        uint64_t *best = &meter->best[request][rail];

        if (!times[rail])
            link_note_fault(meter->link, rail, VERDICT_DEAD, fault_step(STEP_OF_SPEED, false));
        else if (!*best || times[rail] < *best)
            *best = times[rail];
    }
}

static void stop_asking(struct meter *meter)
{
    meter->is_done = true;
    if (!meter->is_late)
        ask(meter, REQUEST_NO_MORE);
}

static void use_slot(const struct meters *meters, struct meter *meter, size_t slot)
{
    bool is_lower = job.rank < meter->link->peer;
    uint64_t start = meters->start + slot * SLOT;
    uint64_t last = meters->start + (is_lower ? LAST_REQUEST / 2 : LAST_REQUEST);

    while (clock_now() < min_size(start, last))
        serve_all(meters);
    if (is_lower || meter->is_served) {
        for (size_t trip = 0; trip < TRIPS_PER_SLOT && (!trip || clock_now() < start + SLOT);
             trip++)
            for (enum request request = 0; request < REQUEST_NO_MORE; request++)
                if (!meter->is_late && clock_now() < last)
                    run_trip(meters, meter, request);
        meter->passes++;
    }
    if (meter->passes == PASSES || meter->is_late || clock_now() >= last)
        stop_asking(meter);
}

static void take_turns(const struct meters *meters, const struct links *links)
{
    size_t measured = links->measures ? min_size(meters->count, LINKS_PER_TURN) : 0;

    for (size_t i = measured; i < meters->count; i++)
        stop_asking(&meters->items[i]);
    for (size_t turn = links->turn, left = measured; left; turn += links->turns) {
        for (size_t i = 0; i < measured; i++) {
            if (meters->items[i].is_done)
                continue;
            use_slot(meters, &meters->items[i], turn * LINKS_PER_TURN + i);
            left -= meters->items[i].is_done;
        }
    }
}

static void note_speeds(const struct meter *meter)
{
    const struct link *link = meter->link;
    struct scope_findings *scope = &findings.scopes[link->scope];
    size_t stripes = stripes_of(link, REQUEST_LONG);
    uint64_t latency = meter->best[REQUEST_SHORT][0] / 2;

    scope->latencies += latency > 0;
    scope->latency_sum += latency;
    scope->latency_max = max_size(scope->latency_max, latency);
    for (uint32_t rail = 0; rail < stripes; rail++) {
        double seconds = (double)meter->best[REQUEST_LONG][rail] / (double)SECOND;
        double bytes = (double)long_bytes(link) / (double)stripes;

        if (seconds > 0)
            findings_add_speed(
                link->scope, (struct speed){(float)(bytes / seconds), job.rank, link->peer, rail});
    }
}

static bool is_over(const struct meter *meter)
{
    return meter->is_late ||
           (meter->is_served && !meter->answer && QMP_is_complete(meter->request_out.handle));
}

static void finish(const struct meters *meters)
{
    for (struct meter *meter = meters->items; meter < meters->items + meters->count; meter++) {
        note_speeds(meter);
        while (!is_over(meter) && serve_all(meters))
            continue;
    }
    for (struct meter *meter = meters->items; meter < meters->items + meters->count; meter++) {
        bool has_ended = is_over(meter);

        if (!has_ended)
            link_note_fault(meter->link, 0, VERDICT_DEAD, fault_step(STEP_OF_SPEED, true));
        if (meter->is_late || !has_ended)
            continue;
        message_free(&meter->request_in);
        message_free(&meter->request_out);
        data_free(&meter->out);
        data_free(&meter->in);
    }
}

void speeds_measure(void *own_links)
{
    const struct links *links = own_links;
    static struct meters meters; /* a receive that is left running points into them */

    meters = (struct meters){allocate_zeros(links->count, sizeof *meters.items), 0, clock_now()};
    for (struct link *link = links->items; link < links->items + links->count; link++) {
        if (link->is_dead)
            continue;
        struct meter *meter = &meters.items[meters.count++];

        meter->link = link;
        meter->request_in = message_declare(link, SIGNAL_IN,
                                            QMP_declare_msgmem(&meter->asked, sizeof meter->asked));
        meter->request_out = message_declare(
            link, SIGNAL_OUT, QMP_declare_msgmem(&meter->to_ask, sizeof meter->to_ask));
        QMP_start(meter->request_in.handle);
    }
    take_turns(&meters, links);
    finish(&meters);
}
