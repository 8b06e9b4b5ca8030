#pragma once

#include "transport.h"

/* Carries a rank's messages to itself, whichever transport it uses for the others. */
extern const struct transport self_transport;
