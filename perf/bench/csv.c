#include "formats.h"
#include "machine.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The apostrophe keeps a spreadsheet from taking the text for a formula. */
static void write_text(FILE *file, const char *text)
{
    if (text && *text) {
        fputs(strchr("=+-@\t\r", *text) ? "\"'" : "\"", file);
        for (; *text; text++) {
            if (*text == '"')
                fputc('"', file);
            fputc(*text, file);
        }
        fputc('"', file);
    }
    fputc(',', file);
}

void csv_write_titles(FILE *file)
{
    fputs("test,library,transport,memory,verdict,from_host,to_host,from,to,ranks,bytes,block,"
          "iterations",
          file);
    for (size_t i = 0; i < FIGURES; i++)
        fprintf(file, ",%s", columns[i].key);
    fputc('\n', file);
}

void csv_write_row(FILE *file, const struct row *row)
{
    write_text(file, row->test);
    write_text(file, library_name);
    write_text(file, row->transport);
    write_text(file, row->memory);
    write_text(file, row->verdict);
    if (row->verdict) {
        write_text(file, host_of(row->from));
        write_text(file, host_of(row->to));
        fprintf(file, "%d,%d,", row->from, row->to);
    } else {
        fputs(",,,,", file);
    }
    fprintf(file, "%d,%zu,%zu,%" PRIu64, ranks.count, row->bytes, row->block, row->iterations);
    for (size_t i = 0; i < FIGURES; i++) {
        fputc(',', file);
        if (isfinite(row->figures[i]))
            fprintf(file, "%.7g", row->figures[i]);
    }
    fputc('\n', file);
}
