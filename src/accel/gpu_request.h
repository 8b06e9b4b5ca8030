/*
 * The device side of a message whose buffer resides on a GPU.
 *
 * The message's own layout is the staging buffer, so all of the protocol works as for host memory,
 * and the CPU never touches the device. The resident adds the copies before and after. Where it has
 * a shortcut, it steps in at the announcements, and the staging buffer stays unused:
 *
 *   direct   the adapter has the packed form registered, and its key is announced like any other
 *   shared   a send is offered with a key for CUDA IPC, and a receive on a GPU copies from there
 *
 * The other side need not have a shortcut, or a GPU.
 */
#pragma once

#include "accel/ipc_cache.h"
#include "accel/staging.h"
#include "proto/rndv_hdr.h"

enum resident_phase {
    RESIDENT_IDLE,
    RESIDENT_PACKING, /* a send with a shortcut */
    RESIDENT_STAGING, /* a send of one piece, which then goes like any from the host */
    RESIDENT_LAUNCHED,
    RESIDENT_RELAYING, /* an invited send, whose pieces go on as they reach the host */
    RESIDENT_FETCHING, /* a receive that copies from its sender's GPU */
    RESIDENT_LANDED,   /* a receive that waits for the handle's others, to be unpacked with them */
    RESIDENT_FINISHING,
};

struct resident {
    struct mirror mirror;
    struct message *message;
    struct exposure direct;
    struct export *export;
    struct transfer *pieces[PIECES_MAX]; /* of the staging buffer, for a relay by puts */

    /* The run that is under way. */
    enum resident_phase phase;
    struct list in_active;
    struct ticket gate;
    uint32_t mark;
    bool is_on_device;     /* what was received has bypassed the staging buffer */
    bool has_shown_device; /* its invitation has the direct key */
    struct import *import;
    struct parked *invite;
    size_t told_bytes;
};

/* ---- resident.c: what is settled at the declaration ---- */

/* NULL, with a fault, if memory cannot be had. */
struct resident *resident_create(const struct layout *layout, const struct gpu_memory *memory,
                                 struct errmsg *err);

static inline struct layout resident_staging(const struct resident *resident)
{
    return layout_contiguous(resident->mirror.staging->data, resident->mirror.layout.bytes);
}

/* Joins it to a message that has been planned on its staging buffer, and looks for a shortcut. */
void resident_attach(struct resident *resident, struct message *message);

/* A shortcut is of no use if the program has freed its buffer, and got another at the same address.
 */
void resident_check_identity(struct resident *resident);

/* At verbosity 2, once for each peer and outcome. `obstacle` is NULL for a shortcut. */
void resident_tell_path(struct peer *peer, const char *obstacle);

void resident_destroy(struct resident *resident);

static inline bool resident_has_shortcut(const struct resident *resident)
{
    return resident->direct.transfer || resident->export;
}

/* ---- resident_run.c: each run ---- */

extern struct list active_residents;

/* For messages that have their numbers: all packs first, so that they share a launch. */
void resident_prepare(struct message *message);
void resident_start(struct message *message);

/* Returns whether anything has happened. */
bool residents_advance(void);

bool residents_wait_for_a_gpu(void);

/* For the job's end: what has come is unpacked, although other receives of its handle never will.
 */
void residents_stop_waiting_for_one_another(void);

/* The hooks of the protocol. Each returns false to leave the matter to the staging buffer. */
bool resident_shows(struct message *message, struct shown_place *place);
bool resident_answers(struct message *message, const struct announcement *invite);
bool resident_fetches(struct message *message, const struct announcement *offer);

/* ---- relay.c ---- */

void relay_prepare(struct resident *resident);
void relay_release(struct resident *resident);
void relay_begin(struct resident *resident, const struct announcement *invite);
bool relay_advance(struct resident *resident);
