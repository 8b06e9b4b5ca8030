/* The messages of one step, for the three ways of running steps: in turn, at once, and as a task.
 */
#pragma once

#include "coll/schedule.h"
#include "progress/progress.h"
#include "proto/proto.h"
#include "proto/rndv_rdma.h"

struct step_messages {
    struct message *send, *receive; /* either may be NULL */
    struct completion completion;
    uint64_t declaration_time; /* 0 until the wait has lasted; the highest once it is declared */
};

COLD _Noreturn void collective_out_of_memory(uint8_t tag);
COLD _Noreturn void collective_mismatch(const struct message *receive);

/* Ends the job if the message will never come, because only some ranks have gone on to finalize. */
COLD void collective_check_for_desertion(const struct message *receive);

/* That, and all else that a blocking collective does about a wait that lasts. */
COLD void collective_keep_watch(struct step_messages *step);

enum { TURNS_PER_WATCH = 256 };

/* Over all ranks this adds up to zero, if each declared sum was started by all of its members. */
extern int64_t declared_sum_balance;

/* NULL when out of memory. */
static inline struct message *step_message(struct comm *comm, uint8_t tag, int rank, bool is_send,
                                           struct span data, struct completion *completion)
{
    struct message_request request = {comm, rank, LANE_COLLECTIVE, is_send, tag};
    struct layout layout = layout_contiguous(data.start, data.bytes);

    return message_create(&request, &layout, completion);
}

static inline struct message *step_start_part(struct comm *comm, uint8_t tag, int rank,
                                              bool is_send, struct span data,
                                              struct completion *completion)
{
    if (rank == NOBODY)
        return NULL;
    struct message *message = step_message(comm, tag, rank, is_send, data, completion);

    if (unlikely(!message))
        collective_out_of_memory(tag);
    if (unlikely(message->exposure.cache_use))
        expose_at_start(message);
    completion->pending++;
    message_start(message);
    peers_flush();
    return message;
}

/* The send goes first: the receive is then set up while the data is in flight. */
static inline void step_start(struct step_messages *messages_of_step, struct comm *comm,
                              uint8_t tag, const struct step *step)
{
    struct completion *completion = &messages_of_step->completion;

    *completion = (struct completion){0};
    messages_of_step->declaration_time = 0;
    messages_of_step->send = step_start_part(comm, tag, step->to, true, step->send, completion);
    messages_of_step->receive =
        step_start_part(comm, tag, step->from, false, step->receive, completion);
}

static inline bool step_is_over(const struct step_messages *step)
{
    if (unlikely(step->completion.refused))
        collective_mismatch(step->completion.refused);
    return !step->completion.pending;
}

static inline void step_release(struct step_messages *step)
{
    if (step->send)
        message_destroy(step->send);
    if (step->receive)
        message_destroy(step->receive);
}

static inline void step_take_turn(struct step_messages *step, unsigned turns)
{
    if (unlikely(turns % TURNS_PER_WATCH == 0))
        collective_keep_watch(step);
    progress_turn();
}

static inline void step_await(struct step_messages *step)
{
    for (unsigned turns = 1; !step_is_over(step); turns++)
        step_take_turn(step, turns);
}

static inline void step_finish(struct step_messages *step)
{
    step_await(step);
    step_release(step);
}

/* What a step of a reduction does with the data that it has received. */
void step_compute(const struct step *step, const struct reduction *reduction);
