#include "formats.h"
#include "machine.h"
#include "tools/json_writer.h"

#include <math.h>
#include <time.h>

/* Members may be added within a version; nothing else may change. */
enum { FORMAT_VERSION = 1 };

static void write_row(const struct row *row)
{
    json_open(NULL, '{');
    json_text("test", row->test);
    json_text("transport", row->transport);
    json_text("memory", row->memory);
    json_integer("bytes", (int64_t)row->bytes);
    json_integer("block", (int64_t)row->block);
    json_integer("iterations", (int64_t)row->iterations);
    if (row->verdict) {
        json_integer("from", row->from);
        json_integer("to", row->to);
        json_text("verdict", row->verdict);
    }
    for (size_t i = 0; i < FIGURES; i++)
        if (!isnan(row->figures[i]))
            json_number(columns[i].key, row->figures[i]);
    json_close('}');
}

static void write_date(void)
{
    time_t now = time(NULL);
    struct tm parts;
    char date[32];

    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    json_text("date", date);
}

void json_write_run(FILE *file, const struct vector *run)
{
    const struct options *options = run->options;

    json_write_to(file);
    json_open(NULL, '{');
    json_text("format", "qmp-perf");
    json_integer("version", FORMAT_VERSION);
    json_text("release", RELEASE_TEXT);
    write_date();
    json_open("command", '[');
    for (char **argument = run->arguments; *argument; argument++)
        json_text(NULL, *argument);
    json_close(']');
    json_text("library", library_name);
    json_text("library_version", library_version());
    json_text("data", options->verifies ? "verified" : options->touches ? "touched" : "untouched");
    json_flag("reference", options->is_reference);
    json_text("thread_level", thread_level_names[options->thread_level]);
    json_integer("ranks", ranks.count);
    machine_describe();
    library_describe();
    json_open("rows", '[');
    for (size_t i = 0; i < run->row_count; i++)
        write_row(&run->rows[i]);
    json_close(']');
    json_close('}');
}
