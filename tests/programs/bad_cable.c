/*
 * Gives each rank on the fabric model a second port, model1:1, and spoils what the ranks of host B
 * send through it. TEST_CABLE says how:
 *
 *   dead      nothing gets through on a connection, and nothing fails
 *   unplugged nor do datagrams
 *   failing   the first request fails, as when its retries are used up
 *   corrupt   a bit of each long WRITE is flipped
 *   slow      each request is held up for 100 ms
 */
#include "base/clock.h"
#include "check.h"
#include "mocks.h"

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <unistd.h>

#define DELAY (100 * MILLISECOND)

enum { SGES_MAX = 32, INLINE_MAX = 1024, NO_SUCH_QP = 0xfffff0 };

struct held_request {
    struct held_request *next;
    uint64_t due;
    struct ibv_qp *qp;
    struct ibv_send_wr request;
    struct ibv_sge sges[SGES_MAX];
    char payload[INLINE_MAX];
};

static __typeof__(ibv_get_device_list) *real_get_device_list;
static __typeof__(ibv_open_device) *real_open_device;
static __typeof__(ibv_destroy_qp) *real_destroy_qp;
static struct ibv_context_ops real;

static struct ibv_device second;
static struct held_request *held;
static uint32_t failing_qp;

static bool cable_is(const char *fault)
{
    const char *cable = getenv("TEST_CABLE");

    return cable && strcmp(cable, fault) == 0;
}

static struct ibv_device **get_device_list(int *count)
{
    static struct ibv_device *list[3];

    second = *(list[0] = real_get_device_list(NULL)[0]);
    strcpy(second.name, "model1");
    list[1] = &second;
    if (count)
        *count = 2;
    return list;
}

static void hold(struct ibv_qp *qp, const struct ibv_send_wr *request)
{
    struct held_request *copy = test_allocate(sizeof *copy), **end = &held;
    char *payload = copy->payload;

    CHECK(request->num_sge <= SGES_MAX);
    *copy = (struct held_request){NULL, clock_now() + DELAY, qp, *request};
    copy->request.next = NULL;
    copy->request.sg_list = copy->sges;
    for (int i = 0; i < request->num_sge; i++) {
        const struct ibv_sge *sge = &request->sg_list[i];

        copy->sges[i] = *sge;
        if (!(request->send_flags & IBV_SEND_INLINE))
            continue;
        copy->sges[i].addr = (uintptr_t)payload;
        payload = mempcpy(payload, (void *)(uintptr_t)sge->addr, sge->length);
    }
    while (*end)
        end = &(*end)->next;
    *end = copy;
}

static void release_until(uint64_t time)
{
    while (held && held->due <= time) {
        struct held_request *first = held;
        struct ibv_send_wr *bad;

        CHECK(real.post_send(first->qp, &first->request, &bad) == 0);
        held = first->next;
        free(first);
    }
}

/* They complete as usual, but go to a queue pair that does not exist. */
static void lose_datagrams(struct ibv_send_wr *chain)
{
    for (; chain; chain = chain->next)
        chain->wr.ud.remote_qpn = NO_SUCH_QP;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad)
{
    if (qp->qp_type == IBV_QPT_UD && cable_is("unplugged"))
        lose_datagrams(chain);
    if (qp->qp_type != IBV_QPT_RC)
        return real.post_send(qp, chain, bad);
    for (struct ibv_send_wr *each = chain; each; each = each->next) {
        bool is_write =
            each->opcode == IBV_WR_RDMA_WRITE || each->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;

        if (cable_is("slow"))
            hold(qp, each);
        if (cable_is("corrupt") && is_write && each->num_sge && each->sg_list->length > 5000)
            ((char *)(uintptr_t)each->sg_list->addr)[5000] ^= 4;
    }
    failing_qp = cable_is("failing") ? qp->qp_num : 0;
    return cable_is("dead") || cable_is("unplugged") || cable_is("slow")
               ? 0
               : real.post_send(qp, chain, bad);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    release_until(clock_now());
    int count = real.poll_cq(cq, room, completions);

    for (int i = 0; i < count; i++)
        if (failing_qp && completions[i].qp_num == failing_qp &&
            !(completions[i].opcode & IBV_WC_RECV))
            completions[i].status = IBV_WC_RETRY_EXC_ERR;
    return count;
}

static int destroy_qp(struct ibv_qp *qp)
{
    held = NULL;
    return real_destroy_qp(qp);
}

static struct ibv_context *open_device(struct ibv_device *device)
{
    struct ibv_context *context = real_open_device(device);
    char host[80] = "";

    CHECK(context && gethostname(host, sizeof host - 1) == 0);
    real = context->ops;
    if (device == &second && strcmp(host, "B") == 0) {
        context->ops.post_send = post_send;
        context->ops.poll_cq = poll_cq;
    }
    return context;
}

const struct mock mocks[] = {
    // clang-format off
    MOCK(ibv_get_device_list, real_get_device_list, get_device_list)
    MOCK(ibv_open_device, real_open_device, open_device)
    MOCK(ibv_destroy_qp, real_destroy_qp, destroy_qp)
    {NULL},
    // clang-format on
};
