/* The links that a rank tries in a check, and the three things that it does on them. */
#pragma once

#include "findings.h"
#include "transport.h"

#include <qmp.h>

#define SECONDS_FOR_AN_ANSWER 10

struct link {
    int peer;
    enum scope scope;
    bool is_dead; /* this side has given up on it */
    bool is_corrupt;
    bool is_striped; /* its long messages have gone over all its rails */
    char host[HOST_NAME_BYTES];
    size_t rail_count; /* 0 if no transport reaches the peer */
    const struct iface *rails[RAILS_MAX];
};

struct links {
    struct link *items;
    size_t count;
    size_t local_rank;
    /* One rank for each first port of a host measures speeds, and those take turns. */
    bool measures;
    size_t turn, turns;
};

/* Every rank calls it. Both ends of a link have it in their lists. */
void links_choose(struct links *links);

/* These run under the guard, and note what they find. They keep to deadlines of their own. */
void paths_try(void *own_links);
void speeds_measure(void *own_links);

/* Runs under the guard, whose deadline may end it in the middle of a collective. */
void collectives_try(void *nothing);

/* As in "a barrier"; NULL before the first. */
extern const char *collective_under_way;

void link_note_fault(const struct link *link, size_t rail, enum verdict verdict, unsigned step);

/* The length of all stripes but the last, as proto/multirail.c cuts them. */
static inline size_t stripe_bytes(size_t bytes, size_t rails)
{
    return align_up((bytes + rails - 1) / rails, CACHE_LINE);
}

/* One message. Signals have a communicator of their own, so they do not meet the data's receives.
 */
struct message {
    QMP_msgmem_t memory;
    QMP_msghandle_t handle;
};

enum message_kind { DATA_OUT, DATA_IN, SIGNAL_OUT, SIGNAL_IN };

/* It takes over the memory. */
struct message message_declare(const struct link *link, enum message_kind kind,
                               QMP_msgmem_t memory);
void message_free(struct message *message);

/* That there is none is fatal. */
void *allocate_zeros(size_t count, size_t bytes);
QMP_mem_t *allocate_shared_block(size_t bytes);
