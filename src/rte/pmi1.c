/*
 * The PMI-1 client: qmp-run, the mpiexec of MPICH and Intel MPI, srun --mpi=pmi2, and Flux. The
 * launcher hands over a socket, or names a port to connect to.
 */
#include "base/clock.h"
#include "base/log.h"
#include "rte/backend.h"
#include "rte/pmi_line.h"
#include "rte/rank_map.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define REPLY_TIMEOUT (30 * SECOND)

enum { ABORT_TIMEOUT_MS = 2000 };

/*
 * Slurm reads a request only once, and at most 1024 bytes. A chunk goes in hexadecimal, with a + if
 * more follows, and leaves room for the longest key and name of a key space that PMI allows.
 */
enum { REQUEST_BYTES_MAX = 1024, CHUNK_BYTES = 336 };

_Static_assert(sizeof "cmd=put kvsname= key= value=+\n" + PMI_NAME_BYTES + PMI_KEY_BYTES +
                       2 * (size_t)CHUNK_BYTES <=
                   REQUEST_BYTES_MAX,
               "a put fits one read");

static const char hex_digits[] = "0123456789abcdef";

static struct pmi_stream stream;
static char space[PMI_NAME_BYTES + 1];
static int own_rank, job_size;

static void await_end_of_fence(void)
{
    struct fence_timer timer = {0};

    do
        rte_fence_tick(&timer);
    while (poll(&(struct pollfd){stream.socket, POLLIN, 0}, 1, FENCE_TICK_MS) <= 0);
}

/* Only a warning, since a launcher answers late while it starts thousands of ranks. */
static void await_reply(const char *request)
{
    uint64_t deadline = clock_now() + REPLY_TIMEOUT;

    while (clock_now() < deadline)
        if (poll(&(struct pollfd){stream.socket, POLLIN, 0}, 1, FENCE_TICK_MS) > 0)
            return;
    log_warning("the launcher has not answered the PMI request \"%.100s\" for %d seconds. Still "
                "waiting",
                request, (int)(REPLY_TIMEOUT / SECOND));
}

/* The next line must be `answer`, and must not report a failure. */
static bool read_reply(const char *request, const char *answer, char reply[PMI_LINE_BYTES],
                       struct errmsg *err)
{
    int64_t code;

    while (!pmi_take_line(&stream, reply)) {
        if (strcmp(answer, "barrier_out") == 0)
            await_end_of_fence();
        else
            await_reply(request);
        if (!pmi_receive(&stream))
            return errmsg_set(err, "the launcher has closed its PMI connection");
    }
    if (!pmi_field_is(reply, "cmd", answer) || (pmi_field_integer(reply, "rc", &code) && code))
        return errmsg_set(err, "the launcher answered \"%.200s\" to the PMI request \"%.100s\"",
                          reply, request);
    return true;
}

static bool send_request(const char *request, const char *answer, char reply[PMI_LINE_BYTES],
                         struct errmsg *err)
{
    return (pmi_send(stream.socket, "%s", request) ||
            errmsg_set(err, "the launcher has closed its PMI connection")) &&
           read_reply(request, answer, reply, err);
}

static bool number_from(environment_lookup lookup, const char *name, int *number,
                        struct errmsg *err)
{
    const char *text = lookup(name);
    int64_t value;

    if (!text || !parse_integer(text, &value) || value < 0 || value > INT_MAX)
        return errmsg_set(err, "%s is missing, or is not a number", name);
    *number = (int)value;
    return true;
}

static bool begin(int rank, int size, struct errmsg *err)
{
    char reply[PMI_LINE_BYTES];

    if (rank >= size)
        return errmsg_set(err, "the launcher says that this is rank %d of only %d", rank, size);
    own_rank = rank;
    job_size = size;
    if (!send_request("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init", reply, err) ||
        !send_request("cmd=get_my_kvsname", "my_kvsname", reply, err))
        return false;
    return pmi_field(reply, "kvsname", space, sizeof space) ||
           errmsg_set(err, "the launcher names no PMI key space in \"%.200s\"", reply);
}

/* Unlike a descriptor, the port also reaches the ranks of an mpirun that this launcher has run. */
static bool has_port(environment_lookup lookup)
{
    return rte_has_variable(lookup, "PMI_PORT") &&
           rte_integer_variable(lookup, "OMPI_COMM_WORLD_SIZE") <= 1;
}

/* Beside a port, the socket of a job of one is that of the shell in which mpiexec was run. */
static bool has_socket(environment_lookup lookup)
{
    return rte_has_variable(lookup, "PMI_FD") &&
           !(has_port(lookup) && rte_integer_variable(lookup, "PMI_SIZE") == 1);
}

static bool open_by_socket(environment_lookup lookup, int *rank, int *size, struct errmsg *err)
{
    struct stat status;

    if (!number_from(lookup, "PMI_FD", &stream.socket, err) ||
        !number_from(lookup, "PMI_RANK", rank, err) || !number_from(lookup, "PMI_SIZE", size, err))
        return false;
    if (fstat(stream.socket, &status) != 0 || !S_ISSOCK(status.st_mode))
        return errmsg_set(err, "PMI_FD is %d, which is not an open socket", stream.socket);
    fcntl(stream.socket, F_SETFD, FD_CLOEXEC);
    return begin(*rank, *size, err);
}

static bool read_assignment(const char *request, const char *key, int *number, struct errmsg *err)
{
    char reply[PMI_LINE_BYTES];
    int64_t value;

    if (!read_reply(request, "set", reply, err))
        return false;
    if (!pmi_field_integer(reply, key, &value) || value < 0 || value > INT_MAX)
        return errmsg_set(err, "the launcher gives no %s in \"%.200s\"", key, reply);
    *number = (int)value;
    return true;
}

static bool open_by_port(environment_lookup lookup, int *rank, int *size, struct errmsg *err)
{
    char request[64], reply[PMI_LINE_BYTES];
    int id = 0, debug;

    if (!number_from(lookup, "PMI_ID", &id, err))
        return false;
    stream = (struct pmi_stream){pmi_port_connect(lookup("PMI_PORT"), err)};
    /* Otherwise a program that this rank runs would join the job, or an outer one. */
    unsetenv("PMI_PORT");
    unsetenv("PMI_FD");
    snprintf(request, sizeof request, "cmd=initack pmiid=%d", id);
    return stream.socket >= 0 && send_request(request, "initack", reply, err) &&
           read_assignment(request, "size", size, err) &&
           read_assignment(request, "rank", rank, err) &&
           read_assignment(request, "debug", &debug, err) && begin(*rank, *size, err);
}

static bool pmi1_fence(struct errmsg *err)
{
    char reply[PMI_LINE_BYTES];

    return send_request("cmd=barrier_in", "barrier_out", reply, err);
}

/* The first key is the same in every release, so that ranks can tell each other their versions. */
static char *begin_request(char *request, const char *command, unsigned round, int rank,
                           size_t offset)
{
    int length = sprintf(request, "cmd=%s kvsname=%s key=qmp-%d", command, space, rank);

    if (round || offset)
        length += sprintf(request + length, "-%u-%zu", round, offset);
    return request + length;
}

static bool pmi1_publish(unsigned round, const void *value, size_t bytes, struct errmsg *err)
{
    char request[PMI_LINE_BYTES], reply[PMI_LINE_BYTES];
    const unsigned char *all = value;

    for (size_t done = 0; done < bytes;) {
        char *end = stpcpy(begin_request(request, "put", round, own_rank, done), " value=");

        for (size_t stop = min_size(done + CHUNK_BYTES, bytes); done < stop; done++) {
            *end++ = hex_digits[all[done] >> 4];
            *end++ = hex_digits[all[done] & 15];
        }
        *end++ = done < bytes ? '+' : '\0';
        *end = '\0';
        if (!send_request(request, "put_result", reply, err))
            return false;
    }
    return pmi1_fence(err);
}

static bool pmi1_lookup(unsigned round, int rank, void *value, size_t room, struct errmsg *err)
{
    char request[PMI_LINE_BYTES], reply[PMI_LINE_BYTES], text[PMI_VALUE_BYTES + 1] = "";
    unsigned char *all = value;

    for (size_t done = 0; done < room;) {
        begin_request(request, "get", round, rank, done);
        if (!send_request(request, "get_result", reply, err))
            return false;
        size_t digits = pmi_field(reply, "value", text, sizeof text) ? strspn(text, hex_digits) : 0;

        if (!digits || digits % 2 || (text[digits] && text[digits] != '+'))
            return errmsg_set(err, "the launcher holds a garbled address for rank %d", rank);
        for (size_t i = 0; i < digits && done < room; i += 2)
            all[done++] = (unsigned char)((strchr(hex_digits, text[i]) - hex_digits) * 16 +
                                          (strchr(hex_digits, text[i + 1]) - hex_digits));
        if (!text[digits])
            break;
    }
    return true;
}

static size_t pmi1_nearby_ranks(int *ranks)
{
    static char mapping[PMI_VALUE_BYTES + 1];
    char request[PMI_LINE_BYTES], reply[PMI_LINE_BYTES];
    struct errmsg ignored;

    snprintf(request, sizeof request, "cmd=get kvsname=%s key=PMI_process_mapping", space);
    if (!mapping[0] && send_request(request, "get_result", reply, &ignored))
        pmi_field(reply, "value", mapping, sizeof mapping);
    return rank_map_from_vector(mapping, own_rank, job_size, ranks);
}

/* A launcher that has left a reply is not gone yet: that may be the last one needed. */
static bool pmi1_has_gone(void)
{
    char next;

    return recv(stream.socket, &next, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
}

static void pmi1_close(void)
{
    char reply[PMI_LINE_BYTES];
    struct errmsg ignored;

    send_request("cmd=finalize", "finalize_ack", reply, &ignored);
    close(stream.socket);
}

static void pmi1_abort(int code)
{
    /* Stay until the launcher acts, so that it does not take our exit for a second failure. */
    if (pmi_send(stream.socket, "cmd=abort exitcode=%d", code))
        poll(&(struct pollfd){stream.socket, POLLIN, 0}, 1, ABORT_TIMEOUT_MS);
}

#define ONCE_OPEN                                                                      \
    .name = "PMI-1", .publish = pmi1_publish, .lookup = pmi1_lookup,                   \
    .nearby_ranks = pmi1_nearby_ranks, .fence = pmi1_fence, .has_gone = pmi1_has_gone, \
    .close = pmi1_close, .abort = pmi1_abort

const struct rte_backend rte_pmi1 = {ONCE_OPEN, .is_present = has_socket, .open = open_by_socket};
const struct rte_backend rte_pmi1_port = {ONCE_OPEN, .is_present = has_port, .open = open_by_port};
