/*
 * One declared send or receive, and the protocol that runs it. All that can be decided or built
 * ahead is, at the declaration; the request is then started any number of times.
 */
#pragma once

#include "dt/iter.h"
#include "job/job.h"
#include "match/unexpected.h"
#include "mem/memreg.h"
#include "peer/packet.h"

struct request;

/* How the data has travelled. */
enum data_path { PATH_EAGER, PATH_GET, PATH_PUT, PATH_FRAGMENTS, PATH_BUFFERED, DATA_PATHS };

/*
 * A protocol. The sender alone decides between eager and rendezvous, so each receive takes an EAGER
 * frame or an RTS; and each rendezvous falls back to fragments, so the two sides need not agree.
 */
struct proto {
    /* Optional. Sets up its state and the flags, or declines the request with nothing changed. */
    bool (*init)(struct request *request);
    /* Optional. Undoes that. */
    void (*release)(struct request *request);
    /* With REQUEST_PREPARES: before each start, and before those of the whole handle. */
    void (*prepare)(struct request *request);
    /* The request has its sequence number. */
    void (*start_send)(struct request *send);
    void (*start_recv)(struct request *recv);
    /* Adds the RTS or CTS that describes the buffer. False if the connection is full. */
    bool (*add_hdr)(struct request *request, enum frame_type type);
    /* For a receive that has accepted the RTS: gets the data, or answers with a CTS. */
    void (*on_rts)(struct request *recv, const struct rndv_hdr *rts);
    /* For a CTS that is long enough: moves the data. */
    void (*on_cts)(struct request *send, const struct rndv_hdr *cts);

    /* Only for requests with `upper`, whose buffers the CPU cannot touch. */
    /* Takes the whole message, which the receive has accepted, and completes that in time. */
    void (*deliver)(struct request *recv, const void *data, enum data_path path);
    void (*on_complete)(struct request *request, enum data_path path);
};

/* Bits, so that an assertion can name several. docs/architecture.md has the diagram. */
enum request_state {
    REQUEST_IDLE = 1 << 0,
    REQUEST_POSTED = 1 << 1,  /* a receive that waits for EAGER or RTS */
    REQUEST_MATCHED = 1 << 2, /* it has its partner's frame, and has not acted on it yet */
    EAGER_PENDING = 1 << 3,   /* those that are pending wait for room for that frame */
    RNDV_RTS_PENDING = 1 << 4,
    RNDV_RTS_SENT = 1 << 5, /* it waits for CTS or FIN */
    RNDV_CTS_PENDING = 1 << 6,
    RNDV_CTS_SENT = 1 << 7,     /* it waits for the sender to move the data */
    RNDV_TRANSFERRING = 1 << 8, /* an adapter, a GPU, a thread or the kernel is moving it */
    RNDV_FRAGMENTING = 1 << 9,
    RNDV_FIN_PENDING = 1 << 10,
    REQUEST_FLUSHING = 1 << 11, /* the transport still holds its last frame */
    REQUEST_RESERVED = 1 << 12, /* a layered protocol has its number, and starts it later */
    RNDV_PIPELINING = 1 << 13,  /* further requests move its parts; see accel/pipeline.h */
};

enum request_flags {
    REQUEST_RDMA = 1 << 0,      /* so an RTS or CTS that is already here saves it a trip */
    REQUEST_COPIES = 1 << 1,    /* the CPU moves its data, after the handle's other starts */
    REQUEST_EARLY_CTS = 1 << 2, /* a receive that sends its CTS without waiting for the RTS */
    REQUEST_CACHED = 1 << 3,    /* rndv_reg_validate comes before its `prepare` */
    REQUEST_PREPARES = 1 << 4,
    REQUEST_INTERNAL = 1 << 5,     /* the library's own, which takes no sequence number */
    REQUEST_WATCHED = 1 << 6,      /* by the observer, its completion's hook or its protocol */
    REQUEST_PERSISTENT = 1 << 7,   /* it has been started before, and uses a channel */
    REQUEST_LINGERS = 1 << 8,      /* a send whose data would move by itself after a CTS */
    REQUEST_BULK = 1 << 9,         /* it waits for its CTS, while later sends keep the link busy */
    REQUEST_IN_MULTIPLE = 1 << 10, /* with others, of one that repeats */
    REQUEST_ON_GPU = 1 << 11,
    REQUEST_MAY_BE_BUFFERED = 1 << 12, /* it has sent BUFFER_REQ; whoever reads this clears it */
};

/* Counts the running requests of a handle, or of a collective's round. */
struct completion {
    size_t pending;
    struct hook *hook;         /* woken when one completes; set before they are created */
    struct request *truncated; /* the first receive that has met a message it could not take */
    size_t truncated_bytes;    /* of that message */
    uint8_t truncated_coll_op;
};

/* Our side of a channel; see channel.h. */
struct channel {
    uint64_t position; /* of the header in the peer's table, which may since have overwritten it */
    uint32_t seq;      /* that the header there has now */
    uint32_t bytes;
};

struct request {
    const struct proto *proto;
    struct peer *peer;
    struct match_queue *queue;
    struct completion *completion;
    struct request *next; /* of its handle or schedule */
    struct layout layout;
    struct seq_node match;
    struct pending pending; /* its node also serves the other queues of the progress loop */
    size_t length;          /* of the message that a receive has accepted */
    enum request_state state;
    uint16_t flags; /* enum request_flags */
    uint8_t coll_op;
    bool is_send, is_programs_recv;
    bool may_overdraw; /* it goes eagerly even without credits */
    uint8_t path;      /* enum data_path; while it is transferring, pending or flushing */
    uint8_t axis;      /* in the plus and minus queues, for reports */
    void *upper;       /* the state of a protocol that is layered on one of this folder, or NULL */

    struct channel channel;

    /* Any request can come to a rendezvous in fragments. */
    struct {
        struct unexpected *matched; /* what it has found at its start */
        uint32_t remote_id;
        uint8_t transfers_left; /* of our own */
        uint8_t imms;           /* that have come of the peer's stripes */
        size_t offset;          /* how much has been moved */
        union {
            struct iter iter;
            struct pipeline *pipeline; /* while it is pipelining */
        };
    } rndv;
    union {
        struct {
            uint32_t short_head; /* the type, operation and length in a short message's frame */
        } eager;
        struct {
            struct memreg reg;
            struct transfer *transfer;
            struct multirail *rails;      /* if it is registered on further rails too */
            struct remote_layout *remote; /* that the transfers are for; NULL if contiguous */
            uint8_t cache_lookups;        /* up to 2 */
        } rdma;
        struct {
            struct memreg reg;
            uint64_t cma_address;    /* in the sender's process */
            struct put_class *class; /* if times decide which side copies, else NULL */
        } shm;
    };
};

enum { AXIS_UNKNOWN = UINT8_MAX };

/* Whatever watches from above: statistics, checksums and stall reports. */
struct observer {
    void (*on_start)(struct request *request); /* this and the next are both set, or both NULL */
    void (*on_complete)(struct request *request, enum data_path path);
    void (*on_stall)(const struct completion *awaited);
    /* Optional. The parts of a request with `upper`, in order, while each is in host memory. */
    void (*on_staged)(struct request *request, size_t offset, const void *data, size_t bytes);
};

extern struct observer observer;

/* A request's index here is its id on the wire. */
extern struct slab requests;

/* Unless the connections are closed, it must be idle. */
void request_destroy(struct request *request);

static ALWAYS_INLINE void request_set_state(struct request *request, UNUSED unsigned from,
                                            enum request_state to)
{
    assert(request->state & from);
    request->state = to;
}

/* The number fixes which message of the peer this one meets. */
static inline void request_take_seq(struct request *request)
{
    request->match.seq = match_take_seq(request->queue, request->is_send);
}

/* For one that has its number. */
static inline void request_start(struct request *request)
{
    (request->is_send ? request->proto->start_send : request->proto->start_recv)(request);
}

void request_notify_start(struct request *request);
void request_notify_completion(struct request *request, enum data_path path);

/*
 * A protocol calls one of these two when the message is about to go to the wire. A send that does
 * not complete at once, it then also counts in the completion.
 */
static ALWAYS_INLINE void request_begin_send(struct request *send)
{
    job.in_flight += send->coll_op == COLL_OP_NONE;
    if (unlikely(send->flags & REQUEST_WATCHED))
        request_notify_start(send);
}

static ALWAYS_INLINE void request_begin_recv(struct request *recv)
{
    request_set_state(recv, REQUEST_IDLE, REQUEST_POSTED);
    recv->completion->pending++;
    if (unlikely(recv->flags & REQUEST_WATCHED))
        request_notify_start(recv);
}

static ALWAYS_INLINE void request_complete(struct request *request, enum data_path path)
{
    assert(request->completion->pending && !list_is_linked(&request->pending.node));
    job.in_flight -= request->is_programs_recv;
    request_set_state(request, ~(unsigned)(REQUEST_IDLE | REQUEST_RESERVED), REQUEST_IDLE);
    request->completion->pending--;
    if (unlikely(request->flags & REQUEST_WATCHED))
        request_notify_completion(request, path);
}

void request_await_flush(struct request *request, enum data_path path);

/* For one whose last frame is in the open packet. Its peer must not depend on our next call. */
static ALWAYS_INLINE void request_complete_when_sent(struct request *request, enum data_path path)
{
    if (unlikely(request->peer->may_hold_packets))
        request_await_flush(request, path);
    else
        request_complete(request, path);
}

COLD void request_truncate(struct request *recv, uint8_t coll_op, size_t bytes);

/* The program's receives may be longer than their messages; a collective's may not. */
static inline bool request_accept(struct request *recv, uint8_t coll_op, size_t bytes)
{
    size_t room = recv->layout.bytes;
    bool fits =
        coll_op == recv->coll_op && (bytes == room || (bytes < room && coll_op == COLL_OP_NONE));

    recv->length = bytes;
    if (unlikely(!fits))
        request_truncate(recv, coll_op, bytes);
    return likely(fits);
}

/* Completes a receive from a whole message that is in this rank's memory. */
static ALWAYS_INLINE void request_deliver(struct request *recv, uint8_t coll_op, const void *data,
                                          size_t bytes, enum data_path path)
{
    assert(recv->state & (REQUEST_POSTED | RNDV_CTS_SENT | REQUEST_MATCHED));
    if (request_accept(recv, coll_op, bytes)) {
        if (unlikely(recv->upper)) {
            recv->proto->deliver(recv, data, path);
            return;
        }
        layout_unpack(&recv->layout, data, bytes);
    }
    request_complete(recv, path);
}

/* Takes a send out of its queue's `sends`, or a receive out of `posted`, if it is there. */
static inline void request_unmatch(struct request *request)
{
    seq_list_remove(request->is_send ? &request->queue->sends : &request->queue->posted,
                    &request->match);
}

static inline struct request *request_find(struct seq_list *list, uint32_t seq)
{
    struct seq_node *match = seq_list_find(list, seq);

    return match ? container_of(match, struct request, match) : NULL;
}

/* The posted receive that an EAGER or RTS frame is for. Without one, the frame is unexpected. */
static ALWAYS_INLINE struct request *request_match(struct peer *peer, const struct frame *frame)
{
    struct match_queue *queue = match_queue_for(peer, frame);
    struct request *recv = likely(queue) ? request_find(&queue->posted, frame->seq) : NULL;

    if (likely(recv))
        seq_list_remove(&queue->posted, &recv->match);
    else
        unexpected_add_message(peer, queue, frame);
    return recv;
}

/* Posts a receive, or else takes its unexpected message. Returns an RTS, for the caller to free. */
static ALWAYS_INLINE struct unexpected *request_post(struct request *recv)
{
    struct match_queue *queue = recv->queue;
    struct unexpected *message;

    request_begin_recv(recv);
    if (likely(list_is_empty(&queue->unexpected)) ||
        !(message = unexpected_claim(&queue->unexpected, recv->match.seq))) {
        seq_insert(&queue->posted.list, &recv->match);
        return NULL;
    }
    const struct frame *frame = message->frame;

    job.in_flight += recv->is_programs_recv;
    request_set_state(recv, REQUEST_POSTED, REQUEST_MATCHED);
    if (frame->type == FRAME_RTS)
        return message;
    request_deliver(recv, frame->coll_op, frame + 1, frame->length, PATH_EAGER);
    unexpected_free(message);
    return NULL;
}

/* The request that a peer's frame names. An id of none in that state ends the job. */
static inline struct request *request_of_id(struct peer *peer, uint32_t id,
                                            enum request_state expected)
{
    struct request *request = slab_find(&requests, id);

    if (unlikely(!request || request->peer != peer || request->state != expected))
        protocol_error(peer, "an answer to a message that does not wait for one");
    return request;
}

static inline struct request *request_of_node(const struct list *node)
{
    return container_of(node, struct request, pending.node);
}

/* From the lowest byte of its buffer to the highest. */
static inline struct memory_range request_span(const struct request *request)
{
    struct extent extent = layout_extent(&request->layout);

    return (struct memory_range){address_at(request->layout.base, extent.low),
                                 (size_t)(extent.high - extent.low), MEMORY_HOST, .file = -1};
}

static inline struct comm *request_comm(const struct request *request)
{
    return match_queue_owner(request->queue)->comm;
}
