/* All ports of the host, and which of them a job may use. */
#pragma once

#include "transport.h"

extern const struct port_ops verbs_ports;

struct port_summary *port_list(const struct settings *settings, size_t *count, struct errmsg *err);
