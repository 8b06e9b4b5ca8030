/*
 * Makes a message's buffer reachable without a copy, when it is declared. Pool memory shares its
 * segment's registration. Other memory is registered for this one message, with only the rights
 * that it needs; there is no cache that could outlive a mapping.
 */
#pragma once

#include "core/message.h"

/* Cannot fail: what is not exposed is copied. */
void expose(struct message *message);

void unexpose(struct message *message);
