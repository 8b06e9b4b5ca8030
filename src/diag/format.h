/* Requests in words, for errors and reports. Each appends to the text. */
#pragma once

#include "proto/request.h"

void format_match_queue(struct match_queue *queue, struct errmsg *text);

/* What it is, with whom, and in which match queue. */
void format_request(const struct request *request, struct errmsg *text);

/* How many its queue has seen, and where in the protocol this one stands. */
void format_progress(const struct request *request, struct errmsg *text);
