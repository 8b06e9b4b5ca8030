#include "tools/json_writer.h"

#include <inttypes.h>
#include <stdio.h>

static int depth;
static bool is_first = true;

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
    putchar('"');
    for (const unsigned char *text = (const unsigned char *)string; *text; text++) {
        size_t length = *text < 0x80 ? 1 : sequence_length(text);

        if (!length)
            printf("\\ufffd");
        else if (*text < ' ')
            printf("\\u%04x", *text);
        else if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else
            text += fwrite(text, 1, length, stdout) ? length - 1 : 0;
    }
    putchar('"');
}

static void begin_value(const char *key)
{
    if (depth)
        printf("%s\n%*s", is_first ? "" : ",", 2 * depth, "");
    is_first = false;
    if (key) {
        write_string(key);
        printf(": ");
    }
}

void json_open(const char *key, char bracket)
{
    begin_value(key);
    putchar(bracket);
    depth++;
    is_first = true;
}

void json_close(char bracket)
{
    depth--;
    if (!is_first)
        printf("\n%*s", 2 * depth, "");
    printf("%c%s", bracket, depth ? "" : "\n");
    is_first = false;
}

void json_text(const char *key, const char *text)
{
    begin_value(key);
    if (text)
        write_string(text);
    else
        printf("null");
}

void json_integer(const char *key, int64_t number)
{
    begin_value(key);
    printf("%" PRId64, number);
}

void json_flag(const char *key, bool flag)
{
    begin_value(key);
    printf("%s", flag ? "true" : "false");
}
