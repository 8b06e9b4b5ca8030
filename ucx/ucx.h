/* The transport over UCX, for TCP and for fabrics that the verbs transport does not drive. */
#pragma once

#include "transport.h"

extern const struct transport ucx_transport;
