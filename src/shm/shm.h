#pragma once

#include "transport.h"

/* Between the ranks of one host: packets through rings, and pool memory mapped by the peer. */
extern const struct transport shm_transport;
