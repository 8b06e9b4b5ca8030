#include "progress/progress.h"

#include "accel/ipc_cache.h"
#include "accel/progress.h"
#include "base/clock.h"
#include "handle/handle.h"
#include "job/job.h"
#include "job/lock.h"
#include "progress/idle.h"
#include "progress/watchdog.h"
#include "proto/copy_queue.h"
#include "proto/proto.h"
#include "proto/rndv_buffer.h"
#include "rte/rte.h"

#include <qmp.h>

#define TICK_INTERVAL MILLISECOND

enum { TURNS_PER_CLOCK_READING = 128, EXPRESS_POLLS_PER_TURN = 127, PASSES_PER_VISIT = 256 };

/* Of waits and polls, by the program's threads. */
static unsigned turns;
static bool is_ending;

struct list deferred_messages = LIST_EMPTY_AT(deferred_messages);

static inline void handle_frame(struct peer *peer, const struct frame *frame)
{
    if (likely(frame->type == FRAME_EAGER)) {
        receive_on_eager(peer, frame);
        return;
    }
    switch (frame->type) {
    case FRAME_OFFER:
        receive_on_offer(peer, frame);
        break;
    case FRAME_INVITE:
        send_on_invite(peer, frame);
        break;
    case FRAME_PLEA:
        absorption_on_plea(peer, frame);
        break;
    case FRAME_DISMISSAL:
        send_on_dismissal(peer, frame);
        break;
    case FRAME_CHUNK:
    case FRAME_LAST_CHUNK:
        receive_on_chunk(peer, frame);
        break;
    case FRAME_DONE:
        send_on_done(peer, frame);
        break;
    case FRAME_PLACED:
    case FRAME_ALL_PLACED:
        receive_on_placed(peer, frame);
        break;
    case FRAME_REVOKE:
        sharing_on_revoke(peer, frame);
        break;
    case FRAME_UNMAPPED:
        sharing_on_unmapped(peer, frame);
        break;
    case FRAME_REFUND:
        if ((peer->allowance += frame->number) > (ptrdiff_t)EAGER_ALLOWANCE)
            protocol_error(peer, "a refund for messages that were never sent");
        break;
    case FRAME_DECLARATION:
        call_on_declaration(peer, frame);
        break;
    case FRAME_ABSENCE:
        call_on_absence(peer, frame);
        break;
    default:
        protocol_error(peer, "a frame of an unknown type");
    }
}

static inline void handle_packet(struct peer *peer, const char *packet, size_t bytes)
{
    for (const char *end = packet + bytes; packet < end;) {
        const struct frame *frame = (const void *)packet;
        size_t left = (size_t)(end - packet);

        if (unlikely(left < sizeof *frame || left - sizeof *frame < frame->length))
            protocol_error(peer, "a frame that is longer than its packet");
        packet += min_size(frame_footprint(frame->length), left);
        handle_frame(peer, frame);
    }
}

static inline void handle_event(const struct iface *iface, const struct event *event)
{
    if (unlikely((unsigned)event->rank >= (unsigned)job.size))
        fatal(QMP_BAD_MESSAGE, "%s has delivered data from rank %d, which is not in the job",
              iface->transport->name, event->rank);
    if (likely(event->type == EVENT_PACKET)) {
        handle_packet(peer_of(event->rank), event->packet.data, event->packet.bytes);
    } else if (event->type == EVENT_IMMEDIATE) {
        receive_on_imm(peer_of(event->rank), event->imm);
    } else if (event->type == EVENT_TRANSFERRED) {
        struct message *message = event->owner;

        if (--message->transfers_left)
            return;
        if (message->is_send)
            message_finish(message, WAY_PUSHED);
        else
            receive_on_fetched(message);
    }
}

void progress_take_events(struct iface *iface, const struct event events[], int count)
{
    if (unlikely(count < 0))
        iface_failed(iface, iface->err_rank);
    /* UCX also stirs for its own keep-alive. */
    if (count > 1 || events->type != EVENT_ACTIVITY)
        vigil_note_event();
    for (int i = 0; i < count; i++)
        handle_event(iface, &events[i]);
    peers_flush();
}

static ALWAYS_INLINE bool poll_iface(struct iface *iface)
{
    struct event events[EVENTS_PER_POLL];
    int count = iface->transport->poll(iface, events);

    if (count)
        progress_take_events(iface, events, count);
    return count != 0;
}

static NOINLINE bool resume_deferred(void)
{
    bool resumed = false;

    list_for_each_safe(node, &deferred_messages) {
        struct message *message = container_of(node, struct message, in_queue);

        if (message->is_send)
            send_resume(message);
        else if (!receive_resume(message))
            continue;
        resumed = true;
    }
    return resumed;
}

static bool drain_backlog(struct peer *peer)
{
    bool sent = false;

    list_for_each_safe(node, &peer->backlog) {
        struct message *message = container_of(node, struct message, in_queue);

        list_remove(node);
        if (!(message->is_send ? send_emit(message) : receive_emit(message))) {
            list_insert_after(&peer->backlog, node);
            break;
        }
        sent = true;
    }
    return sent;
}

static bool finish_sent(struct peer *peer)
{
    if (list_is_empty(&peer->unsent) || peer->transport->holds_packets(peer->conn))
        return false;
    list_for_each_safe(node, &peer->unsent) {
        struct message *message = container_of(node, struct message, in_queue);

        list_remove(node);
        message_finish(message, message->way);
    }
    return true;
}

static bool serve_peer(struct peer *peer)
{
    bool moved = finish_sent(peer);

    if (peer_owes_refund(peer) &&
        peer_add_frame(peer, (struct frame){FRAME_REFUND, .number = (uint32_t)peer->refund}))
        peer->refund = 0;
    /* The backlog goes first, so that a long stream holds up no handshake and no barrier. */
    moved |= drain_backlog(peer);
    moved |= absorptions_advance(peer);
    moved |= single_copies_advance(peer);
    parked_send_dismissals(peer);
    if (list_is_empty(&peer->backlog))
        moved |= send_chunks(peer);
    if (list_is_empty(&peer->backlog) && list_is_empty(&peer->streams) &&
        list_is_empty(&peer->unsent) && list_is_empty(&peer->absorbable) &&
        list_is_empty(&peer->absorbing) && list_is_empty(&peer->dismissed) &&
        list_is_empty(&peer->single_copies.receives) && !peer_owes_refund(peer))
        list_remove(&peer->in_busy);
    return moved;
}

static NOINLINE bool serve_busy_peers(void)
{
    bool moved = false;

    list_for_each_safe(node, &peers.busy)
        moved |= serve_peer(container_of(node, struct peer, in_busy));
    return moved;
}

static ALWAYS_INLINE bool listen(void)
{
    bool heard = false;

    for (size_t i = 0; i < peers.connected_count; i++)
        heard |= poll_iface(peers.connected[i]);
    return heard;
}

bool progress_listen(void)
{
    return listen();
}

bool progress(void)
{
    bool moved = false;

    if (unlikely(!list_is_empty(&deferred_messages))) {
        moved = resume_deferred();
        peers_flush();
    }
    bool heard = listen();

    if (unlikely(!list_is_empty(&chores.running))) {
        moved |= chores_advance();
        peers_flush();
    }
    if (unlikely(device_work_is_pending()))
        moved |= device_work_advance();
    if (unlikely(!list_is_empty(&peers.busy))) {
        moved |= serve_busy_peers();
        peers_flush();
    }
    if (unlikely(!list_is_empty(&ready_tasks))) {
        moved |= tasks_advance();
        peers_flush();
    }
    if (unlikely(moved))
        vigil_note_event();
    return moved || heard;
}

/* Timers, and first contacts on interfaces that have no connection yet. */
static NOINLINE void tick(uint64_t now)
{
    static uint64_t next_time;

    if (now < next_time)
        return;
    next_time = now + TICK_INTERVAL;
    for (size_t i = 0; i < job.iface_count; i++) {
        struct iface *iface = job.ifaces[i];

        poll_iface(iface);
        if (iface->transport->tick && !iface->transport->tick(iface, now))
            iface_failed(iface, iface->err_rank);
    }
    device_work_tick(now);
    handles_reap_orphans();
    if (regcache_has_work())
        regcache_progress();
    vigil_keep(now);
}

/* A peer may be stuck in an MPI call that needs this rank's MPI to move. */
static void rest(uint64_t now, enum idle_manner manner)
{
    vigil.has_waited = true;
    rte_progress();
    idle_rest(now, manner);
}

bool progress_is_quiet(void)
{
    for (size_t i = 0; i < job.iface_count; i++) {
        struct iface *iface = job.ifaces[i];

        bool is_deaf = iface->transport->arm && iface->descriptor < 0;

        if (is_deaf || (iface->transport->is_quiet && !iface->transport->is_quiet(iface)))
            return false;
    }
    return list_is_empty(&deferred_messages) && list_is_empty(&peers.busy) &&
           list_is_empty(&chores.running) && list_is_empty(&ready_tasks) &&
           !device_work_needs_polling();
}

/* What came before an interface was armed is not announced, so one more pass has to follow. */
static bool listen_everywhere(bool arms)
{
    bool heard = false;

    for (size_t i = 0; i < job.iface_count; i++) {
        struct iface *iface = job.ifaces[i];

        if (arms && iface->descriptor >= 0)
            iface->transport->arm(iface);
        heard |= poll_iface(iface);
    }
    return heard;
}

void progress_only_transports(void)
{
    is_ending = true;
}

static void poll_and_ignore(void)
{
    struct event events[EVENTS_PER_POLL];

    for (size_t i = 0; i < job.iface_count; i++)
        if (job.ifaces[i]->transport->needs_thread)
            job.ifaces[i]->transport->poll(job.ifaces[i], events);
}

enum visit progress_visit(bool may_arm)
{
    static unsigned turns_at_last_visit;
    static int polls_at_last_visit;
    bool was_here = turns != turns_at_last_visit || peers.express_polls < polls_at_last_visit;
    unsigned passes = 0;

    if (is_ending) {
        poll_and_ignore();
        return VISIT_IN_VAIN;
    }
    turns_at_last_visit = turns;
    tick(clock_now());
    while (passes < PASSES_PER_VISIT && !lock_is_wanted() && progress())
        passes++;
    polls_at_last_visit = peers.express_polls;
    /* The program may be waiting for a stream that waits for a message. */
    if (device_work_needs_polling()) {
        vigil.has_waited = true;
        return VISIT_ON_CALL;
    }
    /* Arming now would cost the peers of a busy program a system call for each message. */
    if (was_here || lock_is_wanted())
        return VISIT_NOT_NEEDED;
    if (passes || listen_everywhere(may_arm))
        return VISIT_MOVED;
    return may_arm && progress_is_quiet() ? VISIT_ARMED : VISIT_IN_VAIN;
}

void progress_poll(const struct completion *completion)
{
    bool moved = progress();
    uint64_t now = clock_now();

    turns++;
    tick(now);
    if (moved)
        idle_end();
    else if (completion->pending)
        rest(now, IDLE_STAY_RUNNABLE);
}

static bool only_listens(void)
{
    return list_is_empty(&deferred_messages) && list_is_empty(&peers.busy) &&
           list_is_empty(&running_tasks) && list_is_empty(&chores.running) &&
           !device_work_is_pending() && !idle.is_crowded && !lock_is_wanted() && !ledger_is_on;
}

void progress_turn(void)
{
    static bool had_express_polls;
    /* They count as turns, or a program that lives on them would put off the timers. */
    bool has_used_them = had_express_polls && peers.express_polls < 0;
    bool moved = progress();

    if (moved)
        idle_end();
    else
        cpu_relax();
    if (unlikely(++turns % TURNS_PER_CLOCK_READING == 0 || has_used_them ||
                 (idle.is_crowded && !moved))) {
        uint64_t now = clock_now();

        tick(now);
        if (!moved)
            rest(now, IDLE_MAY_SLEEP);
    }
    had_express_polls = only_listens();
    peers.express_polls = had_express_polls ? EXPRESS_POLLS_PER_TURN : 0;
    lock_pass_on();
}
