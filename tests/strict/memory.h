/* What is pinned: the lock limit as an adapter's driver charges it, and the rights that are given.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* Queues count too. False, with errno set, past the limit. */
bool memory_charge(size_t bytes);
void memory_uncharge(size_t bytes);

size_t pages_under(const void *start, size_t bytes);

/* No right is given that no message needs, and without fork protection none to private memory. */
void memory_check_rights(const void *start, size_t bytes, unsigned access);

/* Of the port, for the case of a message that is longer. */
extern size_t longest_request;
