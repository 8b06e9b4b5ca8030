/* A modelled InfiniBand fabric: what all its ranks share. Times are in nanoseconds. */
#pragma once

#include "base/compiler.h"

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <sys/types.h>

enum { RANKS_MAX = 256, QPS_MAX = 1 << 20, CQS_MAX = 1 << 12 };
enum { KEYS_MAX = 1 << 18, REQUESTS_MAX = 1 << 22 };
enum { MTU = 4096, INLINE_MAX = 220, PIECES_MAX = 30, READS_MAX = 16 };
enum { GRH_BYTES = 40, FIRST_QP = 64 };

#define NEVER INT64_MAX

enum phase { REQUESTED, RESPONDING, LANDING, ACKNOWLEDGING, DONE };

/* A posted send or receive, and later its completion. */
struct request {
    struct request *next;       /* in a flow, the calendar, a receive queue or a completion queue */
    struct request *next_sent;  /* in its queue pair's send queue */
    struct request *receive;    /* the one that this send has met */
    struct pair *pair, *target; /* its own queue pair, and that of the other side */
    int64_t time;
    enum phase phase;
    struct ibv_wc completion;
    enum ibv_wr_opcode opcode;
    unsigned flags, serial, remote_key, target_number;
    uint64_t remote_address;
    size_t bytes, transmitted;
    size_t carried; /* bytes in `data`: a short payload, which then needs no system call */
    bool is_carried;
    int piece_count;
    struct ibv_sge pieces[PIECES_MAX];
    char data[INLINE_MAX + GRH_BYTES];
};

struct queue {
    struct request *first, *last;
    unsigned length;
};

/* Requests that one port transmits in order. A port serves its flows in turn. */
struct flow {
    struct queue queue;
    int port;
    int64_t free_at, last_landing;
};

struct completions {
    struct queue queue;
    unsigned capacity;
};

struct pair {
    unsigned number, remote_number;
    int port;
    enum ibv_qp_type type;
    enum ibv_qp_state state;
    struct ibv_qp_cap limits;
    bool signals_all;
    bool fails_on_rnr;        /* with any other `rnr_retry` than 0, it retries for ever */
    unsigned posted, retired; /* a slot is freed only by a polled completion */
    unsigned reads, reads_max, rnr_timer;
    int64_t retry_ns; /* all tries of a request together */
    struct request *first_sent, *last_sent;
    struct flow requests, responses;
    struct queue own_receives, *receives;
    struct completions *send_completions, *receive_completions;
};

struct key {
    uint32_t value; /* 0 if free */
    int port;
    unsigned access;
    uint64_t start, iova;
    size_t bytes;
};

struct port {
    _Alignas(CACHE_LINE) _Atomic int64_t clock; /* NEVER once its rank has exited */
    _Atomic uint64_t left_at; /* the cycle at which its rank left the model; 0 while inside */
    _Alignas(CACHE_LINE) pid_t process;
    int64_t sends_at, receives_at;
};

struct fabric {
    _Alignas(CACHE_LINE) atomic_flag lock;
    _Alignas(CACHE_LINE) _Atomic int64_t next_event;
    _Alignas(CACHE_LINE) atomic_int port_count;
    unsigned pair_count, queue_count, key_serial, request_count, active_count;
    struct request *spare, *calendar;
    struct flow *active[2 * QPS_MAX];
    struct port ports[RANKS_MAX];
    struct pair pairs[QPS_MAX];
    struct completions queues[CQS_MAX]; /* completion queues and shared receive queues */
    struct key keys[KEYS_MAX];
    struct request requests[REQUESTS_MAX];
};

struct parameters {
    double ns_per_byte; /* of the wire */
    double cpu_weight;  /* with which a rank's own code counts */
    int64_t wire_ns;    /* from adapter to adapter */
    bool is_real_time;
};

extern struct parameters parameters;
extern struct fabric *fabric;
extern int own_port;

/* Gives this process a port, unless it has one. */
void fabric_attach(void);

void fabric_lock(void);
void fabric_unlock(void);

/* Ends the process, for what an adapter would not allow or the model cannot hold. */
_Noreturn void violation(const char *format, ...) PRINTF_LIKE(1, 2);

static inline int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}
