/*
 * A receive in private memory may have the kernel copy from its sender's private memory, where the
 * ring would take two copies. Whether the kernel allows that, and whether it is faster, is found by
 * trying: it pins each page first, so two copies through a shared cache often win. A receive that
 * the kernel turns down invites its sender as any other does.
 */
#pragma once

#include "base/list.h"

/* Below this, the system call alone costs more than a second copy. */
#define SINGLE_COPY_BYTES_MIN (32 * KIB)

/* One for each power of two from there on; the last is for all longer messages too. */
enum { SINGLE_COPY_CLASSES = 10 };

/* For the messages from one peer. */
struct single_copies {
    struct list receives; /* that are being copied */
    bool are_allowed;     /* until the kernel has refused one */
    struct single_copy_class {
        uint32_t messages;
        uint32_t kernel_cost, ring_cost; /* see gauge.h */
    } classes[SINGLE_COPY_CLASSES];
};

struct announcement;
struct message;
struct peer;

/* For a receive that has accepted the offer. False if the data had better come through the ring. */
bool single_copy_begin(struct message *receive, const struct announcement *offer);

/* For one that has had its last chunk, with what its sender's copies have cost. */
void single_copy_note_ring(const struct message *receive, uint64_t senders_cost);

/* Copies some of what is due from this peer; false if there is nothing. */
bool single_copies_advance(struct peer *peer);
