#include "request.h"

#include <string.h>

struct request *request_new(struct pair *pair, uint64_t id)
{
    struct request *request = fabric->spare;

    if (request)
        fabric->spare = request->next;
    else if (fabric->request_count < REQUESTS_MAX)
        request = &fabric->requests[fabric->request_count++];
    else
        violation("more than %d requests at once", REQUESTS_MAX);
    memset(request, 0, offsetof(struct request, pieces));
    request->pair = pair;
    request->completion.wr_id = id;
    return request;
}

void request_free(struct request *request)
{
    request->next = fabric->spare;
    fabric->spare = request;
}

void queue_push(struct queue *queue, struct request *request)
{
    request->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = request;
    queue->last = request;
    queue->length++;
}

struct request *queue_pop(struct queue *queue)
{
    struct request *request = queue->first;

    if (request) {
        queue->first = request->next;
        queue->length--;
    }
    return request;
}
