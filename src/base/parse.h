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
