/*
 * The frames that fill a transport's packets. docs/architecture.md shows them at work.
 * Each starts at a multiple of 8 bytes, and has the byte order of the host; cards make sure that
 * ranks agree.
 */
#pragma once

#include "transport.h"

enum { WIRE_VERSION = 5 };

enum frame_type {
    /* These name a lane, and a message by its number on that lane. */
    FRAME_EAGER = 1, /* a whole message */
    FRAME_OFFER,     /* a send is ready: an announcement */
    FRAME_INVITE,    /* a receive is ready, and its sender is to move the data: an announcement */

    /* The receiver has freed the communicator. The tag says if the sender is to settle the offer.
     */
    FRAME_DISMISSAL,

    FRAME_PLEA, /* the sender waits for nothing but offers, one of which has the token `number` */

    /* These answer an announcement, and carry its token in `number`. */
    FRAME_CHUNK, /* `lane` is what the sender's copies cost; see gauge.h */
    FRAME_LAST_CHUNK,
    FRAME_DONE,   /* the receiver needs the offered buffer no more; its body has further tokens */
    FRAME_PLACED, /* the first `lane` bytes are in the invited buffer */
    FRAME_ALL_PLACED,

    FRAME_REFUND, /* `number` bytes of the eager allowance are free again */

    /* Of device memory whose export has the serial number `lane`; see sharing.h. */
    FRAME_REVOKE,
    FRAME_UNMAPPED,

    FRAME_DECLARATION, /* a struct call, the `number`th on the communicator `lane` */
    FRAME_ABSENCE,     /* its answer, if that has been freed; the tag says if finalize has begun */
};

/* Messages of the program. A collective's frames carry another tag, which names the operation. */
enum { TAG_PROGRAM = 0 };

/* With QMP_CHECKSUM, the body of an EAGER frame or an announcement ends with 4 more bytes. */
struct frame {
    uint8_t type;
    uint8_t tag;
    uint16_t length; /* of the body that follows, without padding */
    uint32_t number;
    uint64_t lane; /* the communicator's id plus the kind of lane */
};

_Static_assert(sizeof(struct frame) == PACKET_OVERHEAD, "a full packet is one frame");

/* Followed by a key for each rail, if the buffer can be reached, and then by the runs of its
 * layout. */
struct announcement_head {
    uint64_t bytes;
    /*
     * Of the layout's base in the region; it wraps if the base lies below. Without a key, the
     * address of a contiguous buffer that a rank of the same host may read, or 0.
     */
    uint64_t offset;
    uint32_t token;
    uint8_t key_words;     /* of 8 bytes, in each */
    uint8_t is_device_key; /* a struct device_key, and not the transport's */
    uint8_t key_count;
    uint8_t run_count; /* 0: contiguous */
};

enum { ANNOUNCED_RUNS_MAX = 128 };

/* The notice of a put is the invitation's token, below the number of further stripes. */
enum { IMM_TOKEN_BITS = 30, IMM_TOKEN_MASK = (1 << IMM_TOKEN_BITS) - 1 };

/* For a put that a frame will tell of. */
#define IMM_OF_NOTHING UINT32_MAX

_Static_assert(RAILS_MAX <= 1 << (32 - IMM_TOKEN_BITS), "a notice can count all stripes");

static inline uint32_t imm_of(uint32_t token, size_t stripes)
{
    return token | (uint32_t)(stripes - 1) << IMM_TOKEN_BITS;
}

/* Programs raised on MPI wait for sends up to this length before they start their receive. */
#define ABSORBED_BYTES_MAX (64 * KIB)

/*
 * How much a sender may have in eager messages that the receiver has not refunded, each charged
 * with the receiver's bookkeeping. Past it, messages are only offered.
 */
#define EAGER_ALLOWANCE (8 * MIB)
#define EAGER_REFUND_STEP (EAGER_ALLOWANCE / 4)

static inline size_t eager_charge(size_t bytes)
{
    return bytes + 256;
}

static inline size_t frame_footprint(size_t length)
{
    return sizeof(struct frame) + align_up(length, 8);
}
