#include "base/parse.h"

#include <stdlib.h>
#include <string.h>

/* The <ctype.h> functions follow the program's locale; settings must not. */
static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static int to_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static int digit_value(char c)
{
    int lower = to_lower(c);

    if (lower >= '0' && lower <= '9')
        return lower - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 99;
}

static const char *skip_space(const char *text)
{
    while (is_space(*text))
        text++;
    return text;
}

/* Appends the digits at `*text` to `*value`; false if there are none, or too many. */
static bool take_digits(const char **text, int base, int64_t *value)
{
    const char *start = *text;

    for (; digit_value(**text) < base; ++*text)
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit_value(**text), value))
            return false;
    return *text != start;
}

const char *process_environment(const char *name)
{
    return getenv(name);
}

const char *parse_trim(const char *text, size_t *length)
{
    text = skip_space(text);
    *length = strlen(text);
    while (*length && is_space(text[*length - 1]))
        --*length;
    return text;
}

bool parse_is_word(const char *text, const char *word)
{
    for (text = skip_space(text); *word; text++, word++)
        if (to_lower(*text) != to_lower(*word))
            return false;
    return !*skip_space(text);
}

bool parse_integer(const char *text, int64_t *value)
{
    text = skip_space(text);
    bool negative = *text == '-';
    int64_t magnitude = 0;

    text += negative || *text == '+';
    bool hexadecimal = text[0] == '0' && to_lower(text[1]) == 'x';

    text += hexadecimal ? 2 : 0;
    if (!take_digits(&text, hexadecimal ? 16 : 10, &magnitude) || *skip_space(text))
        return false;
    *value = negative ? -magnitude : magnitude;
    return true;
}

static bool parse_unit(const char *text, int64_t *unit)
{
    static const char prefixes[] = "kmgt";

    text = skip_space(text);
    const char *prefix = *text ? strchr(prefixes, to_lower(*text)) : NULL;

    *unit = 1;
    if (prefix) {
        *unit <<= 10 * (prefix - prefixes + 1);
        text += to_lower(text[1]) == 'i' ? 2 : 1;
    }
    return parse_is_word(text, "") || parse_is_word(text, "b") || parse_is_word(text, "bytes");
}

/* Digits with an optional point, worth `digits` / 10^`decimals`. */
struct decimal {
    int64_t digits;
    ptrdiff_t decimals;
};

static bool take_decimal(const char **text, struct decimal *number)
{
    *number = (struct decimal){0};
    *text = skip_space(*text);
    if (!take_digits(text, 10, &number->digits))
        return false;
    if (**text != '.')
        return true;
    const char *fraction = ++*text;

    if (!take_digits(text, 10, &number->digits))
        return false;
    number->decimals = *text - fraction;
    return true;
}

static bool scale(struct decimal number, int64_t unit, int64_t *value)
{
    /* "4.096" without a unit is a thousands separator or a mistake, and not four bytes. */
    if ((number.decimals && unit == 1) || __builtin_mul_overflow(number.digits, unit, value))
        return false;
    while (number.decimals--)
        *value /= 10;
    return true;
}

bool parse_size(const char *text, int64_t *bytes)
{
    struct decimal number;
    int64_t unit;

    return take_decimal(&text, &number) && parse_unit(text, &unit) && scale(number, unit, bytes);
}

bool parse_duration(const char *text, int64_t bare_unit, int64_t *microseconds)
{
    static const struct {
        const char *name;
        int64_t microseconds;
    } units[] = {{"us", 1},         {"usec", 1},          {"\u00b5s", 1},
                 {"\u03bcs", 1},    {"ms", 1000},         {"msec", 1000},
                 {"s", 1000000},    {"sec", 1000000},     {"seconds", 1000000},
                 {"m", 60000000},   {"min", 60000000},    {"minutes", 60000000},
                 {"h", 3600000000}, {"hours", 3600000000}};
    struct decimal number;

    if (!take_decimal(&text, &number))
        return false;
    if (parse_is_word(text, ""))
        return scale(number, bare_unit, microseconds);
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (parse_is_word(text, units[i].name))
            return scale(number, units[i].microseconds, microseconds);
    return false;
}

bool parse_next_item(const char **list, const char *separators, char *item, size_t item_bytes)
{
    const char *start = *list, *end = start + strcspn(start, separators);

    *list = *end ? end + 1 : NULL;
    while (start < end && is_space(*start))
        start++;
    while (start < end && is_space(end[-1]))
        end--;
    size_t length = min_size((size_t)(end - start), item_bytes - 1);

    memcpy(item, start, length);
    item[length] = '\0';
    return start + length == end;
}

char parse_upper_case(char letter)
{
    return (char)(letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter);
}
