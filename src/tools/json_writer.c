#include "tools/json_writer.h"

#include <inttypes.h>
#include <math.h>

static FILE *output;
static int depth;
static bool is_first = true;

void json_write_to(FILE *file)
{
    output = file;
}

/* The length of the well-formed sequence of several bytes that starts here, or 0. */
static size_t sequence_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = text[0] >= 0xf8   ? 0
                    : text[0] >= 0xf0 ? 4
                    : text[0] >= 0xe0 ? 3
                    : text[0] >= 0xc0 ? 2
                                      : 0;
    uint32_t code = text[0] & 0x7fU >> length;

    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0
                                                                                           : length;
}

static void write_string(const char *string)
{
    fputc('"', output);
    for (const unsigned char *text = (const unsigned char *)string; *text; text++) {
        size_t length = *text < 0x80 ? 1 : sequence_length(text);

        if (!length)
            fprintf(output, "\\ufffd");
        else if (*text < ' ')
            fprintf(output, "\\u%04x", *text);
        else if (*text == '"' || *text == '\\')
            fprintf(output, "\\%c", *text);
        else
            text += fwrite(text, 1, length, output) ? length - 1 : 0;
    }
    fputc('"', output);
}

static void begin_value(const char *key)
{
    if (depth)
        fprintf(output, "%s\n%*s", is_first ? "" : ",", 2 * depth, "");
    is_first = false;
    if (key) {
        write_string(key);
        fprintf(output, ": ");
    }
}

void json_open(const char *key, char bracket)
{
    begin_value(key);
    fputc(bracket, output);
    depth++;
    is_first = true;
}

void json_close(char bracket)
{
    depth--;
    if (!is_first)
        fprintf(output, "\n%*s", 2 * depth, "");
    fprintf(output, "%c%s", bracket, depth ? "" : "\n");
    is_first = false;
}

void json_text(const char *key, const char *text)
{
    begin_value(key);
    if (text)
        write_string(text);
    else
        fprintf(output, "null");
}

void json_integer(const char *key, int64_t number)
{
    begin_value(key);
    fprintf(output, "%" PRId64, number);
}

void json_flag(const char *key, bool flag)
{
    begin_value(key);
    fprintf(output, "%s", flag ? "true" : "false");
}

void json_number(const char *key, double number)
{
    begin_value(key);
    if (isfinite(number))
        fprintf(output, "%.7g", number);
    else
        fprintf(output, "null");
}
