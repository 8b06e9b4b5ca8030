/*
 * Packets in and out of the connections. A connection has a buffer only while something is in it,
 * so a rank with many peers needs few, and they stay in the cache.
 */
#include "tcp/state.h"

#include "base/heap.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

enum { BUFFERS_AT_START = 16, SPARE_BUFFERS_MAX = 64 };

static struct record_buffer *take_buffer(struct tcp *tcp, int rank)
{
    struct record_buffer *buffer = tcp->spare_buffers;

    if (likely(buffer)) {
        tcp->spare_buffers = buffer->next_spare;
        tcp->spare_count--;
    } else if (!(buffer = heap_allocate(1, sizeof *buffer))) {
        tcp_fail(tcp, rank, "out of memory");
    }
    return buffer;
}

static void give_buffer(struct tcp *tcp, struct record_buffer **place)
{
    struct record_buffer *buffer = *place;

    *place = NULL;
    if (unlikely(tcp->spare_count == SPARE_BUFFERS_MAX)) {
        free(buffer);
        return;
    }
    buffer->start = buffer->end = 0;
    buffer->next_spare = tcp->spare_buffers;
    tcp->spare_buffers = buffer;
    tcp->spare_count++;
}

bool tcp_buffers_provide(struct tcp *tcp)
{
    for (int i = 0; i < BUFFERS_AT_START; i++) {
        struct record_buffer *buffer = heap_allocate(1, sizeof *buffer);

        if (!buffer)
            return false;
        give_buffer(tcp, &buffer);
    }
    return true;
}

void tcp_buffers_free(struct tcp *tcp)
{
    while (tcp->spare_buffers)
        free(take_buffer(tcp, -1));
}

/* ---- Sending ---- */

/* A write that fails says less than the read that follows it: the peer may have finalized. */
static bool write_output(struct tcp_conn *conn)
{
    struct tcp *tcp = tcp_of(conn->base.iface);
    struct record_buffer *output = conn->output;
    ssize_t sent = conn->has_ended ? 0
                                   : send(conn->socket->descriptor, &output->bytes[output->start],
                                          output->end - output->start, MSG_NOSIGNAL);

    if (sent > 0)
        output->start += (size_t)sent;
    if (unlikely(sent < 0 && errno != EAGAIN)) {
        conn->write_error = errno;
        conn->has_ended = true;
        shutdown(conn->socket->descriptor, SHUT_RD); /* so that the read does follow */
    }
    bool is_blocked = output->start < output->end && !conn->has_ended;

    if (unlikely(is_blocked != conn->is_blocked) && conn->socket)
        tcp_socket_watch(tcp, conn->socket, is_blocked ? EPOLLIN | EPOLLOUT : EPOLLIN);
    conn->is_blocked = is_blocked;
    if (!is_blocked)
        give_buffer(tcp, &conn->output);
    return sent > 0;
}

void *tcp_reserve(struct conn *base, size_t bytes, size_t *room)
{
    struct tcp_conn *conn = tcp_conn_of(base);

    if (conn->output && !conn->is_blocked && !record_reserve(conn->output, bytes, room))
        write_output(conn);
    if (unlikely(conn->is_blocked || conn->write_error || !(conn->socket || conn->has_ended)))
        return NULL;
    if (!conn->output && !(conn->output = take_buffer(tcp_of(base->iface), base->rank)))
        return NULL;
    return record_reserve(conn->output, bytes, room);
}

void tcp_commit(struct conn *base, size_t bytes)
{
    record_commit(tcp_conn_of(base)->output, bytes);
}

bool tcp_flush(struct conn *base)
{
    struct tcp_conn *conn = tcp_conn_of(base);

    if (conn->output && !conn->is_blocked)
        write_output(conn);
    return true;
}

/* What a failed write has dropped counts too, so that no send completes on it. */
bool tcp_holds_packets(const struct conn *base)
{
    return tcp_conn_of(base)->output || tcp_conn_of(base)->write_error;
}

/* ---- Receiving ---- */

static bool read_input(struct tcp_conn *conn)
{
    struct tcp *tcp = tcp_of(conn->base.iface);

    if (!conn->input && !(conn->input = take_buffer(tcp, conn->base.rank)))
        return false;
    size_t room = record_make_room(conn->input);
    ssize_t got = recv(conn->socket->descriptor, &conn->input->bytes[conn->input->end], room, 0);

    list_append(&tcp->readable, &conn->in_readable);
    if (likely(got > 0)) {
        conn->input->end += (size_t)got;
        return true;
    }
    int error = got < 0 ? errno : conn->write_error;

    return error != EAGAIN &&
           tcp_fail(tcp, conn->base.rank, "%s. Most likely the peer has died",
                    error ? strerror(error) : "the connection was closed before finalize");
}

bool tcp_on_connected(struct tcp_conn *conn, uint32_t events)
{
    bool moved = conn->is_blocked && events & (EPOLLOUT | EPOLLERR) && write_output(conn);

    /* A stale report may name it a second time. */
    if (events & ~(uint32_t)EPOLLOUT && !list_is_linked(&conn->in_readable))
        moved |= read_input(conn);
    return moved;
}

static COLD void on_peer_finalized(struct tcp *tcp, struct tcp_conn *conn)
{
    tcp_socket_close(tcp, conn->socket);
    conn->socket = NULL;
    conn->has_ended = true;
    conn->write_error = 0;
    conn->input->start = conn->input->end;
    if (conn->output)
        write_output(conn);
}

bool tcp_release_packets(struct tcp *tcp)
{
    list_for_each_safe(node, &tcp->readable) {
        struct tcp_conn *conn = container_of(node, struct tcp_conn, in_readable);

        if (record_peek(conn->input) != RECORD_PARTIAL)
            continue;
        list_remove(node);
        if (conn->input->start == conn->input->end)
            give_buffer(tcp, &conn->input);
    }
    return !list_is_empty(&tcp->readable);
}

int tcp_deliver_packets(struct tcp *tcp, struct event events[EVENTS_PER_POLL])
{
    int count = 0;

    list_for_each(node, &tcp->readable) {
        struct tcp_conn *conn = container_of(node, struct tcp_conn, in_readable);

        while (count < EVENTS_PER_POLL && record_peek(conn->input) == RECORD_WHOLE) {
            struct event *event = &events[count];

            *event = (struct event){EVENT_PACKET, conn->base.rank};
            event->packet.data = record_take(conn->input, &event->packet.bytes);
            if (likely(event->packet.bytes))
                count++;
            else
                on_peer_finalized(tcp, conn);
        }
        if (unlikely(record_peek(conn->input) == RECORD_MALFORMED))
            tcp_fail(tcp, conn->base.rank, "the peer has sent a packet that is too long");
    }
    return count;
}
