/*
 * Sits between the library and libibverbs, and enforces what adapters do and Soft-RoCE does not. It
 * gets there by answering the library's dlsym. TEST_ADAPTER lists what else it should be:
 *
 *   small       has tiny limits
 *   infiniband  has a LID, and takes no GRH within its subnet
 *   short_srq   has a receive queue of only 600 entries
 *   no_srq      has no shared receive queue
 *   lossy       loses most connection requests
 *   max_qp=N    has so many queue pairs for all ranks, and no rank may take more than its share
 *   qps_left=N  has only so many left for each rank, although it reports more
 *
 * or one of the faults in inject.h.
 */
#include "check.h"
#include "inject.h"
#include "memory.h"
#include "mocks.h"
#include "outage.h"
#include "payload.h"
#include "ports.h"
#include "rdmacm.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { QPS_MAX = 256, DEPTH_MAX = 1024, NO_SUCH_QP = 0xfffffe };

/* What the entries of queues take on a ConnectX. */
enum { SEND_ENTRY_BYTES = 512, RECEIVE_ENTRY_BYTES = 32, COMPLETION_BYTES = 64 };

enum {
    SMALL_DEPTH = 6,
    SMALL_SGES = 3,
    SMALL_READ_SGES = 2,
    SMALL_READS = 2,
    SMALL_INLINE = 70,
    SMALL_RECEIVES = 64,
    SMALL_COMPLETIONS = 200,
};

#define WRAPPED(X)             \
    X(ibv_fork_init)           \
    X(ibv_is_fork_initialized) \
    X(ibv_open_device)         \
    X(ibv_close_device)        \
    X(ibv_query_device)        \
    X(ibv_reg_mr_iova2)        \
    X(ibv_dereg_mr)            \
    X(ibv_dealloc_pd)          \
    X(ibv_create_cq)           \
    X(ibv_resize_cq)           \
    X(ibv_destroy_cq)          \
    X(ibv_create_srq)          \
    X(ibv_destroy_srq)         \
    X(ibv_create_qp)           \
    X(ibv_modify_qp)           \
    X(ibv_destroy_qp)          \
    X(ibv_create_ah)           \
    X(ibv_destroy_ah)          \
    X(ibv_get_async_event)

static struct {
    WRAPPED(LIBRARY_POINTER)
    struct ibv_context_ops ops;
} real;

/* A request holds its place until its completion, or a later one, has been polled. */
struct watched_qp {
    struct ibv_qp *qp;
    struct ibv_qp_cap limits;
    uint32_t peer;
    bool has_sent;
    unsigned path_attempts;
    struct retry_timer timer;
    size_t posted, freed, receives;
    struct watched_request {
        uint64_t id;
        struct payload payload;
        const struct ibv_ah *handle; /* of a datagram */
    } * requests;
};

static struct watched_qp qps[QPS_MAX];
static size_t qp_count, qps_used; /* all from the second on are free */
static struct ibv_cq *the_cq;
static size_t completions_asked, receives_out;
static int contexts, regions, queues;

static struct watched_qp *find_watched(uint32_t number)
{
    for (size_t i = 0; i < qps_used; i++)
        if (qps[i].qp && qps[i].qp->qp_num == number)
            return &qps[i];
    return NULL;
}

static struct watched_qp *watched(uint32_t number)
{
    struct watched_qp *watch = find_watched(number);

    if (!watch)
        test_fail(__FILE__, __LINE__, "there is no queue pair %u", number);
    return watch;
}

static struct watched_request *request_at(const struct watched_qp *watch, size_t serial)
{
    return &watch->requests[serial % watch->limits.max_send_wr];
}

/* All ranks are on one host, so a file can tell whether the peer's queue pair is receiving. */
static const char *receiving_mark(uint32_t number)
{
    static char path[256];
    const char *folder = getenv("TEST_MARKS"); /* for jobs that end without removing them */

    snprintf(path, sizeof path, "%s/strict-verbs-%d-%u", folder ? folder : "/dev/shm",
             (int)getppid(), number);
    return path;
}

/* When a connection fails, every request completes, signaled or not. */
static void check_no_overrun(void)
{
    size_t outstanding = receives_out;

    for (size_t i = 0; i < qps_used; i++)
        outstanding += qps[i].qp ? qps[i].posted - qps[i].freed : 0;
    CHECK(outstanding <= (size_t)the_cq->cqe);
    CHECK(!adapter_is("small") || outstanding <= completions_asked);
}

static void check_request(struct watched_qp *watch, const struct ibv_send_wr *request)
{
    size_t bytes = 0;

    for (int i = 0; i < request->num_sge; i++) {
        CHECK(request->sg_list[i].length > 0); /* mlx5 takes 0 for 2 GiB */
        bytes += request->sg_list[i].length;
    }
    CHECK(watch->posted - watch->freed < watch->limits.max_send_wr);
    CHECK((uint32_t)request->num_sge <= watch->limits.max_send_sge);
    CHECK(!(request->send_flags & IBV_SEND_INLINE) || bytes <= watch->limits.max_inline_data);
    CHECK(bytes <= (adapter_is("small") ? SMALL_MESSAGE : 1024 * MIB));
    CHECK(!adapter_is("small") || request->opcode != IBV_WR_RDMA_READ ||
          request->num_sge <= SMALL_READ_SGES);
    /* One completion for a whole chain. */
    CHECK(!request->next || !(request->send_flags & IBV_SEND_SIGNALED));
    /* With an immediate, it would not be routed adaptively. */
    CHECK(!ports_are_infiniband() || request->opcode != IBV_WR_RDMA_WRITE_WITH_IMM ||
          bytes <= 8 * KIB);
    /* Some Broadcom providers would give the second the length of the first. */
    CHECK(ports_are_infiniband() || !bytes || !request->next || request->next->num_sge);
    struct watched_request *kept = request_at(watch, watch->posted++);

    *kept = (struct watched_request){request->wr_id};
    if (watch->qp->qp_type == IBV_QPT_RC) /* the layer itself tampers with datagrams */
        kept->payload = payload_of(request);
    else
        kept->handle = request->wr.ud.ah;
}

/* A probe, or an access to the peer's gate. The transport expects that these may find nobody. */
static bool is_control_access(const struct ibv_send_wr *request)
{
    return (request->opcode == IBV_WR_RDMA_WRITE || request->opcode == IBV_WR_RDMA_READ) &&
           (!request->num_sge || (request->num_sge == 1 && request->sg_list->length <= 8));
}

static int strict_post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad)
{
    static uint64_t rng;
    struct watched_qp *watch = watched(qp->qp_num);

    CHECK(chain);
    for (const struct ibv_send_wr *request = chain; request; request = request->next)
        check_request(watch, request);
    check_no_overrun();
    if (qp->qp_type == IBV_QPT_RC && !watch->has_sent && !is_control_access(chain)) {
        CHECK(access(receiving_mark(watch->peer), F_OK) == 0);
        watch->has_sent = true;
    }
    if (inject_before_send(qp, chain))
        real.ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    if (qp->qp_type == IBV_QPT_RC)
        outage_on_send(&watch->timer);
    rng += (uint64_t)getpid();
    if (qp->qp_type == IBV_QPT_UD && adapter_is("lossy") && random_below(&rng, 3))
        chain->wr.ud.remote_qpn = NO_SUCH_QP;
    if (qp->qp_type == IBV_QPT_UD)
        ports_before_datagram(qp, chain);
    return inject_post_send(real.ops.post_send, qp, chain, bad);
}

static void count_receives(const struct ibv_recv_wr *chain)
{
    for (; chain; chain = chain->next)
        receives_out++;
    check_no_overrun();
}

static int strict_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *chain,
                                struct ibv_recv_wr **bad)
{
    count_receives(chain);
    inject_note_receives(chain);
    return real.ops.post_srq_recv(srq, chain, bad);
}

/* Anybody can send a datagram, and one that exceeds its receive can break the queue pair. */
static int strict_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad)
{
    struct watched_qp *watch = watched(qp->qp_num);

    CHECK(!qp->srq && qp->state != IBV_QPS_RESET);
    for (const struct ibv_recv_wr *request = chain; request; request = request->next) {
        size_t room = 0;

        for (int i = 0; i < request->num_sge; i++)
            room += request->sg_list[i].length;
        CHECK(qp->qp_type != IBV_QPT_UD || room >= GRH_BYTES + DATAGRAM_MAX);
        CHECK((uint32_t)request->num_sge <= watch->limits.max_recv_sge);
        CHECK(++watch->receives <= watch->limits.max_recv_wr);
    }
    count_receives(chain);
    return real.ops.post_recv(qp, chain, bad);
}

/* Returns the number of failures that it has made up, or -1 if the link is up. */
static int poll_in_outage(struct ibv_wc *completion)
{
    bool is_delayed = outage_is_on();

    for (struct watched_qp *watch = qps; watch < qps + qps_used; watch++) {
        enum outage_effect effect = watch->qp ? outage_effect_on(&watch->timer) : OUTAGE_NONE;

        is_delayed |= effect == OUTAGE_DELAYS;
        if (effect == OUTAGE_FAILS) {
            *completion = (struct ibv_wc){request_at(watch, watch->freed)->id, IBV_WC_RETRY_EXC_ERR,
                                          .qp_num = watch->qp->qp_num};
            return 1;
        }
    }
    if (is_delayed)
        test_sleep(1000);
    return is_delayed ? 0 : -1;
}

/* Some providers drop the completions of a destroyed queue pair, and so would lose a receive. */
static int strict_poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    int count = adapter_is("link_down=") ? poll_in_outage(completions) : -1;

    if (count >= 0)
        return count;
    count = inject_delays_completions() ? 0 : real.ops.poll_cq(cq, room, completions);
    for (struct ibv_wc *each = completions; each < completions + count; each++) {
        struct watched_qp *watch = find_watched(each->qp_num);

        if (each->status != IBV_WC_SUCCESS)
            continue;
        if (each->opcode & IBV_WC_RECV) {
            receives_out--;
            watch = watched(each->qp_num);
            watch->receives -= !watch->qp->srq;
            inject_after_receive(watch->qp, each);
            continue;
        }
        for (bool is_found = !watch; !is_found;) {
            CHECK(watch->freed < watch->posted);
            const struct watched_request *request = request_at(watch, watch->freed++);

            CHECK(payload_is_unchanged(&request->payload));
            is_found = request->id == each->wr_id;
        }
    }
    return count;
}

static struct ibv_context *strict_ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = real.ibv_open_device(device);

    CHECK(context);
    contexts++;
    real.ops = context->ops;
    context->ops.post_send = strict_post_send;
    context->ops.post_recv = strict_post_recv;
    context->ops.post_srq_recv = strict_post_srq_recv;
    context->ops.poll_cq = strict_poll_cq;
    return context;
}

static int strict_ibv_close_device(struct ibv_context *context)
{
    contexts--;
    return real.ibv_close_device(context);
}

static int strict_ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
    int error = real.ibv_query_device(context, limits);

    if (adapter_is("small")) {
        limits->max_qp_wr = 2 * SMALL_DEPTH; /* only with entries that are smaller than ours */
        limits->max_sge = SMALL_SGES;
        limits->max_sge_rd = SMALL_READ_SGES;
        limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = SMALL_READS;
        limits->max_srq_wr = SMALL_RECEIVES;
        limits->max_cqe = SMALL_COMPLETIONS;
    }
    if (adapter_is("short_srq"))
        limits->max_srq_wr = 600;
    if (adapter_is("no_srq"))
        limits->max_srq = limits->max_srq_wr = limits->max_srq_sge = 0;
    limits->max_qp = (int)adapter_number("max_qp=", (unsigned)limits->max_qp);
    ports_adjust_device(context, limits);
    return error;
}

static struct ibv_ah *strict_ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
    static unsigned attempts;

    if ((errno = inject_path_error(&attempts)))
        return NULL;
    ports_resolve_path(pd->context, path);
    return real.ibv_create_ah(pd, path);
}

static int strict_ibv_destroy_ah(struct ibv_ah *handle)
{
    for (const struct watched_qp *watch = qps; watch < qps + qps_used; watch++)
        for (size_t i = watch->freed; watch->qp && i < watch->posted; i++)
            CHECK(request_at(watch, i)->handle != handle);
    return real.ibv_destroy_ah(handle);
}

static enum ibv_fork_status strict_ibv_is_fork_initialized(void)
{
    return adapter_is("no_fork_protection") ? IBV_FORK_DISABLED : real.ibv_is_fork_initialized();
}

static int strict_ibv_fork_init(void)
{
    return adapter_is("no_fork_protection") ? EINVAL : real.ibv_fork_init();
}

static struct ibv_mr *strict_ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t bytes,
                                              uint64_t iova, unsigned access)
{
    memory_check_rights(start, bytes, access);
    if (!memory_charge(pages_under(start, bytes)))
        return NULL;
    struct ibv_mr *mr = real.ibv_reg_mr_iova2(pd, start, bytes, iova, access);

    if (!mr)
        memory_uncharge(pages_under(start, bytes));
    regions += mr != NULL;
    return mr;
}

static int strict_ibv_dereg_mr(struct ibv_mr *mr)
{
    regions--;
    memory_uncharge(pages_under(mr->addr, mr->length));
    CHECK(real.ibv_dereg_mr(mr) == 0);
    return 0;
}

static size_t power_of_two_from(size_t entries)
{
    return entries > 1 ? (size_t)2 << floor_log2(entries - 1) : entries;
}

/* With a page for its doorbell. */
static size_t charge_for_qp(struct ibv_qp_cap limits)
{
    return power_of_two_from(limits.max_send_wr) * SEND_ENTRY_BYTES +
           power_of_two_from(limits.max_recv_wr) * RECEIVE_ENTRY_BYTES + 4 * KIB;
}

static struct ibv_cq *strict_ibv_create_cq(struct ibv_context *context, int entries, void *owner,
                                           struct ibv_comp_channel *channel, int vector)
{
    CHECK(!the_cq && (!adapter_is("small") || entries <= SMALL_COMPLETIONS));
    if (!memory_charge(power_of_two_from((size_t)entries + 1) * COMPLETION_BYTES))
        return NULL;
    queues++;
    completions_asked = (size_t)entries;
    return the_cq = real.ibv_create_cq(context, entries, owner, channel, vector);
}

/* As with Broadcom's older providers, and some others. */
static int strict_ibv_resize_cq(UNUSED struct ibv_cq *cq, UNUSED int entries)
{
    return EOPNOTSUPP;
}

static int strict_ibv_destroy_cq(struct ibv_cq *cq)
{
    queues--;
    CHECK(real.ibv_destroy_cq(cq) == 0);
    return 0;
}

static struct ibv_srq *strict_ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *wanted)
{
    if (adapter_is("no_srq")) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    if (!memory_charge(power_of_two_from(wanted->attr.max_wr + 1) * RECEIVE_ENTRY_BYTES))
        return NULL;
    CHECK(queues++ == 1 && (!adapter_is("small") || wanted->attr.max_wr <= SMALL_RECEIVES));
    return real.ibv_create_srq(pd, wanted);
}

static int strict_ibv_destroy_srq(struct ibv_srq *srq)
{
    queues--;
    CHECK(real.ibv_destroy_srq(srq) == 0);
    return 0;
}

static int strict_ibv_dealloc_pd(struct ibv_pd *pd)
{
    CHECK(regions == 0 && queues == 0 && real.ibv_dealloc_pd(pd) == 0);
    return 0;
}

static long job_size(void)
{
    const char *size = getenv("PMI_SIZE");

    return size ? strtol(size, NULL, 10) : 1;
}

static struct ibv_qp *strict_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted)
{
    struct ibv_qp_cap asked = wanted->cap;
    struct watched_qp *watch = qps;

    if (adapter_is("small") &&
        (asked.max_inline_data > SMALL_INLINE || asked.max_send_sge > SMALL_SGES ||
         asked.max_send_wr > (wanted->qp_type == IBV_QPT_RC ? SMALL_DEPTH : 2 * SMALL_DEPTH))) {
        errno = EINVAL;
        return NULL;
    }
    if (qp_count == adapter_number("qps_left=", QPS_MAX)) {
        errno = ENOMEM;
        return NULL;
    }
    if (!memory_charge(charge_for_qp(asked)))
        return NULL;
    CHECK(++qp_count * (size_t)job_size() <= adapter_number("max_qp=", UINT32_MAX));
    while (watch->qp)
        watch++;
    qps_used = max_size(qps_used, (size_t)(watch - qps) + 1);
    CHECK(asked.max_send_wr <= DEPTH_MAX);
    CHECK(wanted->qp_type != IBV_QPT_RC || wanted->srq || adapter_is("no_srq"));
    *watch = (struct watched_qp){real.ibv_create_qp(pd, wanted), asked};
    watch->requests = test_allocate(asked.max_send_wr * sizeof *watch->requests);
    wanted->cap = asked; /* nothing is granted beyond what was asked for */
    return watch->qp;
}

static void drop_receives(struct watched_qp *watch)
{
    receives_out -= watch->receives;
    watch->receives = 0;
}

static int strict_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *wanted, int mask)
{
    int reads_max = adapter_is("small") ? SMALL_READS : 16;

    CHECK(!(mask & IBV_QP_MAX_QP_RD_ATOMIC) || wanted->max_rd_atomic <= reads_max);
    CHECK(!(mask & IBV_QP_MAX_DEST_RD_ATOMIC) || wanted->max_dest_rd_atomic <= reads_max);
    CHECK(!(mask & IBV_QP_MIN_RNR_TIMER) || wanted->min_rnr_timer != 0); /* 0 is 655 ms */
    CHECK(!(mask & IBV_QP_ACCESS_FLAGS) || !(wanted->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC));
    CHECK(!(mask & IBV_QP_QKEY) || wanted->qkey >> 31 == 0); /* others need privilege */
    if (mask & IBV_QP_RNR_RETRY)
        wanted->rnr_retry = 0; /* so a packet that finds no receive fails */
    if (mask & IBV_QP_STATE && wanted->qp_state == IBV_QPS_RESET)
        drop_receives(watched(qp->qp_num));
    if (mask & IBV_QP_TIMEOUT)
        watched(qp->qp_num)->timer = (struct retry_timer){wanted->timeout, wanted->retry_cnt};
    if (mask & IBV_QP_AV) {
        int path_error = adapter_is("arp_lost")
                             ? ETIMEDOUT
                             : inject_path_error(&watched(qp->qp_num)->path_attempts);

        if (path_error)
            return path_error;
        inject_before_connecting();
        ports_resolve_path(qp->context, &wanted->ah_attr);
    }
    int error = real.ibv_modify_qp(qp, wanted, mask);

    if (mask & IBV_QP_DEST_QPN) {
        FILE *mark = fopen(receiving_mark(qp->qp_num), "w");

        CHECK(mark && fclose(mark) == 0);
        watched(qp->qp_num)->peer = wanted->dest_qp_num;
    }
    return error;
}

static int strict_ibv_destroy_qp(struct ibv_qp *qp)
{
    CHECK(!qp->srq || qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_RESET);
    unlink(receiving_mark(qp->qp_num));
    memory_uncharge(charge_for_qp(watched(qp->qp_num)->limits));
    drop_receives(watched(qp->qp_num));
    free(watched(qp->qp_num)->requests);
    watched(qp->qp_num)->qp = NULL;
    qp_count--;
    CHECK(real.ibv_destroy_qp(qp) == 0);
    return 0;
}

static int strict_ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    return inject_event(event) || outage_event(event) ? 0
                                                      : real.ibv_get_async_event(context, event);
}

__attribute__((destructor)) static void check_all_was_used_and_released(void)
{
    CHECK(the_cq && contexts == 0 && regions == 0 && queues == 0);
}

#define ROW(name) MOCK(name, real.name, strict_##name)
const struct mock mocks[] = {WRAPPED(ROW) CM_MOCKS PORT_MOCKS{NULL}};
