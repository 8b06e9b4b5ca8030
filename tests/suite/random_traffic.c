/*
 * Random messages between random ranks. Every rank draws the same list, and then starts its own
 * part in a random legal order, in random multiples. TEST_SEED and TEST_ROUNDS make it a long run.
 */
#include "buffer.h"

#include <stdlib.h>

enum { MESSAGES = 48, TASKS_MAX = 2 * MESSAGES };

struct task {
    struct buffer buffer;
    bool is_send;
    int peer;
    size_t message_bytes;
    uint64_t seed;
    QMP_msghandle_t handle;
};

struct round {
    struct task tasks[TASKS_MAX];
    size_t task_count;
    QMP_msghandle_t handles[TASKS_MAX];
    size_t handle_count;
};

static size_t random_length(uint64_t *state)
{
    size_t scale = (size_t)SHAPE_UNIT << random_below(state, 13);

    return random_below(state, scale + 1) / SHAPE_UNIT * SHAPE_UNIT;
}

static void add_task(struct round *round, uint64_t *own, struct task task)
{
    size_t bytes = task.message_bytes;

    if (!task.is_send && random_below(own, 4) == 0)
        bytes += random_length(own);
    enum memory memory = (enum memory)random_below(own, MEMORIES);
    enum shape shape = random_below(own, 2) ? CONTIGUOUS : (enum shape)random_below(own, SHAPES);

    task.buffer = buffer_create(memory, shape, bytes);
    if (task.is_send)
        buffer_fill(&task.buffer, task.seed);
    task.handle = (task.is_send ? QMP_declare_send_to
                                : QMP_declare_receive_from)(task.buffer.msgmem, task.peer, 0);
    round->tasks[round->task_count++] = task;
}

static void draw_messages(struct round *round, uint64_t *common, uint64_t *own)
{
    for (size_t i = 0; i < MESSAGES; i++) {
        int from = (int)random_below(common, (size_t)ranks);
        int to = (int)random_below(common, (size_t)ranks);
        struct task task = {.message_bytes = random_length(common)};

        task.seed = random_next(common);
        task.peer = from;
        if (to == rank)
            add_task(round, own, task);
        task.is_send = true;
        task.peer = to;
        if (from == rank)
            add_task(round, own, task);
    }
}

/* Neighbours in different match queues may change places. */
static void shuffle_tasks(struct round *round, uint64_t *own)
{
    for (size_t swaps = random_below(own, 5000); swaps && round->task_count > 1; swaps--) {
        struct task *pair = &round->tasks[random_below(own, round->task_count - 1)];
        struct task first = pair[0];

        if (first.is_send != pair[1].is_send || first.peer != pair[1].peer) {
            pair[0] = pair[1];
            pair[1] = first;
        }
    }
}

static void start_tasks(struct round *round, uint64_t *own)
{
    for (size_t next = 0; next < round->task_count;) {
        QMP_msghandle_t parts[5];
        int count = 0;

        for (size_t wanted = 1 + random_below(own, COUNT_OF(parts));
             wanted && next < round->task_count; wanted--)
            parts[count++] = round->tasks[next++].handle;
        QMP_msghandle_t handle = count == 1 ? parts[0] : QMP_declare_multiple(parts, count);

        CHECK_OK(QMP_start(handle));
        round->handles[round->handle_count++] = handle;
        for (size_t polls = random_below(own, 2) * random_below(own, 100); polls; polls--)
            QMP_is_complete(round->handles[random_below(own, round->handle_count)]);
    }
}

static void finish_tasks(struct round *round, uint64_t *own)
{
    while (round->handle_count) {
        QMP_msghandle_t *chosen = &round->handles[random_below(own, round->handle_count)];

        CHECK_OK(QMP_wait(*chosen));
        QMP_free_msghandle(*chosen);
        *chosen = round->handles[--round->handle_count];
    }
    for (size_t i = 0; i < round->task_count; i++) {
        struct task *task = &round->tasks[i];

        buffer_check(&task->buffer, task->seed, task->message_bytes);
        buffer_destroy(&task->buffer);
    }
}

static uint64_t number_from(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);

    return text ? strtoull(text, NULL, 10) : fallback;
}

TEST(random_traffic)
{
    uint64_t first = number_from("TEST_SEED", 1), rounds = number_from("TEST_ROUNDS", 20);

    for (uint64_t seed = first; seed < first + rounds; seed++) {
        uint64_t common = seed, own = seed_of(rank, seed);
        struct round round = {0};

        test_context("TEST_SEED=%llu", (unsigned long long)seed);
        draw_messages(&round, &common, &own);
        shuffle_tasks(&round, &own);
        start_tasks(&round, &own);
        if (random_below(&common, 3) == 0)
            CHECK_OK(QMP_barrier());
        finish_tasks(&round, &own);
    }
}
