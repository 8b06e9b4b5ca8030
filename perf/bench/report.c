#include "report.h"

#include "buffer.h"
#include "formats.h"
#include "machine.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    const struct options *options;
    char **arguments;
    bool shows_table, owes_titles;
    FILE *csv; /* opened with the first row */
    struct row *rows;
    size_t row_count;
} report;

struct row row_of(const char *test, const struct buffer *buffer, int peer)
{
    struct row row = {test, .transport = library_transport(peer)};

    for (size_t i = 0; i < FIGURES; i++)
        row.figures[i] = NAN;
    if (buffer) {
        row.memory = memory_names[buffer->memory];
        row.bytes = buffer->bytes;
        row.block = buffer->blocks > 1 && buffer->gap ? buffer->block : 0;
    }
    return row;
}

static bool is_standard_output(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

/* Finds out now what would otherwise show after hours. */
static void try_writing(const char *path)
{
    if (!path || is_standard_output(path))
        return;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (file >= 0) {
        close(file);
        unlink(path);
    } else if (errno != EEXIST || access(path, W_OK) != 0) {
        bench_fatal("cannot write %s: %s", path, strerror(errno));
    } else if (open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) >= 0) {
        bench_fatal("cannot write %s: %s", path, strerror(EISDIR));
    }
}

static FILE *open_output(const char *path)
{
    FILE *file = is_standard_output(path) ? stdout : fopen(path, "we");

    if (!file)
        bench_fatal("cannot write %s: %s", path, strerror(errno));
    return file;
}

static bool close_output(FILE *file, const char *path)
{
    bool is_whole = fflush(file) == 0 && !ferror(file);

    if (file != stdout)
        is_whole &= fclose(file) == 0;
    if (!is_whole)
        fprintf(stderr, "cannot write %s: %s\n", path, strerror(errno));
    return is_whole;
}

void report_begin(const struct options *options, int argc, char **argv)
{
    if (ranks.own)
        return;
    report.options = options;
    report.arguments = allocate((size_t)argc + 1, sizeof *argv);
    memcpy(report.arguments, argv, (size_t)argc * sizeof *argv);
    report.shows_table = !is_standard_output(options->csv) && !is_standard_output(options->json);
    try_writing(options->csv);
    try_writing(options->json);
    if (report.shows_table)
        printf("# %s (%s), %d rank%s from %s to %s; the data is %s; release %s\n", library_name,
               library_version(), ranks.count, ranks.count == 1 ? "" : "s", host_of(0),
               host_of(ranks.count - 1),
               options->verifies  ? "verified"
               : options->touches ? "touched"
                                  : "not touched",
               RELEASE_TEXT);
}

void report_heading(const char *format, ...)
{
    va_list arguments;

    if (!report.shows_table)
        return;
    printf("\n# ");
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    fflush(stdout);
    report.owes_titles = true;
}

static void show(const struct row *row)
{
    if (report.owes_titles) {
        if (!row->verdict)
            printf("# transport %s, memory %s\n", row->transport,
                   row->memory ? row->memory : "none");
        table_write_titles(row, report.options->in_gigabits);
    }
    report.owes_titles = false;
    table_write_row(row, report.options->in_gigabits);
    fflush(stdout);
}

static void begin_csv(void)
{
    if (report.csv || !report.options->csv)
        return;
    report.csv = open_output(report.options->csv);
    csv_write_titles(report.csv);
}

void report_row(const struct row *row)
{
    if (ranks.own)
        return;
    if (report.shows_table)
        show(row);
    begin_csv();
    if (report.csv) {
        csv_write_row(report.csv, row);
        fflush(report.csv);
    }
    if (!(report.row_count & (report.row_count + 1)) &&
        !(report.rows = reallocarray(report.rows, 2 * report.row_count + 1, sizeof *row)))
        bench_fatal("out of memory for the results");
    report.rows[report.row_count++] = *row;
}

void report_note(const char *format, ...)
{
    FILE *stream = report.shows_table ? stdout : stderr;
    va_list arguments;

    if (ranks.own)
        return;
    fprintf(stream, "# ");
    va_start(arguments, format);
    vfprintf(stream, format, arguments);
    va_end(arguments);
    fprintf(stream, "\n");
    fflush(stream);
}

bool report_end(void)
{
    if (ranks.own)
        return true;
    const struct options *options = report.options;
    bool is_whole = !report.shows_table || close_output(stdout, "the table");

    begin_csv();
    if (report.csv)
        is_whole &= close_output(report.csv, options->csv);
    if (options->json) {
        FILE *file = open_output(options->json);

        json_write_run(file,
                       &(struct vector){report.arguments, options, report.rows, report.row_count});
        is_whole &= close_output(file, options->json);
    }
    free(report.rows);
    free(report.arguments);
    return is_whole;
}
