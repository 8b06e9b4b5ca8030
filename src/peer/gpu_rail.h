/*
 * A further connection to a peer, for device memory alone. A program may pick its GPU after init,
 * and the first rail may then be on another PCIe switch.
 *
 * The rank that finds this opens an interface on a port near its GPU, and offers the address. Its
 * peer answers in kind as soon as it knows its own GPU, and puts the offer off until then. Whoever
 * has both addresses connects. Each side offers at most once, so offers that cross need no rule.
 */
#pragma once

#include "peer/packet.h"
#include "wireup/port_select.h"

enum { GPU_RAIL_ADDRESS_BYTES_MAX = 128 };

struct gpu_rail {
    struct peer *peer;
    struct iface *iface; /* from our offer on */
    struct conn *conn;   /* from both offers on */
    bool has_gpu;
    const struct port_option *port; /* near that GPU, or NULL */
    bool is_put_off;
    struct errmsg failure; /* why there will be no connection, or "" */

    struct gpu_port_offer {
        uint64_t subnet;
        uint32_t ordinal, address_bytes;
        char address[GPU_RAIL_ADDRESS_BYTES_MAX];
    } theirs; /* without an address until it has come */
    struct pending pending;
};

/*
 * Device memory of this GPU is to go to the peer, or come from it. The first GPU decides the port.
 * NULL if the transport has no ports to choose from.
 */
struct gpu_rail *gpu_rail_note_gpu(struct peer *peer, const char *gpu_name, bool is_near_first);

/* Whether the peer has yet to say anything to our offer. */
static inline bool gpu_rail_awaits_answer(const struct gpu_rail *rail)
{
    return rail->iface && !rail->conn && !rail->is_put_off && !rail->failure.text[0];
}

void gpu_rail_on_frame(struct peer *peer, const struct frame *frame);
