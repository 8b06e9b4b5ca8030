#include "rte/pmi_line.h"

#include "base/parse.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* A launcher may hand over a non-blocking socket, and a signal may come at any time. */
static bool should_retry(int socket, short readiness)
{
    if (errno == EAGAIN)
        return poll(&(struct pollfd){socket, readiness, 0}, 1, -1) >= 0 || errno == EINTR;
    return errno == EINTR;
}

bool pmi_receive(struct pmi_stream *stream)
{
    size_t room = sizeof stream->buffer - stream->held;
    ssize_t got;

    if (!room)
        return false;
    do
        got = recv(stream->socket, stream->buffer + stream->held, room, 0);
    while (got < 0 && should_retry(stream->socket, POLLIN));
    if (got > 0)
        stream->held += (size_t)got;
    return got > 0;
}

bool pmi_take_line(struct pmi_stream *stream, char line[PMI_LINE_BYTES])
{
    const char *end = memchr(stream->buffer, '\n', stream->held);

    if (!end)
        return false;
    size_t length = (size_t)(end - stream->buffer);

    memcpy(line, stream->buffer, length);
    line[length] = '\0';
    stream->held -= length + 1;
    memmove(stream->buffer, end + 1, stream->held);
    return true;
}

bool pmi_send(int socket, const char *format, ...)
{
    char line[PMI_LINE_BYTES];
    va_list values;

    va_start(values, format);
    int length = vsnprintf(line, sizeof line, format, values);

    va_end(values);
    if (length < 0 || (size_t)length >= sizeof line)
        return false;
    line[length++] = '\n';
    for (ssize_t done = 0; done < length;) {
        ssize_t sent = send(socket, line + done, (size_t)(length - done), MSG_NOSIGNAL);

        if (sent >= 0)
            done += sent;
        else if (!should_retry(socket, POLLOUT))
            return false;
    }
    return true;
}

bool pmi_field(const char *line, const char *key, char *value, size_t room)
{
    size_t key_length = strlen(key);

    for (const char *word = line; *(word += strspn(word, " ")); word += strcspn(word, " ")) {
        if (strncmp(word, key, key_length) != 0 || word[key_length] != '=')
            continue;
        const char *start = word + key_length + 1;
        size_t length = strcspn(start, " ");

        if (length >= room)
            return false;
        memcpy(value, start, length);
        value[length] = '\0';
        return true;
    }
    return false;
}

bool pmi_field_is(const char *line, const char *key, const char *expected)
{
    char value[PMI_KEY_BYTES];

    return pmi_field(line, key, value, sizeof value) && strcmp(value, expected) == 0;
}

bool pmi_field_integer(const char *line, const char *key, int64_t *value)
{
    char text[PMI_KEY_BYTES];

    return pmi_field(line, key, text, sizeof text) && parse_integer(text, value);
}
