/* Whole lines of output, each marked with the rank and host that wrote it. */
#pragma once

#include "base/compiler.h"

#include <stdarg.h>
#include <stdio.h>

enum { HOST_NAME_BYTES = 65 };

const char *host_name(void);

void log_identify(int rank, int size);

/* The level that the program asks for; returns the previous one. */
int log_request_verbosity(int level);

/* A level that overrides the program's, or -1 for none. */
void log_force_verbosity(int level);

int log_verbosity(void);

/* Prints and flushes one line, with `kind` after the host. Returns the length of the text. */
PRINTF_LIKE(3, 0) int log_line(FILE *stream, const char *kind, const char *format, va_list values);

/* For a tool that reports what the library has printed. Set before init, and called by any thread.
 */
extern void (*log_listener)(const char *kind, const char *text);

COLD PRINTF_LIKE(1, 2) void log_error(const char *format, ...);
COLD PRINTF_LIKE(1, 2) void log_warning(const char *format, ...);
PRINTF_LIKE(2, 3) void log_detail(int level, const char *format, ...);

/*
 * For failures that nothing can mend. Prints the cause and calls the handler, which ends the job.
 * `status` is a QMP_status_t.
 */
COLD PRINTF_LIKE(2, 3) _Noreturn void fatal(int status, const char *format, ...);

void fatal_set_handler(void (*handler)(int status));
