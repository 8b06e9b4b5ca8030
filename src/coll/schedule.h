/* A collective, as one rank sees it: steps that each exchange two messages and then compute. */
#pragma once

#include "coll/coll.h"

enum { NOBODY = -1 };

/* Up and down a tree over 2^31 ranks. */
enum { STEPS_MAX = 2 * 31 + 2 };

struct span {
    char *start;
    size_t bytes;
};

enum step_action {
    STEP_KEEP,           /* the data stays where it was received */
    STEP_COMBINE_LOWER,  /* it is the lower operand for `target` */
    STEP_COMBINE_HIGHER, /* it is the higher operand for `target` */
};

struct step {
    int to, from;
    struct span send, receive;
    enum step_action action;
    char *target;
};

struct schedule {
    struct comm *comm;
    uint8_t tag;
    const struct reduction *reduction;
    size_t step_count;
    struct step steps[STEPS_MAX];
};

static inline void schedule_begin(struct schedule *schedule, struct comm *comm,
                                  enum collective collective)
{
    schedule->comm = comm;
    schedule->tag = (uint8_t)collective;
    schedule->reduction = NULL;
    schedule->step_count = 0;
}

static inline void schedule_add(struct schedule *schedule, struct step step)
{
    schedule->steps[schedule->step_count++] = step;
}

static inline void schedule_send(struct schedule *schedule, int to, struct span data)
{
    schedule_add(schedule, (struct step){.to = to, .from = NOBODY, .send = data});
}

static inline void schedule_receive(struct schedule *schedule, int from, struct span data)
{
    schedule_add(schedule, (struct step){.to = NOBODY, .from = from, .receive = data});
}

/* Adds the steps of `schedule->reduction`, or of a barrier. `scratch` is as long as the data. */
void schedule_reduction(struct schedule *schedule, struct span data, char *scratch);

void schedule_run(const struct schedule *schedule);
