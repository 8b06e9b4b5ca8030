/*
 * The real protocols, with a peer that may send anything. The input is a list of moves: the program
 * starts a handle, a frame or an immediate arrives, a transfer ends, or the connection fills. They
 * may end the job; they may not touch memory outside the buffers, each of which is an allocation of
 * its own.
 */
#include "device/ipc_cache.h"
#include "diag/observer.h"
#include "fuzz.h"
#include "handle/handle.h"
#include "init/init.h"
#include "match/budget.h"
#include "wireup/route.h"

#include <setjmp.h>

enum { PEER = 1, PAYLOAD = 1024, REGION_BYTES = 8192, TRANSFERS_MAX = 64 };

struct transfer {
    void *owner;
    size_t bytes;
};

static const uint8_t *input, *input_end;
static jmp_buf end_of_job;
static struct transport transport;
static struct iface iface = {&transport};
static struct conn the_conn = {&iface, PEER};
static struct event event;
static bool has_event, is_full;
static char *packet, *peer_memory;
static struct transfer *running[TRANSFERS_MAX];
static size_t running_count;

static uint8_t next_byte(void)
{
    return input < input_end ? *input++ : 0;
}

/* ---- The transport ---- */

static void *reserve(UNUSED struct conn *conn, size_t bytes, size_t *room)
{
    static _Alignas(8) char outgoing[PAYLOAD + PACKET_OVERHEAD];

    REQUIRE(bytes <= sizeof outgoing);
    *room = sizeof outgoing;
    return is_full ? NULL : outgoing;
}

static void commit(UNUSED struct conn *conn, size_t bytes)
{
    REQUIRE(bytes && bytes <= PAYLOAD + PACKET_OVERHEAD);
}

static int poll_once(UNUSED struct iface *same, struct event events[EVENTS_PER_POLL])
{
    int count = has_event;

    events[0] = event;
    has_event = false;
    return count;
}

static struct conn *connect_to(UNUSED struct iface *same, UNUSED int rank,
                               UNUSED const void *address)
{
    return &the_conn;
}

static struct region *register_memory(struct iface *owner, const struct memory_range *range,
                                      UNUSED unsigned access)
{
    static const uint64_t key[2];
    struct region *region = malloc(sizeof *region);

    REQUIRE(region);
    *region = (struct region){owner, range->start, key, sizeof key};
    return region;
}

static void deregister_memory(struct region *region)
{
    free(region);
}

static char *map(UNUSED struct conn *conn, const void *key, size_t key_bytes, size_t *region_bytes)
{
    *region_bytes = REGION_BYTES;
    return key_bytes == 16 && !*(const char *)key ? peer_memory : NULL;
}

static struct transfer *prepare(UNUSED struct conn *conn, const struct transfer_plan *plan)
{
    struct transfer *transfer = malloc(sizeof *transfer);

    REQUIRE(transfer);
    *transfer = (struct transfer){plan->owner, plan->bytes};
    return transfer;
}

static void release(struct transfer *transfer)
{
    for (size_t i = 0; i < running_count; i++)
        REQUIRE(running[i] != transfer);
    free(transfer);
}

static bool get(struct transfer *transfer, UNUSED const struct remote_buffer *from, size_t bytes)
{
    REQUIRE(bytes <= transfer->bytes);
    for (size_t i = 0; i < running_count; i++)
        REQUIRE(running[i] != transfer);
    if (running_count == TRANSFERS_MAX)
        return false;
    running[running_count++] = transfer;
    return true;
}

static bool put(struct transfer *transfer, const struct remote_buffer *to, UNUSED uint32_t imm)
{
    return get(transfer, to, transfer->bytes);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names
bool __wrap_route_find(int rank, struct route *route, struct errmsg *err);
int __wrap_poll(void *descriptors, unsigned long count, int milliseconds);

bool __wrap_route_find(UNUSED int rank, struct route *route, UNUSED struct errmsg *err)
{
    route->paths[0] = (struct path){&iface};
    route->path_count = 1;
    route->pid = 0;
    route->host[0] = '\0';
    return true;
}

/* Spares the launcher's head start before a failure. */
int __wrap_poll(UNUSED void *descriptors, UNUSED unsigned long count, UNUSED int milliseconds)
{
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)

/* ---- The job ---- */

static const struct {
    size_t block, blocks;
    enum match_kind kind;
    uint8_t coll_op;
} kinds[] = {{8, 1, MATCH_PLAIN},   {2000, 1, MATCH_PLAIN},
             {5000, 1, MATCH_PLUS}, {40, 50, MATCH_PLUS},
             {0, 1, MATCH_MINUS},   {2000, 1, MATCH_COLLECTIVE, COLL_BROADCAST}};

enum { HANDLES = 2 * COUNT_OF(kinds) };

static struct handle *declared[HANDLES];
static char *buffers[HANDLES];

static struct vector vector_of(const void *vector, UNUSED size_t index)
{
    return *(const struct vector *)vector;
}

static void declare(struct comm *comm, size_t number)
{
    size_t block = kinds[number / 2].block, blocks = kinds[number / 2].blocks;
    struct vector vector = {0, block, blocks, (ptrdiff_t)(2 * block)};
    struct layout layout;

    if (!buffers[number])
        buffers[number] = calloc(1, max_size((2 * blocks - 1) * block, 1));
    REQUIRE(layout_build(&layout, buffers[number], 1, vector_of, &vector) == LAYOUT_BUILT);
    struct request_params params = request_params(comm, PEER, kinds[number / 2].kind, number % 2);

    params.coll_op = kinds[number / 2].coll_op;
    declared[number] = handle_create(&params, &layout);
    REQUIRE(declared[number]);
}

static void begin_job(uint8_t traits)
{
    struct errmsg err;

    transport = (struct transport){"fuzzed",
                                   .connect = connect_to,
                                   .reserve = reserve,
                                   .commit = commit,
                                   .poll = poll_once,
                                   .register_memory = register_memory,
                                   .deregister_memory = deregister_memory,
                                   .map = traits & 1 ? map : NULL,
                                   .prepare = prepare,
                                   .release = release,
                                   .put = put,
                                   .get = get};
    job = (struct job){.size = 2, .settings = {.early_budget = 64 * KIB, .checksum = traits & 4}};
    progress_handlers = all_handlers;
    iface.capabilities = (struct capabilities){.packet_payload = PAYLOAD - 8,
                                               .eager_bytes = 64,
                                               .put_bytes = traits & 2 ? 1024 : SIZE_MAX,
                                               .registers_private_memory = traits & 8};
    has_event = is_full = false;
    REQUIRE(peers_open(&err) && observer_open(&err));
    budget_open();
    struct comm *comm = comm_create(COMM_ID_OF_EVERYONE, 0, 2, NULL);

    for (size_t i = 0; i < HANDLES; i++)
        declare(comm, i);
}

static void end_job(void)
{
    running_count = 0;
    for (size_t i = 0; i < HANDLES; i++)
        declared[i]->completion.truncated = NULL;
    imports_close();
    job_end_requests();
    free(packet);
    packet = NULL;
}

static void deliver(struct event arrival)
{
    event = arrival;
    has_event = true;
    progress();
}

static void deliver_packet(struct frame head, size_t head_bytes, size_t body_bytes)
{
    free(packet);
    REQUIRE((packet = malloc(max_size(head_bytes + body_bytes, 1))));
    memcpy(packet, &head, head_bytes);
    for (size_t i = 0; i < body_bytes; i++)
        packet[head_bytes + i] = (char)next_byte();
    deliver((struct event){EVENT_PACKET, PEER, .packet = {packet, head_bytes + body_bytes}});
}

/* Ids depend on earlier inputs, so a move names the handle. */
static uint32_t next_id(void)
{
    uint8_t number = next_byte();

    return number < 2 * HANDLES ? slab_index(declared[number % HANDLES]->first) : number;
}

/* Most random heads would fail the first check. */
static void deliver_likely_frame(void)
{
    struct frame head = {.type = next_byte() % (FRAME_TYPES + 1)};

    head.coll_op = next_byte() % 4;
    head.length = next_byte();
    head.match_id = next_byte();
    head.seq = head.type >= FRAME_BUFFER_REQ && head.type <= FRAME_PUT_FIN
                   ? next_id()
                   : FIRST_SERIAL + next_byte() % 8;
    if (head.type == FRAME_READY) {
        head.advance = next_byte() % 4;
        head.channels.count = next_byte() % 4;
    }
    deliver_packet(head, sizeof head, head.length);
}

static void start_if_over(struct handle *handle)
{
    if (handle->completion.pending)
        return;
    handle->completion.truncated = NULL;
    handle_start(handle);
}

static void make_move(uint8_t move)
{
    if (move == 0)
        start_if_over(declared[next_byte() % HANDLES]);
    else if (move == 1)
        deliver_likely_frame();
    else if (move == 2)
        deliver_packet((struct frame){0}, 0, next_byte());
    else if (move == 3)
        deliver((struct event){EVENT_IMMEDIATE, PEER, .imm = next_id()});
    else if (move == 4 && running_count)
        deliver((struct event){EVENT_TRANSFERRED, PEER, .owner = running[--running_count]->owner});
    else if (move == 5)
        is_full = !is_full;
    else
        progress();
}

static void leave_job(UNUSED int status)
{
    longjmp(end_of_job, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = data;
    input_end = size ? data + size : data;
    if (!peer_memory)
        REQUIRE((peer_memory = calloc(1, REGION_BYTES)));
    fatal_set_handler(leave_job);
    begin_job(next_byte());
    if (!setjmp(end_of_job))
        while (input < input_end)
            make_move(next_byte() % 7);
    end_job();
    return 0;
}
