/* The adapter: its attributes, its contexts and their asynchronous events. */
#include "calls.h"

#include <endian.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port

enum { EVENTS_MAX = 1024 };

struct context {
    struct ibv_context verbs;
    struct ibv_async_event events[EVENTS_MAX];
    unsigned raised, taken;
};

/* Providers look behind a device for their mark. */
static struct {
    struct ibv_device verbs;
    char foreign[512];
} adapter = {.verbs = {.node_type = IBV_NODE_CA,
                       .transport_type = IBV_TRANSPORT_IB,
                       .name = "model0",
                       .dev_name = "uverbs0"}};

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static struct ibv_device *list[] = {&adapter.verbs, NULL};

    fabric_attach();
    if (num_devices)
        *num_devices = 1;
    return list;
}

void ibv_free_device_list(UNUSED struct ibv_device **list)
{
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context verbs = {
        .device = device,
        .ops = fast_path,
        .cmd_fd = -1,
        .async_fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC),
        .num_comp_vectors = 1,
    };

    return NEW(struct context, .verbs = verbs);
}

int ibv_close_device(struct ibv_context *context)
{
    close(context->async_fd);
    free(context);
    return 0;
}

int ibv_fork_init(void)
{
    return 0;
}

int ibv_query_pkey(UNUSED struct ibv_context *context, UNUSED uint8_t port_num, UNUSED int index,
                   __be16 *pkey)
{
    *pkey = 0xffff;
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

const char *ibv_node_type_str(UNUSED enum ibv_node_type node_type)
{
    return "channel adapter";
}

const char *ibv_event_type_str(UNUSED enum ibv_event_type event)
{
    return "last request reached";
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    return status ? "error in the model" : "success";
}

int ibv_query_device(UNUSED struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    *device_attr = (struct ibv_device_attr){
        .fw_ver = "model",
        .node_guid = htobe64((uint64_t)own_port + 1),
        .max_mr_size = UINT64_MAX,
        .page_size_cap = ~0xfffULL,
        .max_qp = 131072,
        .max_qp_wr = 32768,
        .max_sge = PIECES_MAX,
        .max_sge_rd = PIECES_MAX,
        .max_cq = CQS_MAX,
        .max_cqe = 4194303,
        .max_mr = KEYS_MAX,
        .max_pd = 1024,
        .max_qp_rd_atom = READS_MAX,
        .max_qp_init_rd_atom = READS_MAX,
        .max_ah = 1 << 20,
        .max_srq = CQS_MAX,
        .max_srq_wr = 32767,
        .max_srq_sge = PIECES_MAX,
        .max_pkeys = 1,
        .phys_port_cnt = 1,
    };
    return 0;
}

int ibv_query_port(UNUSED struct ibv_context *context, UNUSED uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    struct ibv_port_attr port = {
        .state = IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096,
        .gid_tbl_len = 1,
        .max_msg_sz = 1 << 30,
        .pkey_tbl_len = 1,
        .lid = (uint16_t)(own_port + 1),
        .sm_lid = 1,
        .active_width = 2,
        .active_speed = 32,
        .phys_state = 5,
        .link_layer = IBV_LINK_LAYER_INFINIBAND,
    };

    memcpy(port_attr, &port, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

int ibv_query_gid(UNUSED struct ibv_context *context, UNUSED uint8_t port_num, UNUSED int index,
                  union ibv_gid *gid)
{
    *gid = (union ibv_gid){.global = {htobe64(0xfe80ULL << 48), htobe64((uint64_t)own_port + 1)}};
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, UNUSED uint32_t flags, UNUSED size_t entry_size)
{
    *entry =
        (struct ibv_gid_entry){.gid_index = index, .port_num = port, .gid_type = IBV_GID_TYPE_IB};
    return ibv_query_gid(context, 1, 0, &entry->gid);
}

void raise_async_event(struct ibv_context *context, struct ibv_async_event event)
{
    struct context *own = container_of(context, struct context, verbs);

    own->events[own->raised++ % EVENTS_MAX] = event;
    eventfd_write(context->async_fd, 1);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    struct context *own = container_of(context, struct context, verbs);

    if (eventfd_read(context->async_fd, &(eventfd_t){0}) != 0)
        return -1;
    *event = own->events[own->taken++ % EVENTS_MAX];
    return 0;
}

void ibv_ack_async_event(UNUSED struct ibv_async_event *event)
{
}
