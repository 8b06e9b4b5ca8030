/* Messages in words, for errors and reports. Each appends to the text. */
#pragma once

#include "proto/request.h"

void describe_comm(const struct comm *comm, struct errmsg *text);
void describe_lane(struct lane *lane, struct errmsg *text);

/* What it is, with whom, and on which lane. */
void describe_message(const struct message *message, struct errmsg *text);

/* How many the lane has seen, and where in the protocol this one stands. */
void describe_progress(const struct message *message, struct errmsg *text);
