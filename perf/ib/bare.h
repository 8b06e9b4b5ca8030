/*
 * The exchanges of a pair of ranks over one queue pair, and nothing else: no matching, no flow
 * control, no header. QMP only carries the addresses.
 */
#pragma once

#include "base/errmsg.h"
#include "bench/library.h"

/* By SEND, as in ib_send_lat; or by WRITE, as in ib_write_bw, with an immediate for the completion.
 */
enum bare_verb { BARE_SEND, BARE_WRITE };

/* Before QMP starts: has it use one port, the first that it may unless a rank is given its own. */
void bare_confine_library(void);

/* After QMP has started: opens that port. */
bool bare_open(enum bare_verb verb, struct errmsg *err);
void bare_close(void);

const char *bare_port_name(void);

extern const struct backend bare_verbs;
