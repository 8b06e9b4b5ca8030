#pragma once

#include "transport.h"

/* InfiniBand and RoCE, on reliable connections. libibverbs is loaded when an interface opens. */
extern const struct transport verbs_transport;
