#include "simulated.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { RANKS_MAX = 64, ADDRESS_BYTES = 120, SPOILT = 0x5a };

struct header {
    enum { PACKET, IMM, CREDITS } kind;
    uint32_t value;
};

struct arrival {
    struct list node;
    struct simulated_conn *conn;
    struct event event;
    size_t bytes;
    _Alignas(8) char packet[];
};

struct address {
    int64_t pid;
    char below[ADDRESS_BYTES];
};

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
extern const struct transport __real_shm_transport, __wrap_shm_transport;
static const struct transport *const shm = &__real_shm_transport;
static const struct transport *const simulated = &__wrap_shm_transport;
// NOLINTEND(bugprone-reserved-identifier)

uint64_t rng;

static struct iface iface, *below;
static struct address address;
static struct simulated_conn conns[RANKS_MAX];
static struct list delivered = LIST_EMPTY_AT(delivered);
static int own_rank, conn_count;
static size_t packet_bytes_max, polls_until_thaw;

bool is_due_to_flip(const char *what)
{
    static bool has_flipped;
    const char *wanted = getenv("TEST_FLIP");

    if (has_flipped || own_rank != 1 || !wanted || strcmp(wanted, what) != 0)
        return false;
    return has_flipped = true;
}

static struct capabilities choose_capabilities(uint64_t *job_rng)
{
    static const size_t payloads[] = {144, 1024, 8 * KIB}, pushes[] = {1, 100, 4 * KIB, SIZE_MAX};
    struct capabilities can = {.packet_payload = payloads[random_below(job_rng, 3)]};

    can.short_packet = random_below(job_rng, 2) * 64;
    can.eager_bytes = can.packet_payload >> random_below(job_rng, 3);
    can.put_bytes = pushes[random_below(job_rng, COUNT_OF(pushes))];
    can.zcopy_bytes = (size_t)1 << random_below(job_rng, 12);
    can.bulk_bytes = (size_t)64 << random_below(job_rng, 10);
    can.gather_bytes = (size_t)16 << random_below(job_rng, 7);
    can.registers_private_memory = random_below(job_rng, 4) > 0;
    return can;
}

static struct iface *simulated_open(const struct iface_params *request, struct errmsg *err)
{
    const char *seed = getenv("TEST_SEED");
    uint64_t job_rng = seed ? strtoull(seed, NULL, 10) : 1;
    struct iface_params awake = *request;

    awake.may_sleep = false;
    below = shm->open(&awake, err);
    CHECK(below && request->size <= RANKS_MAX && below->address_bytes <= ADDRESS_BYTES);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    address.pid = getpid();
    memcpy(address.below, below->address, below->address_bytes);
    iface = (struct iface){simulated,      choose_capabilities(&job_rng),
                           "simulator",    &address,
                           sizeof address, .descriptor = -1};
    packet_bytes_max = iface.capabilities.packet_payload + PACKET_OVERHEAD;
    own_rank = request->rank;
    conn_count = request->size;
    rng = random_next(&job_rng) + (uint64_t)own_rank;
    for (int i = 0; i < conn_count; i++) {
        conns[i] = (struct simulated_conn){.base = {&iface, i},
                                           .polls_until_up = (unsigned)random_below(&rng, 100),
                                           .credits = 1 + (unsigned)random_below(&rng, 3)};
        list_init(&conns[i].packets);
        list_init(&conns[i].imms);
    }
    return &iface;
}

static void discard(struct list *arrivals)
{
    list_for_each_safe(node, arrivals) {
        struct arrival *arrival = container_of(node, struct arrival, node);

        arrival->conn->owed_credits++;
        explicit_bzero(arrival->packet, arrival->bytes);
        free(arrival);
    }
    list_init(arrivals);
}

static void simulated_disconnect(UNUSED struct iface *same)
{
    discard(&delivered);
    for (int i = 0; i < conn_count; i++) {
        discard(&conns[i].packets);
        discard(&conns[i].imms);
    }
    transfers_abandon();
    shm->disconnect(below);
}

static void simulated_close(UNUSED struct iface *same)
{
    transfers_check_all_released();
    shm->close(below);
}

static bool simulated_reaches(UNUSED struct iface *same, UNUSED const void *peer)
{
    return true;
}

static struct conn *simulated_connect(UNUSED struct iface *same, int rank, const void *bytes)
{
    struct address peer;

    memcpy(&peer, bytes, sizeof peer);
    CHECK(!conns[rank].below);
    conns[rank].pid = (int)peer.pid;
    CHECK((conns[rank].below = shm->connect(below, rank, peer.below)));
    return &conns[rank].base;
}

/* The credits keep the ring from ever being full. */
static struct header *read_header(struct simulated_conn *conn, struct header head, size_t bytes)
{
    size_t room;
    struct header *header = shm->reserve(conn->below, sizeof head + bytes, &room);

    CHECK(header && !conn->reserved);
    *header = head;
    return header;
}

static void send_bare(struct simulated_conn *conn, struct header head)
{
    read_header(conn, head, 0);
    shm->commit(conn->below, sizeof head);
}

static bool take_credit(struct simulated_conn *conn)
{
    if (conn->polls_until_up || !conn->credits)
        return false;
    conn->credits--;
    return true;
}

bool send_imm(struct simulated_conn *conn, uint32_t imm)
{
    if (!take_credit(conn))
        return false;
    send_bare(conn, (struct header){IMM, imm});
    return true;
}

static void *simulated_reserve(struct conn *base, size_t bytes, size_t *room)
{
    struct simulated_conn *conn = &conns[base->rank];

    CHECK(bytes && bytes <= packet_bytes_max);
    if (!take_credit(conn))
        return NULL;
    *room = one_in(2) ? packet_bytes_max : bytes;
    conn->reserved = read_header(conn, (struct header){PACKET}, *room);
    return memset(conn->reserved + 1, SPOILT, *room);
}

static void simulated_commit(struct conn *base, size_t bytes)
{
    struct simulated_conn *conn = &conns[base->rank];

    CHECK(conn->reserved && bytes && bytes <= packet_bytes_max);
    if (bytes >= 128 && is_due_to_flip("packet"))
        ((char *)(conn->reserved + 1))[100] ^= 4;
    conn->reserved = NULL;
    shm->commit(conn->below, sizeof(struct header) + bytes);
}

static enum send_status simulated_send(struct conn *base, struct packet_head head, const void *body,
                                       size_t bytes)
{
    size_t room;
    char *packet = simulated_reserve(base, sizeof head + bytes, &room);

    CHECK(sizeof head + bytes <= iface.capabilities.short_packet);
    if (!packet)
        return SEND_AGAIN;
    memcpy(packet, &head, sizeof head);
    if (bytes)
        memcpy(packet + sizeof head, body, bytes);
    simulated_commit(base, sizeof head + bytes);
    return SEND_DONE;
}

static void hold_back(const struct event *carried)
{
    const struct header *header = carried->packet.data;
    struct simulated_conn *conn = &conns[carried->rank];
    size_t bytes = carried->packet.bytes - sizeof *header;

    if (header->kind == CREDITS) {
        conn->credits += header->value;
        return;
    }
    struct arrival *arrival = test_allocate(sizeof *arrival + bytes);

    arrival->conn = conn;
    arrival->bytes = bytes;
    memcpy(arrival->packet, header + 1, bytes);
    if (header->kind == PACKET)
        arrival->event =
            (struct event){EVENT_PACKET, carried->rank, .packet = {arrival->packet, bytes}};
    else
        arrival->event = (struct event){EVENT_IMMEDIATE, carried->rank, .imm = header->value};
    list_append(header->kind == PACKET ? &conn->packets : &conn->imms, &arrival->node);
}

static int deliver_some(struct list *held, struct event events[], int count)
{
    for (; count < EVENTS_PER_POLL && !list_is_empty(held) && !one_in(3); count++) {
        struct arrival *arrival = container_of(held->next, struct arrival, node);

        list_remove(&arrival->node);
        list_append(&delivered, &arrival->node);
        events[count] = arrival->event;
    }
    return count;
}

static int serve(struct simulated_conn *conn, struct event events[], int count)
{
    CHECK(!conn->reserved);
    if (conn->below && conn->polls_until_up)
        conn->polls_until_up--;
    conn->base.is_pinging &= !one_in(3);
    if (conn->owed_credits && one_in(2)) {
        send_bare(conn, (struct header){CREDITS, conn->owed_credits});
        conn->owed_credits = 0;
    }
    for (int turn = 0; turn < 2; turn++)
        count = deliver_some(one_in(2) ? &conn->packets : &conn->imms, events, count);
    return count;
}

static int simulated_poll(UNUSED struct iface *same, struct event events[EVENTS_PER_POLL])
{
    int carried = shm->poll(below, events), count = 0;

    CHECK(carried >= 0);
    discard(&delivered);
    for (int i = 0; i < carried; i++)
        hold_back(&events[i]);
    if (one_in(500))
        polls_until_thaw = random_below(&rng, 100);
    if (polls_until_thaw) {
        polls_until_thaw--;
        return 0;
    }
    size_t first = random_below(&rng, (size_t)conn_count);

    for (size_t i = 0; i < (size_t)conn_count; i++) {
        count = serve(&conns[(first + i) % (size_t)conn_count], events, count);
        if (count < EVENTS_PER_POLL)
            count += transfers_go_on(&events[count]);
    }
    return count;
}

static bool simulated_is_quiet(UNUSED struct iface *same)
{
    return false;
}

static bool simulated_flush(struct conn *conn)
{
    CHECK(!conns[conn->rank].reserved);
    return true;
}

static bool simulated_ping(struct conn *conn)
{
    CHECK(!conns[conn->rank].reserved && !conn->is_pinging);
    conn->is_pinging = one_in(2);
    return true;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
const struct transport __wrap_shm_transport = {
    .name = "simulated",
    .open = simulated_open,
    .disconnect = simulated_disconnect,
    .close = simulated_close,
    .reaches = simulated_reaches,
    .connect = simulated_connect,
    .reserve = simulated_reserve,
    .commit = simulated_commit,
    .flush = simulated_flush,
    .send_short = simulated_send,
    .poll = simulated_poll,
    .is_quiet = simulated_is_quiet,
    .register_memory = simulated_register,
    .deregister_memory = simulated_deregister,
    .prepare = simulated_prepare,
    .release = simulated_release,
    .put = simulated_put,
    .get = simulated_get,
    .send_zcopy = simulated_send_zcopy,
    .ping = simulated_ping,
};
