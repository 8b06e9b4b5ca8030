#include "ports.h"

#include "check.h"
#include "inject.h"
#include "memory.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PRETENDED_LID = 77 };

struct port_calls real_port_calls;

static bool is_infiniband, is_pretending_infiniband;

static bool is_active(const char *state_file)
{
    FILE *file = fopen(state_file, "r");
    char state[32] = "";
    bool is_read = file && fgets(state, sizeof state, file);

    CHECK(!file || fclose(file) == 0);
    return is_read && strstr(state, "ACTIVE");
}

/* The layer watches one interface, and a port that is named is not probed; networks.c tests that.
 */
__attribute__((constructor)) static void name_one_port(void)
{
    char device[64];
    glob_t states;

    if (getenv("FABRIC_FILE")) {
        setenv("QMP_VERBS_DEVICE", "model0", false);
        return;
    }
    if (glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &states) != 0)
        return;
    for (char **path = states.gl_pathv; *path; path++)
        if (is_active(*path) && sscanf(*path, "/sys/class/infiniband/%63[^/]", device) == 1)
            setenv("QMP_VERBS_DEVICE", device, false);
    globfree(&states);
}

bool ports_are_infiniband(void)
{
    return is_infiniband;
}

void ports_adjust_device(UNUSED struct ibv_context *context, UNUSED struct ibv_device_attr *limits)
{
}

void ports_before_datagram(UNUSED struct ibv_qp *qp, UNUSED struct ibv_send_wr *datagram)
{
}

int strict_ibv_query_port(struct ibv_context *context, uint8_t number,
                          struct _compat_ibv_port_attr *result)
{
    struct ibv_port_attr *port = (struct ibv_port_attr *)result;
    int error = real_port_calls.ibv_query_port(context, number, result);

    if (adapter_is("small"))
        port->max_msg_sz = SMALL_MESSAGE;
    longest_request = port->max_msg_sz;
    if (adapter_is("infiniband") && port->link_layer == IBV_LINK_LAYER_ETHERNET) {
        is_pretending_infiniband = true;
        port->link_layer = IBV_LINK_LAYER_INFINIBAND;
        port->lid = PRETENDED_LID;
        port->flags = 0; /* every RoCE port requires a GRH */
    }
    is_infiniband = port->link_layer == IBV_LINK_LAYER_INFINIBAND;
    return error;
}

/* Turns a path by LID back into what the real device needs: all ranks share its one GID. */
void ports_resolve_path(struct ibv_context *context, struct ibv_ah_attr *path)
{
    if (!is_pretending_infiniband)
        return;
    __typeof__(ibv_query_gid) *query_gid;
    void *symbol = dlvsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_query_gid", "IBVERBS_1.1");

    CHECK(symbol && !path->is_global && path->dlid == PRETENDED_LID);
    memcpy(&query_gid, &symbol, sizeof symbol);
    *path = (struct ibv_ah_attr){
        .grh = {.sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = path->port_num};
    CHECK(query_gid(context, path->port_num, path->grh.sgid_index, &path->grh.dgid) == 0);
}
