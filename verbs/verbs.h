#pragma once

#include "transport.h"

/* InfiniBand and RoCE, on reliable connections. libibverbs is loaded when an endpoint opens. */
extern const struct transport verbs_transport;
