#pragma once

#include "base/errmsg.h"

/* A socket that is connected to the HOST:PORT of PMI_PORT, or -1. */
int pmi_port_connect(const char *place, struct errmsg *err);
