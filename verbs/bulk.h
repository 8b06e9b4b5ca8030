/*
 * A queue pair sends in order, so a CTS would wait behind our own long puts, and hold up the
 * peer's. A neighbour therefore gets a second, bulk connection for puts and gets. It has no credits
 * of its own, and is set up through the first. Until it is up, or if it cannot be had, they use the
 * first.
 */
#pragma once

#include "state.h"

/* Begins it, if this is a neighbour and the first time. */
void bulk_want(struct verbs_conn *conn);

/* For a control word with CONTROL_BULK. */
bool bulk_on_offer(struct verbs_conn *conn, uint32_t offered);

/* Begins it again after its owner has been closed, or goes on if its path was not known. */
bool bulk_resume(struct verbs_conn *conn);
