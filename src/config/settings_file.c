#include "config/settings_file.h"

#include "base/heap.h"
#include "config/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define FILE_BYTES_MAX MIB

static const char blanks[] = " \t\v\f";

bool settings_file_path(environment_lookup lookup, char path[SETTINGS_PATH_BYTES])
{
    const char *given = lookup(SETTINGS_FILE_VARIABLE);

    path[0] = '\0';
    if (given)
        parse_next_item(&given, "", path, SETTINGS_PATH_BYTES);
    return path[0] != '\0';
}

/* `text` has room for two bytes more than the limit, and is zeroed. */
static bool read_whole(const char *path, char *text, struct errmsg *err)
{
    FILE *file = fopen(path, "re");
    size_t bytes = file ? fread(text, 1, FILE_BYTES_MAX + 1, file) : 0;
    const char *problem = NULL;

    if (!file || ferror(file))
        problem = strerror(errno);
    else if (bytes > FILE_BYTES_MAX)
        problem = "it is longer than the limit of 1 MiB";
    else if (memchr(text, '\0', bytes))
        problem = "it is not plain text; save it as UTF-8, not as UTF-16";
    if (file)
        fclose(file);
    return !problem || errmsg_set(err, "%s names %.300s, which cannot be read: %s",
                                  SETTINGS_FILE_VARIABLE, path, problem);
}

/* Any case, with - for _, with or without QMP_, and after a shell's "export". */
static bool read_name(const char *text, char name[NAME_BYTES_MAX])
{
    static const char prefix[] = "QMP_";
    char word[NAME_BYTES_MAX - sizeof prefix + 1];

    if (strncmp(text, "export", 6) == 0 && strspn(text + 6, blanks))
        text += 6;
    if (!parse_next_item(&text, "=", word, sizeof word) || !*word)
        return false;
    for (char *letter = word; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : parse_upper_case(*letter));
    snprintf(name, NAME_BYTES_MAX, "%s%s", strncmp(word, prefix, strlen(prefix)) ? prefix : "",
             word);
    return !word[strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}

/* NULL if a quote is not closed. */
static const char *unquote(char *text)
{
    size_t length;
    char *value = text + (parse_trim(text, &length) - text);

    if (!length || !strchr("\"'", value[0]))
        return value;
    if (length < 2 || value[length - 1] != value[0])
        return NULL;
    value[length - 1] = '\0';
    return value + 1;
}

/* Ends the line at `*text`, at its comment if it has one, and moves on to the next. */
static char *take_line(char **text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *line = *text, *end = line + strcspn(line, "\r\n");

    *text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    *end = '\0';
    line[strcspn(line, "#")] = '\0';
    /* No-break spaces come along with text from web pages. */
    for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
        memset(space, ' ', 2);
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    return line + strspn(line, blanks);
}

bool settings_file_read(const char *path, settings_line_handler handle, void *context,
                        struct errmsg *err)
{
    char *text = heap_allocate(FILE_BYTES_MAX + 2, 1), *rest = text;
    bool is_fine = text ? read_whole(path, text, err) : errmsg_set(err, "out of memory");

    for (unsigned number = 1; text && is_fine && *rest; number++) {
        char *line = take_line(&rest), *equals = strchr(line, '=');
        char name[NAME_BYTES_MAX];
        const char *value = equals && read_name(line, name) ? unquote(equals + 1) : NULL;

        if (value)
            is_fine = handle(context, number, name, value);
        else if (*line)
            is_fine =
                errmsg_set(err, "%.200s:%u: \"%.100s\" is neither NAME = VALUE nor a # comment",
                           path, number, line);
    }
    free(text);
    return is_fine;
}
