/*
 * Where in private memory requests have been declared, and how much has been copied from and to
 * there. It tells the registration cache when to register, and how much at once. It is only advice,
 * so it may forget, and may outlive the memory.
 */
#pragma once

#include "regcache/monitor.h"

/* Buffers that lie close together, and are best registered as one. */
struct area {
    struct interval pages;
    int64_t copied_bytes;  /* less what registrations, and failed ones, have cost */
    size_t declared_bytes; /* by requests that still exist, roughly */
    unsigned access;       /* all that any of them needs */
    uint8_t failures;
    bool was_registered, is_too_large;
};

/* Adds a buffer, and returns its area. That is valid until the next call here. */
struct area *history_note(struct interval pages, unsigned access);

/* The first area that overlaps, or NULL. */
struct area *history_find(struct interval pages);

/* Forgets every area that overlaps. */
void history_forget(struct interval pages);
