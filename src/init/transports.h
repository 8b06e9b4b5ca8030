/* The transports and the GPU driver that this build has, as they are handed to core. */
#pragma once

#include "job/job.h"

extern const struct transport_set built_transports;
