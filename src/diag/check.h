/* QMP_CHECK: mistakes of the program that would otherwise give wrong data, now and then. */
#pragma once

#include "handle/handle.h"

/* Before a start. False, with nothing changed, if its receives overlap any active ones. */
bool check_start(struct handle *handle, struct errmsg *err);

/* At the end of its wait. False if a send buffer has changed since the start. */
bool check_wait(struct handle *handle, struct errmsg *err);

/* For a handle whose end the program will not see. */
void check_forget(struct handle *handle);

void check_report_leaks(void);
