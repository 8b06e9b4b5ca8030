#include "handle/linger.h"

#include "base/clock.h"
#include "base/counters.h"
#include "progress/progress.h"
#include "proto/rndv.h"

#define LINGER_TIME_MAX (50 * MICROSECOND)
#define ASSUMED_PING_TIME (2 * MICROSECOND)

/* An RTS and a CTS take a second pass through both hosts, and the peer's start, beyond a ping. */
#define HOST_TIME (2 * MICROSECOND)

enum {
    PINGS = 3,             /* to each peer; the quickest counts */
    GAP_LINGERS = 8,       /* a start that follows sooner can linger for both */
    BURST_STARTS_MAX = 64, /* later ones share their history */
    FOLLOWED_TO_SKIP = 2,
};

/*
 * A burst is the starts between two waits. It should linger once, at its end, and again only before
 * a long computation. Programs repeat their bursts even where they make new handles for each, so a
 * start does as was right the last times for its place in the burst.
 */
static struct {
    unsigned turns;       /* of the progress loop, at the last start */
    unsigned place;       /* of that start */
    uint64_t follow_time; /* a start before this follows it closely; 0 if that does not matter */
    unsigned times_followed[BURST_STARTS_MAX];
} burst;

void linger_begin(void)
{
    bool is_same_burst = burst.turns == progress_turns;
    unsigned *followed = &burst.times_followed[burst.place];

    if (burst.follow_time && is_same_burst && clock_now() < burst.follow_time)
        *followed += *followed < FOLLOWED_TO_SKIP;
    else if (burst.follow_time)
        *followed = 0;
    burst.follow_time = 0;
    burst.turns = progress_turns;
    burst.place = is_same_burst ? burst.place + (burst.place + 1 < BURST_STARTS_MAX) : 0;
}

static uint64_t linger_time_for(const struct peer *peer)
{
    uint64_t ping_time = peer->pings ? peer->ping_time : ASSUMED_PING_TIME;

    return min_size(ping_time + ping_time / 4 + HOST_TIME, LINGER_TIME_MAX);
}

/* The peer's adapter answers, so this does not depend on what the peer is doing. */
static COLD void ping(struct peer *peer, uint64_t deadline)
{
    uint64_t start = clock_now(), now = start;

    if (peer->conn->is_pinging)
        return;
    if (!peer->transport->ping(peer->conn))
        peer_failed(peer);
    if (!peer->conn->is_pinging)
        return;
    for (; peer->conn->is_pinging && now < deadline; now = clock_now())
        progress_poll();
    if (!peer->pings++ || now - start < peer->ping_time)
        peer->ping_time = now - start;
}

static struct peer *peer_at(const struct list *node)
{
    return request_of_node(node)->peer;
}

/* One peer at a time, so that no start is held up by many. */
static void ping_one(uint64_t now)
{
    list_for_each(node, &rndv_unanswered) {
        if (unlikely(peer_at(node)->pings < PINGS)) {
            ping(peer_at(node), now + LINGER_TIME_MAX);
            return;
        }
    }
}

static NOINLINE void linger(void)
{
    uint64_t time = linger_time_for(peer_at(rndv_unanswered.previous));
    uint64_t start = clock_now(), now = start;

    if (burst.times_followed[burst.place] < FOLLOWED_TO_SKIP) {
        counter_add(COUNTER_LINGERS, 1);
        ping_one(start);
        list_for_each(node, &rndv_unanswered)
            time = max_size(time, linger_time_for(peer_at(node)));
        /* The clock comes first: a rank that has lost its core still takes what came in time. */
        for (bool is_late = false; !is_late && !list_is_empty(&rndv_unanswered);) {
            is_late = (now = clock_now()) >= start + time;
            progress_drain();
        }
        list_for_each_safe(node, &rndv_unanswered)
            list_remove(node);
    }
    burst.follow_time = now + GAP_LINGERS * time;
}

INLINED_WHEN_JOINED void linger_end(void)
{
    if (!list_is_empty(&rndv_unanswered))
        linger();
}
