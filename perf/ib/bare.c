/*
 * Receives are posted ahead, as perftest posts them, and arrivals are only counted. That is enough
 * for workloads in which a message is never sent before its buffer is free.
 */
#include "bare.h"

#include "bench/buffer.h"
#include "connection.h"
#include "port_list.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIGNAL_INTERVAL = 32, COMPLETIONS_PER_POLL = 16, TAGS = MESSAGES_MAX + 1 };

#define RECEIVE_ID UINT64_MAX

struct part {
    struct ibv_send_wr request;
    struct ibv_sge sge;
    struct ibv_mr *region;
    int tag;
};

struct exchange {
    struct exchange *next;
    bool is_send, is_inline;
    uint64_t last_number; /* of its sends, or of its receives */
    size_t count;
    struct part parts[];
};

struct target {
    uint64_t address, key;
};

static struct adapter adapter;
static char port_name[PORT_NAME_BYTES];
static enum bare_verb verb;

/* From `connect_peer` until the first exchange is freed. */
static struct session {
    struct exchange *exchanges;
    size_t message_count;
    struct connection connection;
    int peer;
    struct ibv_recv_wr receive;
    uint64_t posted, signaled, retired;          /* sends */
    uint64_t receives_posted, expected, arrived; /* receives */
} session;

/* Leaves the first that the settings allow in `port_name`, and returns how many they allow. */
static size_t find_ports(size_t *on_host, struct errmsg *err)
{
    struct port_summary *ports = port_list(&adapter.settings, on_host, err);
    size_t allowed = 0;

    for (size_t i = 0; i < *on_host; i++)
        if (ports[i].is_eligible && !allowed++)
            memcpy(port_name, ports[i].name, sizeof port_name);
    free(ports);
    return allowed;
}

/* The rank is not known yet. A last value without ranks gives way only to those with ranks. */
void bare_confine_library(void)
{
    const char *given = getenv("QMP_VERBS_DEVICE");
    struct errmsg ignored;
    size_t on_host = 0;
    char *values;

    if (settings_load(&adapter.settings, process_environment, RANK_UNKNOWN, 1, &ignored) &&
        find_ports(&on_host, &ignored) &&
        asprintf(&values, "%s;%s", given ? given : "", port_name) >= 0) {
        setenv("QMP_VERBS_DEVICE", values, true);
        free(values);
    }
    if (on_host)
        setenv("QMP_TRANSPORT", "verbs", true);
}

bool bare_open(enum bare_verb chosen, struct errmsg *err)
{
    size_t on_host;

    verb = chosen;
    if (!settings_load(&adapter.settings, process_environment, ranks.own, ranks.count, err))
        return false;
    size_t allowed = find_ports(&on_host, err);

    if (allowed > 1)
        return errmsg_set(err, "QMP_VERBS_DEVICE gives this rank %zu of them; name one", allowed);
    if (!allowed || !ibverbs_load(&adapter.api, err) ||
        !port_open(&adapter.port, &adapter.api, port_name, &adapter.settings, err))
        return false;
    adapter.pd = adapter.api.ibv_alloc_pd(adapter.port.context);
    return adapter.pd || errmsg_set(err, "%s gives no protection domain", port_name);
}

void bare_close(void)
{
    if (adapter.pd)
        adapter.api.ibv_dealloc_pd(adapter.pd);
    if (adapter.port.context)
        adapter.api.ibv_close_device(adapter.port.context);
}

const char *bare_port_name(void)
{
    return port_name;
}

static void declare_part(struct part *part, const struct message *message)
{
    const struct buffer *buffer = message->buffer;
    unsigned access = message->is_send ? 0 : IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

    part->tag = message->tag;
    part->request.opcode = IBV_WR_SEND;
    if (!buffer->bytes)
        return;
    if (buffer->bytes > adapter.port.address.max_message)
        bench_fatal("%s takes no message over %u bytes", port_name,
                    adapter.port.address.max_message);
    part->region = adapter.api.ibv_reg_mr_iova2(adapter.pd, buffer->start, buffer->bytes,
                                                (uintptr_t)buffer->start, access);
    if (!part->region)
        bench_fatal("cannot register %zu bytes: %s; see ulimit -l", buffer->bytes, strerror(errno));
    part->sge =
        (struct ibv_sge){(uintptr_t)buffer->start, (uint32_t)buffer->bytes, part->region->lkey};
    part->request.sg_list = &part->sge;
    part->request.num_sge = 1;
    if (verb == BARE_WRITE)
        part->request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void *declare(const struct message messages[], size_t count)
{
    struct exchange *exchange = allocate(1, sizeof *exchange + count * sizeof *exchange->parts);

    exchange->is_send = messages->is_send;
    exchange->count = count;
    for (size_t i = 0; i < count; i++) {
        declare_part(&exchange->parts[i], &messages[i]);
        exchange->parts[i].request.next = i + 1 < count ? &exchange->parts[i + 1].request : NULL;
    }
    exchange->next = session.exchanges;
    session.exchanges = exchange;
    session.message_count += count;
    return exchange;
}

static void post_receives(void)
{
    struct ibv_recv_wr *rejected;

    for (; session.receives_posted - session.arrived < session.connection.depth;
         session.receives_posted++)
        if (unlikely(ibv_post_recv(session.connection.qp, &session.receive, &rejected)))
            bench_fatal("cannot post a receive on %s", port_name);
}

static void show_targets(struct exchange *receives, struct target targets[TAGS])
{
    for (struct part *part = receives->parts; part < receives->parts + receives->count; part++) {
        if (!part->region)
            continue;
        targets[part->tag] = (struct target){part->sge.addr, part->region->rkey};
        if (verb == BARE_SEND)
            session.receive = (struct ibv_recv_wr){RECEIVE_ID, NULL, &part->sge, 1};
    }
}

static void aim(struct exchange *sends, const struct target targets[TAGS])
{
    sends->is_inline = sends->parts->sge.length <= session.connection.inline_bytes;
    for (struct part *part = sends->parts; part < sends->parts + sends->count; part++) {
        part->request.wr.rdma.remote_addr = targets[part->tag].address;
        part->request.wr.rdma.rkey = (uint32_t)targets[part->tag].key;
        part->request.send_flags = sends->is_inline ? IBV_SEND_INLINE : 0;
    }
}

static void connect_peer(int peer)
{
    struct target own[TAGS] = {0}, theirs[TAGS];

    session.peer = peer;
    session.connection =
        connection_open(&adapter, peer, (uint32_t)session.message_count + 2 * SIGNAL_INTERVAL);
    session.receive.wr_id = RECEIVE_ID;
    for (struct exchange *each = session.exchanges; each; each = each->next)
        if (!each->is_send)
            show_targets(each, own);
    post_receives();
    swap_with(peer, own, theirs, sizeof own);
    for (struct exchange *each = session.exchanges; each; each = each->next)
        if (each->is_send)
            aim(each, theirs);
}

static void poll_completions(void)
{
    struct ibv_wc completions[COMPLETIONS_PER_POLL];
    int count = ibv_poll_cq(session.connection.cq, COMPLETIONS_PER_POLL, completions);

    if (unlikely(count < 0))
        bench_fatal("cannot poll %s", port_name);
    for (int i = 0; i < count; i++) {
        if (unlikely(completions[i].status != IBV_WC_SUCCESS))
            bench_fatal("bare verbs to rank %d: %s", session.peer,
                        adapter.api.ibv_wc_status_str(completions[i].status));
        if (completions[i].wr_id == RECEIVE_ID)
            session.arrived++;
        else
            session.retired = completions[i].wr_id;
    }
}

static void start(void *declared)
{
    struct exchange *exchange = declared;
    struct ibv_send_wr *last = &exchange->parts[exchange->count - 1].request, *rejected;

    if (!exchange->is_send) {
        exchange->last_number = session.expected += exchange->count;
        post_receives();
        return;
    }
    last->wr_id = exchange->last_number = session.posted += exchange->count;
    while (session.posted - session.retired > session.connection.depth)
        poll_completions();
    last->send_flags &= ~(unsigned)IBV_SEND_SIGNALED;
    if (!exchange->is_inline || session.posted - session.signaled >= SIGNAL_INTERVAL) {
        last->send_flags |= IBV_SEND_SIGNALED;
        session.signaled = session.posted;
    }
    if (unlikely(ibv_post_send(session.connection.qp, &exchange->parts->request, &rejected)))
        bench_fatal("cannot post a send on %s", port_name);
}

static void await(void *declared)
{
    const struct exchange *exchange = declared;

    while (!exchange->is_inline &&
           (exchange->is_send ? session.retired : session.arrived) < exchange->last_number)
        poll_completions();
}

/* A measurement ends with collectives, so by now the peer has all that it has waited for. */
static void release(void *declared)
{
    struct exchange *exchange = declared;

    if (session.connection.qp)
        connection_close(&adapter, &session.connection);
    session = (struct session){0};
    for (size_t i = 0; i < exchange->count; i++)
        if (exchange->parts[i].region)
            adapter.api.ibv_dereg_mr(exchange->parts[i].region);
    free(exchange);
}

const struct backend bare_verbs = {declare, connect_peer, start, await, release};
