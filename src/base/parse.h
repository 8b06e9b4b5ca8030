/* Values as people type them. Case and surrounding white space never matter. */
#pragma once

#include "base/compiler.h"

/* How code reads the environment; tests pass their own. */
typedef const char *(*environment_lookup)(const char *name);

const char *process_environment(const char *name);

/* Returns the start of `text` without white space, and the length that is left. */
const char *parse_trim(const char *text, size_t *length);

bool parse_is_word(const char *text, const char *word);

/* Decimal, or hexadecimal after 0x. A leading zero does not mean octal. */
bool parse_integer(const char *text, int64_t *value);

/* A count of bytes such as 4096, 64k, 64 KB or 1.5MiB. Every unit is a power of 1024. */
bool parse_size(const char *text, int64_t *bytes);

/* A time such as 250us, 1.5 ms, 1s or 10min. `bare_unit` is the microseconds of a bare 1. */
bool parse_duration(const char *text, int64_t bare_unit, int64_t *microseconds);

/*
 * Copies the text up to the next of the `separators`, trimmed, and moves `*list` past that, or to
 * NULL at the end. False if the item was too long, and has been cut.
 */
bool parse_next_item(const char **list, const char *separators, char *item, size_t item_bytes);

char parse_upper_case(char letter);
