/* Probes between ports; see struct port_ops. */
#pragma once

#include "ports.h"

struct prober *prober_open(const struct settings *settings, const struct port_summary list[],
                           const uint8_t ordinals[], struct port_offer *offer);
void prober_send(struct prober *prober, const struct port_offer targets[], size_t count,
                 bool is_thorough, uint64_t patience);
void prober_collect(struct prober *prober, size_t index, const struct port_offer *sender,
                    struct probe_result *result);
void prober_close(struct prober *prober);
