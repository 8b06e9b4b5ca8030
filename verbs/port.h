/* One port: the choice of its GID and partition, and how a packet is addressed from there. */
#pragma once

#include "config/settings.h"
#include "ibverbs.h"

#include <endian.h>

/* What a peer has to know of a port to send to it. */
struct port_address {
    union ibv_gid gid;
    uint16_t lid;
    uint16_t pkey;
    uint32_t max_message;
    uint8_t mtu; /* enum ibv_mtu */
    uint8_t is_ethernet;
    uint8_t is_roce_v2;
    uint8_t needs_grh;
    uint8_t reads_served; /* how many READs may be outstanding towards it */
};

struct port {
    struct ibv_context *context;
    struct ibv_device_attr device;
    struct port_address address;
    unsigned megabits;
    uint8_t number;
    uint8_t gid_index;
    uint16_t pkey_index;
    uint8_t service_level;
    uint8_t traffic_class;
};

/* `name` is DEVICE:PORT. */
bool port_open(struct port *port, const struct ibverbs *api, const char *name,
               const struct settings *settings, struct errmsg *err);

/* Fills in a port that has its context and number. */
bool port_describe(struct port *port, const struct ibverbs *api, const struct settings *settings,
                   struct errmsg *err);

bool port_query(const struct port *port, const struct ibverbs *api,
                struct ibv_port_attr *attributes);

unsigned port_megabits(const struct ibv_port_attr *attributes);

struct ibv_ah_attr port_path_to(const struct port *port, const struct port_address *peer);

/*
 * False if no packet can pass between the two; `err` then has both values and the remedy. librdmacm
 * chooses the partition, the GID type and the router by itself.
 */
bool port_addresses_match(const struct port_address *own, const struct port_address *peer,
                          bool by_rdmacm, struct errmsg *err);

/* How an IPv4 address starts when it is written as a GID or an IPv6 address. */
extern const uint8_t ipv4_prefix[12];

bool gid_is_ipv4(const union ibv_gid *gid);

/* The network mask of an IPv4 GID of this host. */
uint32_t gid_netmask(const union ibv_gid *gid);

static inline uint32_t gid_ipv4(const union ibv_gid *gid)
{
    return (uint32_t)(be64toh(gid->global.interface_id));
}

/* How good a RoCE GID is as a source address: higher is better, and 0 is unusable. */
int gid_score(const struct ibv_gid_entry *entry);
