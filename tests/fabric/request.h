/* Requests, and queues of them. All with the lock held. */
#pragma once

#include "fabric.h"

struct request *request_new(struct pair *pair, uint64_t id);
void request_free(struct request *request);

void queue_push(struct queue *queue, struct request *request);

/* NULL if it is empty. */
struct request *queue_pop(struct queue *queue);
