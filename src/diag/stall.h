/* The report of a rank that has waited for QMP_STALL_TIME, when the vigil has one due. */
#pragma once

#include "handle/handle.h"

COLD void stall_report_handle(const struct handle *awaited);

/* Either message may be NULL. */
COLD void stall_report_collective(const struct message *send, const struct message *receive);
