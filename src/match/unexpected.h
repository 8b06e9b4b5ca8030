/* Copies of the frames that came before the send or receive that they are meant for. */
#pragma once

#include "match/match.h"

enum unexpected_state {
    UNEXPECTED_PLAIN,
    UNEXPECTED_ON_CREDITS, /* an eager message whose sender is still without its credits */
    UNEXPECTED_ON_BUDGET,  /* one that is charged to QMP_EARLY_BUDGET instead */
    /* The stages of an RTS; see proto/rndv_buffer.h. */
    UNEXPECTED_UNINDEXED, /* among the peer's `unindexed_rts` */
    UNEXPECTED_INDEXED,   /* where unexpected_find_rts finds it */
    UNEXPECTED_TO_BUFFER, /* in the peer's PEER_BUFFERING queue */
    UNEXPECTED_BUFFERING, /* there too, while `request` receives into `data` */
    UNEXPECTED_BUFFERED,
};

struct unexpected {
    struct seq_node match;
    struct peer *peer;
    struct match_queue *queue; /* NULL if it was never in one */
    struct frame *frame;
    struct block *frame_storage; /* if the frame does not fit in `short_frame` */
    enum unexpected_state state;
    bool is_dropped; /* while it was being buffered */
    union {
        struct list in_peer;
        struct hash_node in_index;
    };
    struct request *request;
    struct block *data;
    size_t data_bytes;
    uint64_t short_frame[12];
};

static inline const struct rndv_hdr *rndv_hdr_of(const struct unexpected *unexpected)
{
    return (const void *)unexpected->frame;
}

/* Allocates the first records, which a wait would otherwise do at an unpredictable time. */
bool unexpected_open(struct errmsg *err);

/* Running out of memory ends the job: a frame cannot be put back. */
struct unexpected *unexpected_copy(struct peer *peer, const struct frame *frame);
COLD _Noreturn void unexpected_out_of_memory(const struct peer *peer);

/* For an EAGER or RTS frame that has found no posted receive. `queue` may be NULL. */
void unexpected_add_message(struct peer *peer, struct match_queue *queue,
                            const struct frame *frame);

/* Takes the frame with this number out of the list, if it is there. */
struct unexpected *unexpected_claim(struct list *list, uint32_t seq);

/* Finds an RTS by the id of its send. It stays in its match queue, but is not found again. */
struct unexpected *unexpected_find_rts(struct peer *peer, uint32_t id);

/* A checksum is kept until its receive is complete, or is known never to start. */
void unexpected_add_checksum(struct match_queue *queue, uint32_t seq, uint32_t sum);
bool unexpected_take_checksum(struct match_queue *queue, uint32_t seq, uint32_t *sum);
void unexpected_drop_checksums(struct match_queue *queue, bool even_if_started);

void unexpected_free(struct unexpected *unexpected);
void unexpected_free_all(struct list *list);

/*
 * For a queue in which no further receive will start: drops the messages that were waiting for one,
 * and frees what their senders wait for or were charged.
 */
void unexpected_drop_unmatched(struct match_queue *queue);
