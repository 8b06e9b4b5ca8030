#include "tcp/address.h"

#include "config/settings.h"
#include "sys/host_identity.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { IPV4_OFFSET = 12 };

static bool is_ipv4(const struct tcp_port *port)
{
    return IN6_IS_ADDR_V4MAPPED(&port->ip);
}

static bool is_loopback(const struct tcp_port *port)
{
    return is_ipv4(port) ? port->ip.s6_addr[IPV4_OFFSET] == IN_LOOPBACKNET
                         : IN6_IS_ADDR_LOOPBACK(&port->ip);
}

static struct in6_addr ip_of(const struct sockaddr *address, uint8_t filler)
{
    const union tcp_socket_address *either = (const void *)address;
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};

    if (address->sa_family == AF_INET6)
        return either->v6.sin6_addr;
    memset(&ip, filler, 10);
    memcpy(&ip.s6_addr[IPV4_OFFSET], &either->v4.sin_addr, sizeof either->v4.sin_addr);
    return ip;
}

/* A link-local IPv6 address is useless without the client's interface, which nobody knows. */
static bool read_port(const struct ifaddrs *interface, struct tcp_port *port)
{
    const struct sockaddr *address = interface->ifa_addr;

    if (!address || !interface->ifa_netmask || !(interface->ifa_flags & IFF_RUNNING) ||
        (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    struct in6_addr mask = ip_of(interface->ifa_netmask, 0xff);

    *port = (struct tcp_port){ip_of(address, 0)};
    for (size_t i = 0; i < sizeof mask; i++)
        port->prefix_bits = (uint16_t)(port->prefix_bits + __builtin_popcount(mask.s6_addr[i]));
    return !IN6_IS_ADDR_LINKLOCAL(&port->ip);
}

/* 0 if the driver does not say. */
static uint32_t megabits_of(const char *name)
{
    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
    struct ifreq request = {.ifr_data = (void *)&link};
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (probe < 0)
        return 0;
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    /* The shift in ethtool_cmd_speed overflows an int for an unknown speed. */
    uint32_t megabits =
        ioctl(probe, SIOCETHTOOL, &request) == 0 ? (uint32_t)link.speed_hi << 16 | link.speed : 0;

    close(probe);
    return megabits == (uint32_t)SPEED_UNKNOWN ? 0 : megabits;
}

static bool is_named(const char *list, const char *name)
{
    char item[SETTING_TEXT_BYTES];

    while (list)
        if (parse_next_item(&list, ",", item, sizeof item) && parse_is_word(item, name))
            return true;
    return false;
}

/* Keeps the ports in order of their scores, and the best if there are too many. */
static void insert_port(struct tcp_address *own, uint64_t scores[TCP_PORTS_MAX],
                        struct tcp_port port, uint64_t score)
{
    size_t place = own->port_count;

    own->port_count += place < TCP_PORTS_MAX;
    for (; place && scores[place - 1] < score; place--) {
        if (place < TCP_PORTS_MAX) {
            own->ports[place] = own->ports[place - 1];
            scores[place] = scores[place - 1];
        }
    }
    if (place < TCP_PORTS_MAX) {
        own->ports[place] = port;
        scores[place] = score;
    }
}

bool tcp_address_find(struct tcp_address *own, const char *wanted, struct errmsg *err)
{
    uint64_t scores[TCP_PORTS_MAX];
    struct ifaddrs *all;
    struct tcp_port port;

    if (getifaddrs(&all) != 0)
        return errmsg_set(err, "the network interfaces cannot be listed: %s", strerror(errno));
    own->network_stack = network_stack_identity();
    own->port_count = 0;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (read_port(each, &port) && (!*wanted || is_named(wanted, each->ifa_name)))
            insert_port(own, scores, port,
                        (uint64_t)!is_loopback(&port) << 33 |
                            (uint64_t)megabits_of(each->ifa_name) << 1 | is_ipv4(&port));
    freeifaddrs(all);
    while (own->port_count > 1 && is_loopback(&own->ports[own->port_count - 1]))
        own->port_count--;
    if (own->port_count)
        return true;
    return *wanted
               ? errmsg_set(err,
                            "QMP_TCP_INTERFACE is \"%s\", which is no running interface with an "
                            "IP address",
                            wanted)
               : errmsg_set(err, "no network interface is running with an IP address");
}

static bool is_on_subnet_of(const struct tcp_port *port, const struct tcp_port *own)
{
    size_t bytes = min_size(own->prefix_bits / 8U, sizeof own->ip), bits = own->prefix_bits % 8U;

    return memcmp(&port->ip, &own->ip, bytes) == 0 &&
           (bytes == sizeof own->ip ||
            (port->ip.s6_addr[bytes] ^ own->ip.s6_addr[bytes]) >> (8 - bits) == 0);
}

enum reach { REACH_NONE, REACH_ROUTED, REACH_ON_LINK };

/* An address that this host has too, as docker0's is everywhere, would lead back to this host. */
static enum reach reach_of(const struct tcp_address *own, const struct tcp_port *port)
{
    enum reach best = REACH_NONE;

    for (size_t i = 0; i < own->port_count && i < TCP_PORTS_MAX; i++) {
        const struct tcp_port *ours = &own->ports[i];

        if (is_loopback(port) || IN6_ARE_ADDR_EQUAL(&ours->ip, &port->ip))
            return REACH_NONE;
        if (best != REACH_ON_LINK && is_ipv4(ours) == is_ipv4(port))
            best = is_on_subnet_of(port, ours) ? REACH_ON_LINK : REACH_ROUTED;
    }
    return best;
}

size_t tcp_address_candidates(const struct tcp_address *own, const struct tcp_address *peer,
                              struct tcp_port candidates[TCP_PORTS_MAX])
{
    bool is_local = own->network_stack == peer->network_stack;
    size_t count = 0;

    for (enum reach reach = REACH_ON_LINK; reach != REACH_NONE; reach--)
        for (size_t i = 0; i < peer->port_count && i < TCP_PORTS_MAX; i++)
            if (reach == (is_local ? REACH_ON_LINK : reach_of(own, &peer->ports[i])))
                candidates[count++] = peer->ports[i];
    return count;
}

union tcp_socket_address tcp_port_to_socket(const struct tcp_port *port)
{
    union tcp_socket_address address = {.v6 = {AF_INET6, htons(port->number), 0, port->ip, 0}};

    if (is_ipv4(port)) {
        address.v4 = (struct sockaddr_in){AF_INET, htons(port->number)};
        memcpy(&address.v4.sin_addr, &port->ip.s6_addr[IPV4_OFFSET], sizeof address.v4.sin_addr);
    }
    return address;
}

void tcp_port_describe(const struct tcp_port *port, struct errmsg *text)
{
    char ip[INET6_ADDRSTRLEN];

    inet_ntop(is_ipv4(port) ? AF_INET : AF_INET6,
              &port->ip.s6_addr[is_ipv4(port) ? IPV4_OFFSET : 0], ip, sizeof ip);
    errmsg_append(text, "%s", ip);
    if (port->number)
        errmsg_append(text, " port %u", port->number);
}
