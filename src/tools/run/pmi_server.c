/* The launcher's side of PMI-1, with one key space. */
#include "launch.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct pair {
    char key[PMI_KEY_BYTES + 1];
    char value[PMI_VALUE_BYTES + 1];
};

static int by_key(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool store(struct launch *launch, const char *line)
{
    struct pair *pair = malloc(sizeof *pair);
    struct pair **found = pair && pmi_field(line, "key", pair->key, sizeof pair->key) &&
                                  pmi_field(line, "value", pair->value, sizeof pair->value)
                              ? tsearch(pair, &launch->values, by_key)
                              : NULL;

    if (found && *found == pair)
        return true;
    /* A rank that is a script may run one QMP program after another. */
    if (found)
        **found = *pair;
    free(pair);
    return found != NULL;
}

static void answer_get(const struct launch *launch, int socket, const char *line)
{
    char key[PMI_KEY_BYTES + 1];
    struct pair **found =
        pmi_field(line, "key", key, sizeof key) ? tfind(key, &launch->values, by_key) : NULL;

    if (found)
        pmi_send(socket, "cmd=get_result rc=0 msg=success value=%s", (*found)->value);
    else
        pmi_send(socket, "cmd=get_result rc=-1 msg=no_such_key value=unknown");
}

static void enter_barrier(struct launch *launch, struct rank *rank)
{
    if (rank->phase == PMI_IN_BARRIER)
        return;
    rank->phase = PMI_IN_BARRIER;
    if (++launch->in_barrier < launch->size)
        return;
    launch->in_barrier = 0;
    for (int i = 0; i < launch->size; i++) {
        launch->ranks[i].phase = PMI_JOINED;
        pmi_send(launch->ranks[i].pmi.socket, "cmd=barrier_out");
    }
}

/* False for a request that is not known. */
static bool answer_query(const struct launch *launch, int socket, const char *line)
{
    if (pmi_field_is(line, "cmd", "get"))
        answer_get(launch, socket, line);
    else if (pmi_field_is(line, "cmd", "get_my_kvsname"))
        pmi_send(socket, "cmd=my_kvsname kvsname=qmp-run-%d", (int)getpid());
    else if (pmi_field_is(line, "cmd", "get_maxes"))
        pmi_send(socket, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d", PMI_NAME_BYTES,
                 PMI_KEY_BYTES, PMI_VALUE_BYTES);
    else if (pmi_field_is(line, "cmd", "get_appnum"))
        pmi_send(socket, "cmd=appnum appnum=0");
    else if (pmi_field_is(line, "cmd", "get_universe_size"))
        pmi_send(socket, "cmd=universe_size size=%d", launch->size);
    else
        return false;
    return true;
}

static void answer(struct launch *launch, int number, const char *line)
{
    struct rank *rank = &launch->ranks[number];
    int socket = rank->pmi.socket;
    int64_t code;

    if (pmi_field_is(line, "cmd", "init")) {
        rank->phase = PMI_JOINED;
        pmi_send(socket, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0");
    } else if (pmi_field_is(line, "cmd", "put")) {
        pmi_send(socket, "cmd=put_result %s",
                 store(launch, line) ? "rc=0 msg=success" : "rc=-1 msg=bad_key_or_value");
    } else if (pmi_field_is(line, "cmd", "barrier_in")) {
        enter_barrier(launch, rank);
    } else if (pmi_field_is(line, "cmd", "finalize")) {
        rank->phase = PMI_FINALIZED;
        pmi_send(socket, "cmd=finalize_ack");
    } else if (pmi_field_is(line, "cmd", "abort")) {
        /* The rank has said why. */
        launch_fail(launch, pmi_field_integer(line, "exitcode", &code) ? (int)code : EXIT_FAILURE,
                    0, NULL);
        shutdown(socket, SHUT_WR);
    } else if (!answer_query(launch, socket, line)) {
        launch_fail(launch, EXIT_FAILURE, 0, "rank %d has sent the unknown PMI request \"%.80s\"",
                    number, line);
    }
}

void pmi_serve(struct launch *launch, int rank)
{
    struct pmi_stream *stream = &launch->ranks[rank].pmi;
    char line[PMI_LINE_BYTES];

    if (!pmi_receive(stream)) {
        close(stream->socket);
        stream->socket = -1;
        return;
    }
    while (pmi_take_line(stream, line))
        answer(launch, rank, line);
}

void pmi_forget_values(struct launch *launch)
{
    tdestroy(launch->values, free);
}
