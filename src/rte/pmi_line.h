/* The wire format of PMI-1, for the client and for qmp-run: lines of `key=value` words. */
#pragma once

#include "base/compiler.h"

enum { PMI_LINE_BYTES = 2048, PMI_NAME_BYTES = 256, PMI_KEY_BYTES = 64, PMI_VALUE_BYTES = 1024 };

struct pmi_stream {
    int socket;
    size_t held;
    char buffer[PMI_LINE_BYTES];
};

/* Reads once. False at the end of the stream, on an error, or if a line is too long. */
bool pmi_receive(struct pmi_stream *stream);

/* Moves the next whole line out of the stream, without its newline, if there is one. */
bool pmi_take_line(struct pmi_stream *stream, char line[PMI_LINE_BYTES]);

/* Sends one line; the newline is added. */
PRINTF_LIKE(2, 3) bool pmi_send(int socket, const char *format, ...);

/* Copies the value of `key`. False if there is none, or it does not fit. */
bool pmi_field(const char *line, const char *key, char *value, size_t room);

bool pmi_field_is(const char *line, const char *key, const char *expected);
bool pmi_field_integer(const char *line, const char *key, int64_t *value);
