/*
 * The floor: bare verbs with no protocol, and all memory registered beforehand. A short message is
 * copied out of a ring of receives. A longer one is a SEND into a receive on its own buffer, which
 * the adapter retries if it comes early. Nothing is checked or bounded. Ranks meet in the file
 * FLOOR_FILE.
 */
#include "exchange.h"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FLOOR_RANKS = 64, DEPTH = 128, PIECES = 16, INLINE = 220, SHORT = 2048 };
enum { RING = 32, SLOT = 8192, BUFFER = 1 << 20 };
enum { SUMMAND = MESSAGES, UNAWAITED, ARRIVAL }; /* ids of requests, after those of the faces */

const bool takes_any_memory = false;

static struct peer {
    struct ibv_qp *direct, *ring;
    unsigned arrived, taken, unsignaled;
} peers[FLOOR_RANKS];
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_sge pieces[MESSAGES][PIECES];
static int piece_count, pending[ARRIVAL];
static bool is_short;

static void poll_once(void)
{
    struct ibv_wc found[16];

    for (int n = ibv_poll_cq(cq, 16, found); n--;)
        if (found[n].status)
            abort();
        else if (found[n].wr_id >= ARRIVAL)
            peers[found[n].wr_id - ARRIVAL].arrived++;
        else
            pending[found[n].wr_id]--;
}

static void post_receive(struct ibv_qp *qp, int id, struct ibv_sge *list, int count)
{
    if (ibv_post_recv(qp, &(struct ibv_recv_wr){(uint64_t)id, NULL, list, count},
                      &(struct ibv_recv_wr *){0}))
        abort();
}

static void post_send(int peer, bool to_ring, int id, struct ibv_sge *list, int count)
{
    struct ibv_send_wr request = {(uint64_t)id, NULL, list, count, IBV_WR_SEND, IBV_SEND_SIGNALED};

    if (list->length <= INLINE) {
        request.wr_id = UNAWAITED;
        request.send_flags =
            IBV_SEND_INLINE | (++peers[peer].unsignaled % (DEPTH / 4) ? 0 : IBV_SEND_SIGNALED);
    }
    pending[request.wr_id]++;
    if (ibv_post_send(to_ring ? peers[peer].ring : peers[peer].direct, &request,
                      &(struct ibv_send_wr *){0}))
        abort();
}

char *memory_get(int i, UNUSED size_t bytes)
{
    return (char *)mr->addr + (size_t)i * (BUFFER + CACHE_LINE);
}

void memory_put(UNUSED int i)
{
}

static char *slot_of(int peer, unsigned n)
{
    return memory_get(SUMMAND + 1, 0) + ((size_t)peer * RING + n % RING) * SLOT;
}

/* A quarter of the ring is not posted, so what has just been taken stays as it is for a while. */
static void post_slot(int peer, unsigned n)
{
    post_receive(peers[peer].ring, ARRIVAL + peer,
                 &(struct ibv_sge){(uintptr_t)slot_of(peer, n), SLOT, mr->lkey}, 1);
}

static void *take(int peer)
{
    post_slot(peer, peers[peer].taken + RING * 3 / 4);
    while (peers[peer].arrived == peers[peer].taken)
        poll_once();
    return slot_of(peer, peers[peer].taken++);
}

static void meet(_Atomic int *count)
{
    for (++*count; *count < ranks;)
        poll_once();
}

/* The model needs no path, and lets a queue pair skip states. */
static void connect_to(struct ibv_qp *qp, uint32_t number)
{
    ibv_modify_qp(
        qp,
        &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .dest_qp_num = number, .min_rnr_timer = 1},
        IBV_QP_STATE | IBV_QP_DEST_QPN | IBV_QP_MIN_RNR_TIMER);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    if (!value)
        abort();
    return value;
}

void job_begin(UNUSED int *argc, UNUSED char ***argv)
{
    struct {
        _Atomic int published, connected;
        uint32_t numbers[FLOOR_RANKS][FLOOR_RANKS][2];
    } * board;
    int file = open(variable("FLOOR_FILE"), O_RDWR | O_CREAT, 0600);

    rank = (int)strtol(variable("PMI_RANK"), NULL, 10);
    ranks = (int)strtol(variable("PMI_SIZE"), NULL, 10);
    if (ranks > FLOOR_RANKS || ftruncate(file, sizeof *board) != 0)
        abort();
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_pd *pd = ibv_alloc_pd(context);
    size_t bytes = (SUMMAND + 2) * (size_t)BUFFER + (size_t)ranks * RING * SLOT;

    mr =
        ibv_reg_mr(pd, memset(aligned_alloc(4096, bytes), 0, bytes), bytes, IBV_ACCESS_LOCAL_WRITE);
    cq = ibv_create_cq(context, 4 * DEPTH * ranks, NULL, NULL, 0);
    for (int peer = 0; peer < ranks; peer++) {
        struct ibv_qp_init_attr wanted = {.send_cq = cq,
                                          .recv_cq = cq,
                                          .cap = {DEPTH, DEPTH, PIECES, PIECES, INLINE},
                                          .qp_type = IBV_QPT_RC};

        board->numbers[rank][peer][0] = (peers[peer].direct = ibv_create_qp(pd, &wanted))->qp_num;
        board->numbers[rank][peer][1] = (peers[peer].ring = ibv_create_qp(pd, &wanted))->qp_num;
        for (unsigned n = 0; n < RING * 3 / 4; n++)
            post_slot(peer, n);
    }
    meet(&board->published);
    for (int peer = 0; peer < ranks; peer++) {
        connect_to(peers[peer].direct, board->numbers[peer][rank][0]);
        connect_to(peers[peer].ring, board->numbers[peer][rank][1]);
    }
    meet(&board->connected);
    unlink(variable("FLOOR_FILE"));
}

void job_end(void)
{
}

void start_one(int i)
{
    if (i >= FACES) {
        post_send(peer_of(i), is_short, i, pieces[i], piece_count);
    } else if (!is_short) {
        pending[i]++;
        post_receive(peers[peer_of(i)].direct, i, pieces[i], piece_count);
    }
}

void wait_one(int i)
{
    if (i < FACES && is_short)
        memcpy(buffers[i], take(peer_of(i)), pieces[i]->length);
    while (pending[i])
        poll_once();
}

void start_all(void)
{
    for (int i = 0; i < MESSAGES; i++)
        start_one(i);
}

void wait_all(void)
{
    for (int i = 0; i < MESSAGES; i++)
        wait_one(i);
}

/* One step, from everybody to everybody: quick for a few ranks, and no design for many. */
void sum(double *restrict values, int n)
{
    size_t bytes = (size_t)n * sizeof *values;
    struct ibv_sge own = {(uintptr_t)memcpy(memory_get(SUMMAND, 0), values, bytes), (uint32_t)bytes,
                          mr->lkey};

    for (int i = 1; i < ranks; i++)
        post_send((rank + i) % ranks, true, SUMMAND, &own, 1);
    for (int i = 1; i < ranks; i++) {
        const double *other = take((rank + ranks - i) % ranks);

        for (int k = 0; k < n; k++)
            values[k] += other[k];
    }
    wait_one(SUMMAND);
}

void declare(const struct workload *w)
{
    size_t block = w->block ? w->block : w->bytes;

    is_short = w->bytes <= SHORT;
    piece_count = (int)(w->bytes / block);
    for (int i = 0; i < MESSAGES; i++)
        for (int p = 0; p < piece_count; p++)
            pieces[i][p] = (struct ibv_sge){(uintptr_t)buffers[i] + 2 * (size_t)p * block,
                                            (uint32_t)block, mr->lkey};
}

void undeclare(UNUSED const struct workload *w)
{
}
