/* QMP_CHECK: mistakes of the program that would otherwise give wrong data, now and then. */
#pragma once

#include "handle/handle.h"

/* Before a start. False, with nothing changed, if its receives overlap active ones or each other.
 */
bool inspection_begin(struct handle *handle, struct errmsg *err);

/* At the end of its wait. False if a send buffer has changed since the start. */
bool inspection_end(struct handle *handle, struct errmsg *err);

/* For a handle whose end the program will not see. */
void inspection_forget(struct handle *handle);

void inspection_report_leaks(void);
