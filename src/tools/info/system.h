#pragma once

#include "base/errmsg.h"

/* This host's kernel, C library, adapters and GPU driver, in words that like hosts have in common.
 */
void describe_system(struct errmsg *text);
