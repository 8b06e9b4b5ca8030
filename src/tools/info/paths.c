/*
 * Sends each kind of message both ways on all of a rank's links at once, and checks every byte. One
 * kind runs at a time, so the counters tell which way it took.
 *
 * Each kind has a later deadline than the one before, counted from a fence. So a rank that has
 * waited in vain for one peer is still in time for its others, and a dead link is blamed alone.
 */
#include "links.h"

#include "base/clock.h"
#include "device.h"
#include "job/job.h"

#include <poll.h>
#include <qmp_ext.h>
#include <stdlib.h>
#include <string.h>

#define LONG_BYTES (256 * KIB)

/* Private memory is registered by the second start, and the third uses what the peer has kept. */
enum { STARTS = 3 };

const struct path_kind path_kinds[PATHS] = {
    {"short", 8},
    {"long, receiver first", LONG_BYTES},
    {"long, sender first", LONG_BYTES, .sender_is_first = true},
    {"medium", 1792}, /* too long to be worth a copy over verbs, and too short for a put */
    {"malloc, medium", 4 * KIB, .memory = PATH_PRIVATE},
    {"malloc, receiver first", LONG_BYTES, .memory = PATH_PRIVATE},
    {"malloc, sender first", LONG_BYTES, .memory = PATH_PRIVATE, .sender_is_first = true},
    {"long blocks", LONG_BYTES, 8 * KIB},
    {"short blocks", LONG_BYTES / 2, 64},
    {"device", LONG_BYTES, .memory = PATH_DEVICE},
    {"device, short blocks", LONG_BYTES / 2, 64, PATH_DEVICE},
};

const enum counter path_counters[PATH_COUNTERS] = {
    COUNTER_EAGER_BYTES,      COUNTER_ZERO_COPY_EAGER_BYTES, COUNTER_CHUNKED_BYTES,
    COUNTER_MAPPED_BYTES,     COUNTER_SINGLE_COPY_BYTES,     COUNTER_WRITTEN_BYTES,
    COUNTER_READ_BYTES,       COUNTER_STRIPED_BYTES,         COUNTER_GPU_DIRECT_MESSAGES,
    COUNTER_GPU_COPIED_BYTES, COUNTER_GPU_STAGED_BYTES,
};

struct buffer {
    size_t span;
    uint64_t *words;  /* on the host */
    void *on_device;  /* or NULL */
    QMP_mem_t *block; /* of either; or NULL */
    struct message message;
};

struct exchange {
    struct link *link; /* NULL once it has ended */
    unsigned path, starts;
    bool has_signal; /* that the peer has started its first half */
    struct buffer out, in;
    struct message signal_out, signal_in;
};

/* ---- Buffers ---- */

static struct buffer buffer_create(const struct link *link, const struct path_kind *kind,
                                   enum message_kind direction)
{
    struct buffer buffer = {kind->block ? 2 * kind->bytes : kind->bytes};

    /* A rank without a GPU answers from host memory. */
    if (kind->memory == PATH_DEVICE && device_is_open() &&
        (buffer.block = QMP_allocate_aligned_memory(buffer.span, 0, QMP_MEM_DEVICE)))
        buffer.on_device = QMP_get_memory_pointer(buffer.block);
    if (kind->memory == PATH_PRIVATE || buffer.on_device)
        buffer.words = allocate_zeros(1, buffer.span);
    else
        buffer.words = QMP_get_memory_pointer(buffer.block = allocate_shared_block(buffer.span));
    void *base = buffer.on_device ? buffer.on_device : buffer.words;

    buffer.message =
        message_declare(link, direction,
                        kind->block ? QMP_declare_strided_msgmem(base, kind->block,
                                                                 (int)(kind->bytes / kind->block),
                                                                 2 * (ptrdiff_t)kind->block)
                                    : QMP_declare_msgmem(base, kind->bytes));
    return buffer;
}

static void buffer_destroy(struct buffer *buffer)
{
    message_free(&buffer->message);
    if (!buffer->block || buffer->on_device)
        free(buffer->words);
    QMP_free_memory(buffer->block);
}

/* Never 0, and different for each place, start, kind and pair of ranks. */
static uint64_t word_of(const struct exchange *exchange, int from, int to, size_t index)
{
    uint64_t pair = (uint64_t)from * (uint64_t)job.size + (uint64_t)to;
    uint64_t message = (pair * PATHS + exchange->path) * STARTS + exchange->starts;

    return (message * LONG_BYTES + index + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

static bool is_in_gap(const struct path_kind *kind, size_t index)
{
    return kind->block && index * sizeof(uint64_t) / kind->block % 2;
}

/* The sender's gaps are filled too, and the receiver's have to stay empty. */
static void write_buffers(struct exchange *exchange)
{
    struct buffer *out = &exchange->out, *in = &exchange->in;

    for (size_t i = 0; i < out->span / sizeof *out->words; i++)
        out->words[i] = word_of(exchange, job.rank, exchange->link->peer, i);
    memset(in->words, 0, in->span);
    if (out->on_device)
        device_copy(out->on_device, out->words, out->span);
    if (in->on_device)
        device_copy(in->on_device, in->words, in->span);
}

/* A bit for each rail whose stripe is not as it was sent. */
static unsigned find_wrong_rails(const struct exchange *exchange, bool is_striped)
{
    const struct path_kind *kind = &path_kinds[exchange->path];
    const struct buffer *in = &exchange->in;
    size_t stripe = stripe_bytes(kind->bytes, is_striped ? exchange->link->rail_count : 1);
    unsigned rails = 0;

    if (in->on_device)
        device_copy(in->words, in->on_device, in->span);
    for (size_t i = 0, offset = 0; i < in->span / sizeof *in->words; i++) {
        bool is_gap = is_in_gap(kind, i);

        if (in->words[i] != (is_gap ? 0 : word_of(exchange, exchange->link->peer, job.rank, i)))
            rails |= 1U << min_size(offset, kind->bytes - 1) / stripe;
        offset += is_gap ? 0 : sizeof *in->words;
    }
    return rails;
}

/* ---- One link ---- */

/* What one kind of message on the links of one scope has in common. */
struct trial {
    struct path_findings *findings;
    uint64_t striped_before;
};

static bool is_striped(const struct trial *trial, const struct exchange *exchange)
{
    return counter_read(COUNTER_STRIPED_BYTES) > trial->striped_before &&
           path_kinds[exchange->path].memory != PATH_DEVICE;
}

static void note_faults(const struct exchange *exchange, unsigned rails, enum verdict verdict,
                        bool has_data_come)
{
    for (size_t rail = 0; rail < exchange->link->rail_count; rail++)
        if (rails >> rail & 1)
            link_note_fault(exchange->link, rail, verdict,
                            fault_step(exchange->path, has_data_come));
}

static QMP_msghandle_t half(const struct exchange *exchange, bool is_first)
{
    bool is_send = is_first == path_kinds[exchange->path].sender_is_first;

    return (is_send ? &exchange->out : &exchange->in)->message.handle;
}

static void start_first_half(struct exchange *exchange)
{
    write_buffers(exchange);
    exchange->has_signal = false;
    QMP_start(half(exchange, true));
    QMP_start(exchange->signal_in.handle);
    QMP_start(exchange->signal_out.handle);
}

static void begin(struct exchange *exchange, struct link *link, unsigned path)
{
    *exchange = (struct exchange){link, path};
    exchange->out = buffer_create(link, &path_kinds[path], DATA_OUT);
    exchange->in = buffer_create(link, &path_kinds[path], DATA_IN);
    exchange->signal_out = message_declare(link, SIGNAL_OUT, QMP_declare_msgmem(exchange, 0));
    exchange->signal_in = message_declare(link, SIGNAL_IN, QMP_declare_msgmem(exchange, 0));
    start_first_half(exchange);
}

static void end(struct exchange *exchange)
{
    buffer_destroy(&exchange->out);
    buffer_destroy(&exchange->in);
    message_free(&exchange->signal_out);
    message_free(&exchange->signal_in);
    exchange->link = NULL;
}

static void check_data(const struct trial *trial, struct exchange *exchange)
{
    unsigned wrong = find_wrong_rails(exchange, is_striped(trial, exchange));

    exchange->link->is_striped |= is_striped(trial, exchange);
    if (!wrong && (path_kinds[exchange->path].memory != PATH_DEVICE || exchange->in.on_device))
        trial->findings->messages++;
    if (!exchange->link->is_corrupt)
        note_faults(exchange, wrong, VERDICT_CORRUPT, true);
    exchange->link->is_corrupt |= wrong != 0;
}

/* Returns whether it has taken a step. */
static bool advance(const struct trial *trial, struct exchange *exchange)
{
    if (!exchange->has_signal) {
        if ((exchange->has_signal = QMP_is_complete(exchange->signal_in.handle) &&
                                    QMP_is_complete(exchange->signal_out.handle)))
            QMP_start(half(exchange, false));
        return exchange->has_signal;
    }
    if (!QMP_is_complete(half(exchange, true)) || !QMP_is_complete(half(exchange, false)))
        return false;
    check_data(trial, exchange);
    if (++exchange->starts < STARTS)
        start_first_half(exchange);
    else
        end(exchange);
    return true;
}

/* Its messages are left running. The stripes that have not landed show which rails are dead. */
static void give_up(const struct trial *trial, const struct exchange *exchange)
{
    unsigned missing =
        exchange->has_signal ? find_wrong_rails(exchange, is_striped(trial, exchange)) : 1;

    exchange->link->is_dead = true;
    note_faults(exchange, missing ? missing : 1, VERDICT_DEAD, !missing);
}

/* ---- All links ---- */

static void run_until(const struct trial *trial, struct exchange exchanges[], size_t count,
                      uint64_t deadline)
{
    uint64_t last_step = clock_now();

    for (size_t running = count; running;) {
        /* Before the pass, so that a rank that was off its core looks once more. */
        uint64_t now = clock_now();
        bool has_stepped = false;

        running = 0;
        for (size_t i = 0; i < count; i++) {
            has_stepped |= exchanges[i].link && advance(trial, &exchanges[i]);
            running += exchanges[i].link != NULL;
        }
        if (has_stepped)
            last_step = now;
        else if (now > deadline)
            return;
        else if (now - last_step > SECOND)
            poll(NULL, 0, 1);
    }
}

static void try_path(struct links *links, enum scope scope, unsigned path, uint64_t deadline)
{
    struct trial trial = {&findings.scopes[scope].paths[path], counter_read(COUNTER_STRIPED_BYTES)};
    struct exchange *exchanges = allocate_zeros(links->count, sizeof *exchanges);
    uint64_t before[PATH_COUNTERS];
    size_t count = 0;

    for (size_t i = 0; i < PATH_COUNTERS; i++)
        before[i] = counter_read(path_counters[i]);
    for (size_t i = 0; i < links->count; i++)
        if (links->items[i].scope == scope && !links->items[i].is_dead)
            begin(&exchanges[count++], &links->items[i], path);
    run_until(&trial, exchanges, count, deadline);
    for (size_t i = 0; i < count; i++)
        if (exchanges[i].link)
            give_up(&trial, &exchanges[i]);
    for (size_t i = 0; i < PATH_COUNTERS && trial.findings->messages; i++)
        trial.findings->counters[i] = counter_read(path_counters[i]) - before[i];
    free(exchanges);
}

void paths_try(void *own_links)
{
    uint64_t deadline = clock_now() + SECONDS_FOR_AN_ANSWER * SECOND;

    for (enum scope scope = 0; scope < SCOPES; scope++)
        for (unsigned path = 0; path < PATHS; path++, deadline += SECOND)
            try_path(own_links, scope, path, deadline);
}
