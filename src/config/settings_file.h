/* The syntax of a settings file: lines of NAME = VALUE, and comments. See docs/settings.md. */
#pragma once

#include "base/errmsg.h"
#include "base/parse.h"

enum { SETTINGS_PATH_BYTES = 4097 }; /* one more than any path that can be opened */

/* False if the environment names no file. */
bool settings_file_path(environment_lookup lookup, char path[SETTINGS_PATH_BYTES]);

/* `name` is in upper case and starts with QMP_. Returning false, with the error set, stops. */
typedef bool (*settings_line_handler)(void *context, unsigned line, const char *name,
                                      const char *value);

bool settings_file_read(const char *path, settings_line_handler handle, void *context,
                        struct errmsg *err);
