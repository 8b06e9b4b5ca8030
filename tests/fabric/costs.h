/* Round figures for a ConnectX adapter and one switch. docs/testing.md gives their standing. */
#pragma once

enum {
    POST_NS = 90,        /* CPU: one post with its doorbell */
    CHAINED_NS = 15,     /* CPU: each further request of a chain, and each posted receive */
    POLL_NS = 10,        /* CPU: one poll */
    COMPLETION_NS = 40,  /* CPU: each completion that it finds */
    CLOCK_READ_NS = 20,  /* CPU: one reading of the clock */
    REGISTER_NS = 16000, /* CPU: one registration; undoing it takes half as long */
    DOORBELL_NS = 150,   /* from the CPU to the adapter */
    FETCH_NS = 550,      /* the adapter reads host memory: a chain of requests, or a payload */
    REQUEST_GAP_NS = 60, /* between two requests of one queue pair */
    LANDING_NS = 300,    /* from the adapter into memory */
    RETRANSMIT_NS = 1000000,
};

#define FIRST_PACKET_NS_PER_BYTE 0.14 /* stored and forwarded on the way */
#define REGISTER_NS_PER_BYTE 0.06

enum { DEFAULT_GBPS = 100, DEFAULT_WIRE_NS = 230 };
