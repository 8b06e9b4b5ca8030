/* Writes indented JSON. `key` is NULL inside an array, and for the root. */
#pragma once

#include "base/compiler.h"

#include <stdio.h>

/* Comes first. */
void json_write_to(FILE *file);

void json_open(const char *key, char bracket);
void json_close(char bracket);

/* NULL gives null. Bytes that are not UTF-8 become U+FFFD. */
void json_text(const char *key, const char *text);
void json_integer(const char *key, int64_t number);
void json_flag(const char *key, bool flag);

/* To seven digits; null if it is not finite. */
void json_number(const char *key, double number);
