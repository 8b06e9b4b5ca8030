#include "inject.h"

#include "check.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SENDS_BEFORE_FAULT = 20, DOORBELLS_LOST = 2, DELAY_SECONDS = 4, SLOTS_MAX = 4096 };

static unsigned sends, datagrams_sent;
static struct {
    uint64_t id;
    char *memory;
} slots[SLOTS_MAX];

bool adapter_is(const char *trait)
{
    const char *traits = getenv("TEST_ADAPTER");

    return traits && strstr(traits, trait);
}

unsigned adapter_number(const char *trait, unsigned otherwise)
{
    const char *traits = getenv("TEST_ADAPTER");
    const char *found = traits ? strstr(traits, trait) : NULL;

    return found ? (unsigned)strtoul(found + strlen(trait), NULL, 10) : otherwise;
}

int inject_path_error(unsigned *attempts)
{
    static const int errors[] = {ETIMEDOUT, EHOSTUNREACH, ENETUNREACH};
    static unsigned failures;
    bool fails = adapter_is("no_arp") || (adapter_is("slow_arp") && ++*attempts % 3);

    return fails ? errors[failures++ % COUNT_OF(errors)] : 0;
}

unsigned inject_datagram_count(void)
{
    return datagrams_sent;
}

static bool is_injected_here(const char *trait)
{
    const char *rank = getenv("PMI_RANK");

    return adapter_is(trait) && rank && strcmp(rank, "1") == 0;
}

/* A request starts with the job key, a rank and a queue pair. If accepted, it would hang. */
void inject_before_conn_request(const void *conn_request)
{
    static unsigned calls;
    uint32_t words[4];

    if (!adapter_is("wrong_job_key") || calls++ >= 2)
        return;
    memcpy(words, conn_request, sizeof words);
    words[0] ^= 1;
    words[3] += 1000;
    memcpy((void *)conn_request, words, sizeof words);
}

/* The registered packet slots lie before the datagram's. */
static void make_stray(struct ibv_sge *sge)
{
    static unsigned datagrams;

    if (!adapter_is("stray_datagrams") || datagrams++ >= 4)
        return;
    sge->length = datagrams % 2 ? DATAGRAM_MAX : 1;
    sge->addr -= DATAGRAM_MAX;
}

bool inject_before_send(const struct ibv_qp *qp, const struct ibv_send_wr *chain)
{
    if (qp->qp_type == IBV_QPT_UD) {
        inject_before_conn_request((const void *)(uintptr_t)chain->sg_list->addr);
        make_stray(chain->sg_list);
        datagrams_sent++;
        return false;
    }
    return ++sends == SENDS_BEFORE_FAULT && is_injected_here("broken_queue_pair");
}

bool has_been_injected(const char *trait)
{
    return sends >= SENDS_BEFORE_FAULT && is_injected_here(trait);
}

static void (*before_packet)(void), (*after_packet)(void);

void inject_around_next_packet(void (*before)(void), void (*after)(void))
{
    before_packet = before;
    after_packet = after;
}

static int post_between_calls(send_poster *post, struct ibv_qp *qp, struct ibv_send_wr *chain,
                              struct ibv_send_wr **bad)
{
    before_packet();
    before_packet = NULL;
    int error = post(qp, chain, bad);

    after_packet();
    return error;
}

int inject_post_send(send_poster *post, struct ibv_qp *qp, struct ibv_send_wr *chain,
                     struct ibv_send_wr **bad)
{
    static struct {
        struct ibv_qp *qp;
        struct ibv_send_wr request;
        struct ibv_sge sge;
    } held;
    static unsigned lost;

    if (has_been_injected("silent_port_loss"))
        return 0;
    if (before_packet && chain->opcode == IBV_WR_SEND_WITH_IMM && chain->num_sge)
        return post_between_calls(post, qp, chain, bad);
    if (held.qp == qp) {
        CHECK(post(qp, &held.request, bad) == 0);
        held.qp = NULL;
    }
    if (chain->opcode != IBV_WR_RDMA_READ || chain->next || chain->num_sge != 1 || held.qp ||
        !is_injected_here("lost_doorbell") || lost++ >= DOORBELLS_LOST)
        return post(qp, chain, bad);
    fprintf(stderr, "a doorbell is lost\n");
    held.qp = qp;
    held.request = *chain;
    held.sge = *chain->sg_list;
    held.request.sg_list = &held.sge;
    return 0;
}

void inject_before_connecting(void)
{
    if (is_injected_here("death_in_connecting"))
        raise(SIGKILL);
}

void inject_note_receives(const struct ibv_recv_wr *chain)
{
    for (; chain; chain = chain->next) {
        slots[chain->wr_id / sizeof *chain % SLOTS_MAX].id = chain->wr_id;
        slots[chain->wr_id / sizeof *chain % SLOTS_MAX].memory =
            (char *)(uintptr_t)chain->sg_list->addr;
    }
}

/* In a full packet, where a frame's head is unlikely to be. */
static void flip_a_bit(const struct ibv_wc *completion)
{
    static bool has_flipped;
    size_t place = completion->wr_id / sizeof(struct ibv_recv_wr) % SLOTS_MAX;

    if (has_flipped || completion->opcode != IBV_WC_RECV || completion->byte_len < 8 * KIB ||
        !is_injected_here("flipped_bit"))
        return;
    CHECK(slots[place].id == completion->wr_id);
    slots[place].memory[5000] ^= 4;
    has_flipped = true;
}

/* Only the id, the status and the queue pair of a failed completion are valid. */
void inject_after_receive(const struct ibv_qp *qp, struct ibv_wc *completion)
{
    static unsigned datagrams;

    if (qp->qp_type != IBV_QPT_UD)
        flip_a_bit(completion);
    else if (is_injected_here("failed_datagrams") && datagrams++ < 4)
        *completion = (struct ibv_wc){completion->wr_id, IBV_WC_LOC_LEN_ERR, .qp_num = qp->qp_num};
}

bool inject_delays_completions(void)
{
    static time_t end;

    if (!end && has_been_injected("port_flap"))
        end = time(NULL) + DELAY_SECONDS;
    return time(NULL) <= end;
}

bool inject_event(struct ibv_async_event *event)
{
    static const enum ibv_event_type flap[] = {IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE};
    static size_t flap_step;
    static bool has_told_of_port;

    if (has_been_injected("port_flap") && flap_step < COUNT_OF(flap)) {
        *event = (struct ibv_async_event){.element.port_num = 1, .event_type = flap[flap_step++]};
        return true;
    }
    if (has_been_injected("silent_port_loss") && !has_told_of_port) {
        *event = (struct ibv_async_event){.element.port_num = 1, .event_type = IBV_EVENT_PORT_ERR};
        return has_told_of_port = true;
    }
    if (!has_been_injected("fatal_event"))
        return false;
    *event = (struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL};
    return true;
}
