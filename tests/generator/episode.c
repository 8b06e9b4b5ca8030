/*
 * No episode can deadlock: every rank starts all its messages before it waits for any, but for
 * short sends, which complete without their receive; and collectives come in one order.
 */
#include "generator.h"

#include "pages.h"

#include <stdlib.h>

enum { DRAWS_MAX = 12, TASKS_MAX = 2 * DRAWS_MAX * GROUPS_MAX, PARTS_MAX = 6, FREED_MAX = 32 };
enum kind { PLAIN_SEND, PLAIN_RECEIVE, RELATIVE_SEND, RELATIVE_RECEIVE, SUM };

/* This rank's side of a message, or its part in a declared sum. */
struct task {
    struct group *group;
    enum kind kind;
    int peer, axis, direction;
    size_t bytes; /* of the message; a receive's buffer may be longer */
    uint64_t seed;
    enum shape shape;
    struct buffer buffer;
    double *values;
};

/* What both sides know of a message. It keeps its place in its match queue, whoever runs it. */
struct message {
    size_t bytes;
    uint64_t seed;
};

/* A handle, and the tasks that it runs. */
struct batch {
    QMP_msghandle_t handle;
    struct task *tasks;
    size_t count;
    bool is_freed;
};

struct episode {
    struct program *program;
    struct task tasks[TASKS_MAX];
    struct message messages[TASKS_MAX]; /* each of the match queue of that task */
    struct batch batches[TASKS_MAX];
    size_t usual_length;
    size_t task_count, batch_count;
};

static struct task freed[FREED_MAX];
static size_t freed_count;

static bool is_send(const struct task *task)
{
    return task->kind == PLAIN_SEND || task->kind == RELATIVE_SEND;
}

/* Every scale is as likely, and so are lengths at powers of two, where protocols change. */
size_t random_length(uint64_t *rng, size_t longest)
{
    size_t scale = (size_t)1 << random_below(rng, floor_log2(longest) + 1);
    size_t length = random_below(rng, 4) ? random_below(rng, scale + 1)
                                         : max_size(scale + random_below(rng, 49), 24) - 24;

    return random_below(rng, 2) ? length : length / SHAPE_UNIT * SHAPE_UNIT;
}

/* ---- Drawing ---- */

static void add(struct episode *episode, struct task task)
{
    CHECK(episode->task_count < TASKS_MAX);
    episode->tasks[episode->task_count++] = task;
}

/* Many have the same length, so that a send can take another's turn. */
static size_t draw_length(const struct episode *episode, uint64_t *rng)
{
    return random_below(rng, 3) ? random_length(rng, longest_message) : episode->usual_length;
}

static void draw_plain(struct episode *episode, struct group *group, uint64_t seed)
{
    int from = (int)random_below(&group->rng, (size_t)group->size);
    int to = (int)random_below(&group->rng, (size_t)group->size);
    size_t bytes = draw_length(episode, &group->rng);

    if (to == group->own)
        add(episode, (struct task){group, PLAIN_RECEIVE, from, .bytes = bytes, .seed = seed});
    if (from == group->own)
        add(episode, (struct task){group, PLAIN_SEND, to, .bytes = bytes, .seed = seed});
}

/* Each sender has a length of its own. */
static void draw_shift(struct episode *episode, struct group *group, uint64_t seed)
{
    int axis = (int)random_below(&group->rng, (size_t)group->axes);
    int direction = random_below(&group->rng, 2) ? 1 : -1;
    int from = group_neighbour(group, group->own, axis, -direction);
    uint64_t in = mix(seed, from), out = mix(seed, group->own);
    size_t in_bytes = draw_length(episode, &in);
    size_t out_bytes = draw_length(episode, &out);

    add(episode, (struct task){group, RELATIVE_RECEIVE, from, axis, -direction, in_bytes, in});
    add(episode,
        (struct task){group, RELATIVE_SEND, group_neighbour(group, group->own, axis, direction),
                      axis, direction, out_bytes, out});
}

static void draw_tasks(struct episode *episode, struct group *group)
{
    for (size_t draws = random_below(&group->rng, DRAWS_MAX + 1); draws; draws--) {
        size_t kind = random_below(&group->rng, 10);
        uint64_t seed = random_next(&group->rng);

        if (kind < 5)
            draw_plain(episode, group, seed);
        else if (kind < 9)
            draw_shift(episode, group, seed);
        else
            add(episode, (struct task){group, SUM, .seed = seed,
                                       .bytes = random_length(&group->rng, longest_message / 4)});
    }
}

/* The axis is no part of a match queue. */
static bool share_a_match_queue(const struct task *a, const struct task *b)
{
    return a->group == b->group && a->kind == b->kind && a->peer == b->peer &&
           a->direction == b->direction;
}

static void shuffle(struct episode *episode)
{
    uint64_t *rng = &episode->program->own;

    for (size_t swaps = random_below(rng, 2000); swaps && episode->task_count > 1; swaps--) {
        struct task *pair = &episode->tasks[random_below(rng, episode->task_count - 1)];
        struct task first = pair[0];

        if (!share_a_match_queue(&pair[0], &pair[1])) {
            pair[0] = pair[1];
            pair[1] = first;
        }
    }
}

/* ---- Declaring ---- */

static void create_buffer(struct task *task, uint64_t *rng)
{
    size_t bytes = task->bytes;

    task->shape = random_below(rng, 2) ? CONTIGUOUS : (enum shape)random_below(rng, SHAPES);
    if (!is_send(task) && random_below(rng, 4) == 0)
        bytes += random_length(rng, longest_message);
    if (!is_send(task) && task->shape != CONTIGUOUS)
        bytes = (bytes + SHAPE_UNIT - 1) / SHAPE_UNIT * SHAPE_UNIT;
    if (bytes % SHAPE_UNIT)
        task->shape = CONTIGUOUS;
    task->buffer = buffer_create((enum memory)random_below(rng, MEMORIES), task->shape, bytes);
}

static QMP_msghandle_t declare(struct task *task, uint64_t *rng)
{
    QMP_comm_t comm = task->group->comm;

    if (task->kind == SUM) {
        task->values = test_allocate(task->bytes);
        return QMP_comm_declare_sum_double_array(comm, task->values, (int)(task->bytes / 8));
    }
    create_buffer(task, rng);
    QMP_msgmem_t memory = task->buffer.msgmem;
    QMP_msghandle_t handle =
        task->direction
            ? (is_send(task) ? QMP_comm_declare_send_relative : QMP_comm_declare_receive_relative)(
                  comm, memory, task->axis, task->direction, 0)
            : (is_send(task) ? QMP_comm_declare_send_to
                             : QMP_comm_declare_receive_from)(comm, memory, task->peer, 0);

    if (random_below(rng, 2)) {
        QMP_free_msgmem(memory);
        task->buffer.msgmem = NULL;
    }
    return handle;
}

/* The last parts so far may become a multiple of their own, so multiples nest. */
static QMP_msghandle_t declare_batch(struct task *tasks, size_t count, uint64_t *rng)
{
    QMP_msghandle_t parts[PARTS_MAX];
    size_t held = 0;

    for (size_t i = 0; i < count; i++) {
        CHECK((parts[held++] = declare(&tasks[i], rng)));
        if (random_below(rng, 5))
            continue;
        size_t first = random_below(rng, held);

        parts[first] = QMP_declare_multiple(parts + first, (int)(held - first));
        held = first + 1;
    }
    return held == 1 ? parts[0] : QMP_declare_multiple(parts, (int)held);
}

static void declare_batches(struct episode *episode)
{
    uint64_t *rng = &episode->program->own;

    for (size_t next = 0, count; next < episode->task_count; next += count) {
        count = random_below(rng, 2) ? 1 : 1 + random_below(rng, PARTS_MAX);
        count = min_size(count, episode->task_count - next);
        episode->batches[episode->batch_count++] = (struct batch){
            declare_batch(&episode->tasks[next], count, rng), &episode->tasks[next], count};
    }
}

static void move_to_new_buffer(const struct batch *batch, uint64_t *rng)
{
    struct task *task = batch->tasks;

    if (batch->count != 1 || task->kind == SUM || task->shape != CONTIGUOUS)
        return;
    struct buffer old = task->buffer;

    task->buffer = buffer_create((enum memory)random_below(rng, MEMORIES), CONTIGUOUS, old.bytes);
    CHECK_OK(QMP_change_address(batch->handle, task->buffer.storage + task->buffer.blocks->offset));
    buffer_destroy(&old);
}

static void destroy_batch(const struct batch *batch)
{
    QMP_free_msghandle(batch->handle);
    for (size_t i = 0; i < batch->count; i++)
        if (batch->tasks[i].kind == SUM)
            free(batch->tasks[i].values);
        else
            buffer_destroy(&batch->tasks[i].buffer);
}

/* ---- Changing partners ---- */

static bool has_sum(const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->tasks[i].kind == SUM)
            return true;
    return false;
}

/* Each rank does so by itself, so its handles come to meet others. */
static void reorder_batches(struct episode *episode)
{
    uint64_t *rng = &episode->program->own;

    for (size_t swaps = random_below(rng, 3); swaps && episode->batch_count; swaps--) {
        struct batch *a = &episode->batches[random_below(rng, episode->batch_count)];
        struct batch *b = &episode->batches[random_below(rng, episode->batch_count)], first = *a;

        if (!has_sum(a) && !has_sum(b)) {
            *a = *b;
            *b = first;
        }
    }
}

/* Gives the task the next message of its match queue. Returns whether its buffer suits that. */
static bool take_message(struct episode *episode, struct task *task, bool is_taken[])
{
    size_t i = 0;

    while (is_taken[i] || !share_a_match_queue(task, &episode->tasks[i]))
        i++;
    struct message *message = &episode->messages[i];

    is_taken[i] = true;
    if (random_below(&message->seed, 16) == 0 && task->kind != SUM)
        message->bytes = draw_length(episode, &message->seed);
    task->bytes = message->bytes;
    task->seed = message->seed;
    return task->kind == SUM ||
           (is_send(task) ? task->buffer.bytes == task->bytes : task->buffer.bytes >= task->bytes);
}

/* Some messages change their lengths, and some handles are replaced while their partners stay. */
static void change_partners(struct episode *episode)
{
    uint64_t *rng = &episode->program->own;
    bool is_taken[TASKS_MAX] = {false};

    reorder_batches(episode);
    for (struct batch *each = episode->batches; each < episode->batches + episode->batch_count;
         each++) {
        bool is_kept = random_below(rng, 16);

        for (size_t part = 0; part < each->count; part++)
            is_kept &= take_message(episode, &each->tasks[part], is_taken);
        if (!is_kept) {
            destroy_batch(each);
            each->handle = declare_batch(each->tasks, each->count, rng);
        }
    }
}

/* ---- Running ---- */

static void prepare(struct task *task)
{
    if (task->kind == SUM)
        terms_fill(task->values, task->bytes / 8, task->seed);
    else if (is_send(task))
        buffer_fill(&task->buffer, task->seed);
    else
        buffer_clear(&task->buffer);
}

/* A send buffer is spoilt at once, which shows a send that has completed too early. */
static void check(const struct task *task)
{
    if (task->kind == SUM) {
        sums_check(task->group, task->values, task->bytes / 8, task->seed);
        return;
    }
    buffer_check(&task->buffer, task->seed, task->bytes);
    if (is_send(task))
        buffer_clear(&task->buffer);
}

/* Any part of it, while its neighbours in the heap may be in flight. */
static void replace_pages(const struct task *task, uint64_t *rng)
{
    const struct buffer *buffer = &task->buffer;

    if (task->kind == SUM || buffer->memory != HEAP)
        return;
    size_t skipped = random_below(rng, 2) * random_below(rng, buffer->storage_bytes);

    pages_replace(buffer->storage + skipped, buffer->storage_bytes - skipped,
                  (enum replacement)random_below(rng, REPLACEMENTS));
    buffer_clear(buffer);
}

/* For a child, which finds the data of the sends, and whose writes must not reach the parent. */
static void check_sends(void *argument)
{
    const struct batch *batch = argument;

    for (size_t part = 0; part < batch->count; part++)
        if (is_send(&batch->tasks[part]))
            check(&batch->tasks[part]);
}

static void start_batches(struct episode *episode)
{
    uint64_t *rng = &episode->program->own;

    for (size_t i = 0; i < episode->batch_count; i++) {
        struct batch *batch = &episode->batches[i];

        if (random_below(rng, 8) == 0)
            move_to_new_buffer(batch, rng);
        for (size_t part = 0; part < batch->count; part++) {
            if (random_below(rng, 5) == 0)
                replace_pages(&batch->tasks[part], rng);
            prepare(&batch->tasks[part]);
        }
        if (random_below(rng, 100) == 0)
            in_forked_child(check_sends, batch);
        CHECK_OK(QMP_start(batch->handle));
        if (batch->count == 1 && is_send(batch->tasks) && batch->tasks->bytes <= 64 * KIB &&
            random_below(rng, 6) == 0)
            CHECK_OK(QMP_wait(batch->handle));
        for (size_t polls = random_below(rng, 4) ? 0 : random_below(rng, 50); polls; polls--)
            QMP_is_complete(episode->batches[random_below(rng, i + 1)].handle);
    }
}

static void free_while_active(struct batch *batch)
{
    if (has_sum(batch) || freed_count + batch->count > FREED_MAX)
        return;
    QMP_free_msghandle(batch->handle);
    batch->is_freed = true;
    for (size_t i = 0; i < batch->count; i++)
        freed[freed_count++] = batch->tasks[i];
}

/* Returns the place of one that has ended. */
static size_t await_one(QMP_msghandle_t handles[], size_t count, uint64_t *rng)
{
    size_t chosen = random_below(rng, count), manner = random_below(rng, 16);
    int index = -1;

    if (manner < 4)
        CHECK_OK(QMP_wait_any(handles, (int)count, &index));
    else if (manner == 4)
        CHECK_OK(QMP_wait_all(handles, (int)count));
    else if (manner < 8)
        while (!QMP_is_complete(handles[chosen]))
            chosen = random_below(rng, count);
    else
        CHECK_OK(QMP_wait(handles[chosen]));
    return index < 0 ? chosen : (size_t)index;
}

static void await_batches(struct episode *episode)
{
    const struct batch *open[TASKS_MAX];
    QMP_msghandle_t handles[TASKS_MAX];
    size_t count = 0;

    for (size_t i = 0; i < episode->batch_count; i++) {
        open[count] = &episode->batches[i];
        handles[count] = open[count]->handle;
        count += !open[count]->is_freed;
    }
    while (count) {
        size_t ended = await_one(handles, count, &episode->program->own);

        for (size_t part = 0; part < open[ended]->count; part++)
            check(&open[ended]->tasks[part]);
        open[ended] = open[--count];
        handles[ended] = handles[count];
    }
}

static void free_batches(struct episode *episode)
{
    while (episode->batch_count) {
        struct batch *batch =
            &episode->batches[random_below(&episode->program->own, episode->batch_count)];

        if (!batch->is_freed)
            destroy_batch(batch);
        *batch = episode->batches[--episode->batch_count];
    }
}

/* Handles and communicators may be freed while messages are in flight. */
static void free_early(struct episode *episode, bool is_last)
{
    struct program *program = episode->program;

    for (size_t i = 0; i < episode->batch_count; i++)
        if (random_below(&program->own, 200) == 0)
            free_while_active(&episode->batches[i]);
    for (size_t i = 0; is_last && i < program->group_count; i++)
        if (random_below(&program->own, 2))
            group_free(&program->groups[i]);
}

void run_episode(struct program *program, bool is_last)
{
    struct episode *episode = test_allocate(sizeof *episode);
    size_t runs = 1 + random_below(&program->common, random_below(&program->common, 4) ? 4 : 10);

    episode->program = program;
    episode->usual_length = random_length(&program->common, longest_message);
    for (size_t i = 0; i < program->group_count; i++)
        draw_tasks(episode, &program->groups[i]);
    shuffle(episode);
    for (size_t i = 0; i < episode->task_count; i++)
        episode->messages[i] = (struct message){episode->tasks[i].bytes, episode->tasks[i].seed};
    declare_batches(episode);
    for (; runs; runs--) {
        start_batches(episode);
        for (size_t calls = random_below(&program->common, 4); calls; calls--)
            run_collective(&program->groups[random_below(&program->common, program->group_count)]);
        if (runs == 1)
            free_early(episode, is_last);
        await_batches(episode);
        if (runs > 1)
            change_partners(episode);
    }
    free_batches(episode);
    free(episode);
}

void check_freed_while_active(void)
{
    for (size_t i = 0; i < freed_count; i++) {
        check(&freed[i]);
        buffer_destroy(&freed[i].buffer);
    }
}
