/* The PMI-1 client: qmp-run, the mpiexec of MPICH and Intel MPI, and srun --mpi=pmi2. */
#include "rte/backend.h"
#include "rte/pmi_line.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ABORT_PATIENCE_MS = 2000 };

static const char hex_digits[] = "0123456789abcdef";

static struct pmi_stream stream;
static char space[PMI_NAME_BYTES + 1];
static int own_rank;

/* Sends a request and reads its reply, which must be `answer` and must not report a failure. */
static bool converse(const char *request, const char *answer, char reply[PMI_LINE_BYTES],
                     struct fault *fault)
{
    int64_t code;

    if (!pmi_send(stream.socket, "%s", request))
        return fault_set(fault, "the launcher has closed its PMI connection");
    while (!pmi_take_line(&stream, reply))
        if (!pmi_receive(&stream))
            return fault_set(fault, "the launcher has closed its PMI connection");
    if (!pmi_field_is(reply, "cmd", answer) || (pmi_field_integer(reply, "rc", &code) && code))
        return fault_set(fault, "the launcher answered \"%.200s\" to the PMI request \"%.100s\"",
                         reply, request);
    return true;
}

static bool number_from(environment_lookup lookup, const char *name, int *number,
                        struct fault *fault)
{
    const char *text = lookup(name);
    int64_t value;

    if (!text || !parse_integer(text, &value) || value < 0 || value > INT_MAX)
        return fault_set(fault, "%s is missing, or is not a number", name);
    *number = (int)value;
    return true;
}

static bool pmi1_is_present(environment_lookup lookup)
{
    return lookup("PMI_FD") != NULL;
}

static bool pmi1_open(environment_lookup lookup, int *rank, int *size, struct fault *fault)
{
    char reply[PMI_LINE_BYTES];
    struct stat status;

    if (!number_from(lookup, "PMI_FD", &stream.socket, fault) ||
        !number_from(lookup, "PMI_RANK", rank, fault) ||
        !number_from(lookup, "PMI_SIZE", size, fault))
        return false;
    if (*rank >= *size)
        return fault_set(fault, "PMI_RANK is %d, but PMI_SIZE is only %d", *rank, *size);
    if (fstat(stream.socket, &status) != 0 || !S_ISSOCK(status.st_mode))
        return fault_set(fault, "PMI_FD is %d, which is not an open socket", stream.socket);
    fcntl(stream.socket, F_SETFD, FD_CLOEXEC);
    own_rank = *rank;
    if (!converse("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init", reply, fault) ||
        !converse("cmd=get_my_kvsname", "my_kvsname", reply, fault))
        return false;
    return pmi_field(reply, "kvsname", space, sizeof space) ||
           fault_set(fault, "the launcher names no PMI key space in \"%.200s\"", reply);
}

static bool pmi1_fence(struct fault *fault)
{
    char reply[PMI_LINE_BYTES];

    return converse("cmd=barrier_in", "barrier_out", reply, fault);
}

static bool pmi1_publish(const void *value, size_t bytes, struct fault *fault)
{
    char request[PMI_LINE_BYTES], reply[PMI_LINE_BYTES];
    char *end = request + snprintf(request, sizeof request,
                                   "cmd=put kvsname=%s key=qmp-%d value=", space, own_rank);

    for (const unsigned char *byte = value; bytes--; byte++) {
        *end++ = hex_digits[*byte >> 4];
        *end++ = hex_digits[*byte & 15];
    }
    *end = '\0';
    return converse(request, "put_result", reply, fault) && pmi1_fence(fault);
}

static bool pmi1_lookup(int rank, void *value, size_t *bytes, struct fault *fault)
{
    char request[PMI_LINE_BYTES], reply[PMI_LINE_BYTES], text[2 * RTE_VALUE_BYTES + 1];
    unsigned char *byte = value;

    snprintf(request, sizeof request, "cmd=get kvsname=%s key=qmp-%d", space, rank);
    if (!converse(request, "get_result", reply, fault))
        return false;
    if (!pmi_field(reply, "value", text, sizeof text) || text[strspn(text, hex_digits)] ||
        strlen(text) % 2)
        return fault_set(fault, "the launcher holds a garbled address for rank %d", rank);
    *bytes = strlen(text) / 2;
    for (const char *digit = text; *digit; digit += 2)
        *byte++ = (unsigned char)((strchr(hex_digits, digit[0]) - hex_digits) * 16 +
                                  (strchr(hex_digits, digit[1]) - hex_digits));
    return true;
}

static void pmi1_close(void)
{
    char reply[PMI_LINE_BYTES];
    struct fault ignored;

    converse("cmd=finalize", "finalize_ack", reply, &ignored);
    close(stream.socket);
}

static void pmi1_abort(int code)
{
    /* Stay until the launcher acts, so that it does not take our exit for a second failure. */
    if (pmi_send(stream.socket, "cmd=abort exitcode=%d", code))
        poll(&(struct pollfd){stream.socket, POLLIN, 0}, 1, ABORT_PATIENCE_MS);
}

const struct rte_backend rte_pmi1 = {
    .name = "PMI-1",
    .is_present = pmi1_is_present,
    .open = pmi1_open,
    .publish = pmi1_publish,
    .lookup = pmi1_lookup,
    .fence = pmi1_fence,
    .close = pmi1_close,
    .abort = pmi1_abort,
};
