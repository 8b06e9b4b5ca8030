/* The state that the files of the verbs transport share. */
#pragma once

#include "address.h"
#include "base/hash.h"
#include "base/list.h"
#include "base/slab.h"
#include "gate.h"
#include "port.h"
#include "thresholds.h"
#include "transport.h"

#define PACKET_PAYLOAD (8 * KIB)
#define PACKET_BYTES (PACKET_PAYLOAD + PACKET_OVERHEAD)
#define SLOT_BYTES (PACKET_PAYLOAD + CACHE_LINE)

/*
 * A failed completion has no valid opcode, so the work request's id says what it was: kind << 62 |
 * connection or slot << 32 | the sequence number of a request on its connection. That of a receive
 * ends in its slot's offset in bytes.
 */
enum work_kind { WORK_RECEIVE, WORK_SEND, WORK_SETUP, WORK_OWN_RECEIVE };

static inline uint64_t work_id(enum work_kind kind, uint32_t index, uint32_t serial)
{
    return (uint64_t)kind << 62 | (uint64_t)index << 32 | serial;
}

static inline enum work_kind work_kind_of(uint64_t id)
{
    return (enum work_kind)(id >> 62);
}

static inline uint32_t work_index_of(uint64_t id)
{
    return (uint32_t)(id >> 32) & ((UINT32_C(1) << 30) - 1);
}

/* A registered buffer for one outgoing packet, with its work request ready. */
struct send_slot {
    struct ibv_send_wr request;
    struct ibv_sge sges[2]; /* the slot itself, and the body of a zero-copy packet */
    struct send_slot *next;
};

/* An inline SEND that takes its body from where it is. */
struct short_send_request {
    struct ibv_send_wr request;
    struct ibv_sge sges[2];
    struct packet_head head;
};

struct receive_slot {
    struct ibv_recv_wr request;
    struct ibv_sge sge;
    struct verbs_conn *holder; /* in whose own receive queue it is, or NULL */
};

/* What the set-up method has found out about the way to the peer. */
struct route_to_peer {
    struct ibv_ah_attr path;
    enum ibv_mtu mtu;
    uint32_t send_psn, receive_psn;
};

/* The immediate of a SEND is a number of credits. That of an empty one may be a control word. */
enum {
    CONTROL_QP_NUMBER = (1 << 24) - 1, /* these three are an offer; see bulk.c */
    CONTROL_RECEIVING = 1 << 24,       /* alone, it only shows that the connection is up */
    CONTROL_BULK = 1 << 25,
    CONTROL_YIELD = 1 << 26,   /* the recalled credits have been given up */
    CONTROL_RECALL_SHIFT = 27, /* above this, so many credits are recalled; see window.h */
};

enum { HEARD_SINCE_PROBE = 1, HEARD_SINCE_REBALANCE = 2, HEARD_NOW = 3 };

/*
 * In set-up, each side goes one state further than the peer is known to be. A side may give up
 * until it has confirmed, and the other sends nothing before it knows that this is over.
 */
enum conn_state {
    CONN_CLOSED,    /* it has no queue pair */
    CONN_NEW,       /* the peer's queue pair is not known yet */
    CONN_RECEIVING, /* ours is connected, but the peer's may not be, and would drop a packet */
    CONN_CONFIRMED, /* both are connected, so ours is not destroyed without closing */
    CONN_UP,
    CONN_CLOSING, /* by this side; what has begun goes on */
};

enum close_step { CLOSE_DRAINING, CLOSE_SHUTTING, CLOSE_WAITING, CLOSE_READING, CLOSE_TELLING };

/* What one side tells the other in set-up. Each queue pair of a connection is a new generation. */
struct conn_request {
    uint64_t job_key; /* the receiver's */
    int32_t rank;
    uint32_t qp_number;
    uint32_t generation;
    uint32_t partner_generation; /* the one that it is connected to, from CONN_RECEIVING on */
    uint64_t gate_address;
    uint32_t gate_key;
    uint8_t credits;
    uint8_t reads_served;
    uint8_t state;
    uint8_t is_kept; /* the sender never closes it, and asks the same of the receiver */
};

struct verbs_conn {
    struct conn base;
    struct verbs *verbs;
    struct ibv_qp *qp;
    uint64_t work_id; /* of its requests, without the sequence number */
    struct hash_node by_qp_number;
    struct gate *gate;
    enum conn_state state;
    uint32_t received; /* the counterpart of the peer's `gate->counts.sent` */

    /* One credit stands for one receive slot of the other side. */
    int32_t credits; /* negative if more have been recalled than were at hand */
    uint32_t credits_to_return;
    uint32_t granted_credits; /* all that the peer has been granted */
    int32_t recalled_credits; /* that our next CONTROL_YIELD gives up */
    uint32_t control;         /* the word that is still to be sent, or 0 */

    /*
     * Sequence numbers of work requests. An adapter frees a request's place in the send queue only
     * when its completion, or a later one, has been polled.
     */
    uint32_t posted, signaled, retired, ping_serial;

    /* The chain that the next doorbell posts. */
    unsigned inline_packets; /* since the last flush */
    struct ibv_send_wr *first, *last;
    struct send_slot *reserved;
    struct send_slot *inlined;                    /* free again once the chain is posted */
    struct send_slot *in_flight, *last_in_flight; /* oldest first */
    struct list in_flush_list;
    bool needs_completion;
    bool has_failed; /* in a call that could not say so; the next flush does */

    uint8_t heard;
    bool is_neighbour, is_recalling, has_spare_window, has_tried_bulk;

    struct list pending_puts, pending_gets; /* also those that are for the bulk connection */
    struct list posted_transfers;
    struct list held_transfers;        /* until the connection is up again */
    size_t backlog, chained_bytes;     /* of transfers that are under way; of those in the chain */
    uint32_t read_lead, read_lead_max; /* READs that have gone ahead of WRITEs */

    /* See bulk.h. */
    struct verbs_conn *owner;   /* of a bulk connection; else itself */
    struct verbs_conn *bulk;    /* NULL until it has first been open */
    struct verbs_conn *carrier; /* of its transfers: itself, or the bulk connection */

    struct short_send_request short_send;
    struct ibv_send_wr empty_request;

    struct hash_node by_rank;
    struct verbs_address peer;
    struct route_to_peer route;
    uint16_t pkey_index;
    bool knows_address; /* a connection that the peer began through librdmacm starts without it */

    uint32_t generation;
    struct conn_request partner; /* the request that the queue pair is connected by */
    struct conn_request request; /* the peer's latest */
    bool has_request;            /* which is still to be acted on */
    bool has_answered;           /* it has been CONN_RECEIVING in this generation */
    bool has_been_up;            /* likewise */
    struct list in_open, in_connecting, in_queue;
    uint64_t retry_time, unanswered_time;
    unsigned attempts;
    void *setup_state;

    struct {
        uint64_t deadline; /* 0 unless one is under way */
        uint64_t attempt_time;
        unsigned errors;
    } resolution;

    /* See conn_cache.c. */
    uint32_t empty_packets; /* of those sent and received */
    struct {
        uint32_t traffic;
        uint64_t last_time, last_busy_time;
        unsigned failures; /* generations in a row that were evicted unused */
        bool is_ours;      /* this generation began without a request of the peer's */
        bool is_kept_for_peer;
    } use;

    struct {
        enum close_step step;
        uint32_t serial; /* of the step's last request */
        uint64_t start_time, read_time;
        unsigned interruptions; /* closes in a row that have cut transfers short */
        bool is_interrupting;
        bool is_count_final; /* no transfer of the peer's will add to what it has sent */
        bool is_peer_gone;
    } closing;
};

/* What this device's queue pairs were found to allow. */
struct qp_caps {
    uint32_t depth;
    uint32_t inline_bytes;
    uint32_t sges;      /* per SEND or WRITE */
    uint32_t read_sges; /* per READ */
};

struct queue_sizes {
    uint32_t depth;           /* of a send queue, at most */
    uint32_t credits;         /* of a connection that has a full window */
    uint32_t initial_credits; /* of any other */
    uint32_t conns, windows;  /* that there are receive slots for */
    uint32_t conns_max, windows_max, bulk_conns_max;
    uint32_t spare_windows; /* how many more may go to peers that are no neighbours */
    uint32_t receive_slots, send_slots;
    uint32_t receive_slots_max; /* with those for `conns_max` and `windows_max` */
};

/* Receive slots that have been added later. */
struct slot_extension {
    struct ibv_mr *mr;
    struct slot_extension *next;
};

struct verbs {
    struct iface base;
    struct ibv_cq *cq;
    struct ibv_srq *srq; /* or NULL; see own_receives.h */
    bool was_cq_empty;   /* at the last poll */
    struct qp_caps caps;
    struct thresholds thresholds;
    struct send_slot *free_slots;
    struct receive_slot *receive_slots;
    struct ibv_recv_wr *consumed; /* slots of earlier polls' packets, to be posted again */
    int refill_countdown;         /* arrivals until a refill, even if more are waiting */
    struct list flush_list;       /* connections that a poll has given something to send */
    struct list finished_transfers;
    struct verbs_conn **conns; /* all that there have been */
    uint32_t conn_count;
    struct hash_table by_qp_number, by_rank;

    struct ibverbs api;
    struct port port;
    struct verbs_address address;
    const struct settings *settings;
    int rank, size;
    struct ibv_pd *pd;
    struct ibv_td *thread_domain;
    struct ibv_pd *unlocked_pd; /* for queue pairs; `pd` itself without a thread domain */

    struct queue_sizes sizing;
    struct send_slot *send_slots;
    struct ibv_recv_wr *spare_receives;
    char *buffers;
    size_t buffer_bytes;
    struct ibv_mr *buffers_mr;
    struct slot_extension *extensions;
    size_t lock_limit, lock_share, locked_bytes; /* the process's limit; this port's part of it */
    size_t port_count, host_ranks;
    struct ibv_comp_channel *channel; /* NULL unless a progress thread sleeps on it */
    struct slab regions, transfers;

    const struct setup *setup;
    void *setup_state;
    struct gate *gates; /* one for each connection that may be open */
    struct ibv_mr *gates_mr;
    struct list open, connecting;  /* both without bulk connections */
    struct list wanted, requested; /* closed ones that wait for room, for us or for the peer */
    uint32_t open_count, window_count, bulk_count, kept_for_peers;
    bool needs_scan; /* at the next tick */

    /* The first clock stands while the program computes, and the second without traffic too. */
    uint64_t polled_time, busy_time;
    uint64_t scan_time, admission_time; /* by the first */
    uint64_t tick_time;
    uint64_t next_event_check, next_probe, next_rebalance;
    uint64_t port_down_time; /* 0 while it is active */
    bool is_fork_safe, has_warned_of_silence;
    bool lacks_windows; /* some neighbour has found none */
};

static inline struct verbs *verbs_of(struct iface *iface)
{
    return container_of(iface, struct verbs, base);
}

static inline struct verbs_conn *conn_of(struct conn *conn)
{
    return container_of(conn, struct verbs_conn, base);
}
