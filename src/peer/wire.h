/*
 * The frames that fill a transport's packets. docs/architecture.md shows them at work. Each starts
 * at a multiple of 8 bytes, and has the byte order of the host; init makes sure that ranks agree.
 */
#pragma once

#include "transport.h"

enum frame_type {
    /* These name a message by `match_id` and `seq`. */
    FRAME_EAGER = 1, /* a whole message */
    FRAME_RTS,       /* request to send: a rendezvous header */
    FRAME_CTS,       /* clear to send, so the sender is to move the data: a rendezvous header */
    FRAME_RTS_DROP, /* the receiver has freed the communicator; `flag` if the RTS came after that */

    /* These carry the `request_id` of an RTS or a CTS. */
    FRAME_BUFFER_REQ, /* the sender waits for nothing but this send, and others like it */
    FRAME_FRAGMENT,   /* with the sender's `copy_cost` */
    FRAME_LAST_FRAGMENT,
    FRAME_FIN,      /* the receiver is done with the send's buffer; the body has further ids */
    FRAME_FRAG_CTS, /* a CTS for the next part of the message; see accel/pipeline.h */
    FRAME_PUT_FIN,  /* the receive's buffer has been written up to `offset` */

    /* An RTS that answers the CTS whose id is in `offset`: the data can only go by FRAG_CTS. */
    FRAME_CTS_NACK,
    FRAME_FLUSH, /* means nothing; sending it has made an adapter read device memory */

    /* An offer; see peer/gpu_rail.h. Without a body it puts one off, or with `flag` refuses it. */
    FRAME_GPU_PORT,

    FRAME_CREDIT, /* so many eager `credits` are free again */

    FRAME_IPC_CLOSE, /* of the device memory with this `export_id`; see device/ipc_cache.h */
    FRAME_IPC_CLOSE_ACK,

    FRAME_COLL_CHECK,      /* the signature of collective `seq` on `comm_id`; `flag` if blocked */
    FRAME_COLL_CHECK_NACK, /* that communicator has been freed; `flag` if finalize has begun */

    FRAME_CHECKSUM, /* comes before the message with this `match_id` and `seq` */

    FRAME_OPEN_RTS, /* an RTS, and a CTS, that is to be kept as a channel */
    FRAME_OPEN_CTS,
    FRAME_READY, /* stands for those of these `channels`, whose `seq` have grown by `advance` */
    FRAME_TYPES
};

/* For messages of the program. A collective's frames name the operation. */
enum { COLL_OP_NONE = 0 };

struct frame {
    uint8_t type;
    union {
        uint8_t coll_op, flag;
    };
    uint16_t length; /* of the body that follows, without padding */
    union {
        uint32_t seq, request_id, credits, advance;
    };
    union {
        uint64_t match_id, comm_id, offset, copy_cost, export_id;
        struct {
            uint32_t offset, count; /* of adjacent headers in the table */
        } channels;
    };
};

_Static_assert(sizeof(struct frame) == PACKET_OVERHEAD, "a full packet is one frame");

enum rndv_key_type {
    KEY_NONE,       /* the data has to go in fragments */
    KEY_ADDRESS,    /* no key; `offset` is where a rank of the same host may read the buffer */
    KEY_REGION,     /* the transport's, one for each rail; `offset` is in that region */
    KEY_GPU_REGION, /* the same for device memory, which cannot take fragments */
    KEY_GPU_RAIL,   /* the same, but it has one key, which holds only on the GPU rail */
    KEY_UPPER,      /* a layered protocol's own, which the others take for none */
};

enum { RNDV_VECTORS_MAX = 128 };

/* An RTS or CTS: how long a buffer is, and how to reach it. Keys and then vectors follow it. */
struct rndv_hdr {
    struct frame frame;
    uint64_t bytes;
    uint64_t offset; /* of the layout's base; it wraps if that lies below the region */
    uint32_t request_id;
    uint8_t key_type;
    uint8_t key_words; /* of 8 bytes, in each */
    uint8_t key_count;
    uint8_t vector_count; /* 0: contiguous */
};

/*
 * A rank keeps the headers of a peer's channels in a ring of this length, one after the other as
 * they came. One that does not fit at the end goes to the start. Each overwrites the oldest.
 */
#define CHANNEL_TABLE_BYTES (8 * KIB)

/* What all members must agree on in one call of a collective. */
struct coll_signature {
    uint64_t bytes;
    int32_t root;
    uint32_t coll_op;
};

static inline size_t frame_footprint(size_t length)
{
    return sizeof(struct frame) + align_up(length, 8);
}
