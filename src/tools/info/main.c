/* qmp-info: joins the job that it is started in, and then rank 0 prints what all have found. */
#include "report.h"

#include "api/api.h"
#include "rte/rte.h"
#include "sys/descriptor.h"
#include "thread/progress_thread.h"

#include <limits.h>
#include <qmp_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, SECONDS_FOR_THE_REPORT = 10 };

static const char usage[] =
    "usage: qmp-info [--json] [--lattice X,Y,Z,T] [-qmp-geom ...]\n"
    "Shows this QMP, this host and the settings; under a launcher, also each rank's place.\n"
    "  --json      as JSON\n"
    "  --lattice   proposes the grid that leaves the least of this lattice's halos between hosts\n"
    "The exit status is 1 if a job could not run as it is set up.\n";

struct options {
    bool as_json;
    int axes;
    int lattice[GRID_AXES_MAX];
};

static _Noreturn void exit_with_usage(const char *what, const char *word)
{
    fprintf(stderr, "qmp-info: %s: \"%s\"\n%s", what, word, usage);
    exit(EXIT_USAGE);
}

static void read_lattice(const char *text, struct options *options)
{
    char item[24];
    int64_t extent;

    options->axes = 0;
    for (const char *list = text; list; options->lattice[options->axes++] = (int)extent)
        if (!parse_next_item(&list, ",xX", item, sizeof item) || !parse_integer(item, &extent) ||
            extent < 1 || extent > INT_MAX || options->axes == GRID_AXES_MAX)
            exit_with_usage("a lattice is up to 8 positive numbers, as in 32,32,32,64", text);
}

/* Before init, so that a mistake starts no job. The library's flags are left for it. */
static struct options read_options(int argc, char **argv)
{
    static const char joined[] = "--lattice=";
    struct options options = {0};
    char **words = calloc((size_t)argc + 1, sizeof *words);

    if (!words)
        exit(EXIT_FAILURE);
    argc = flags_remove(argc, memcpy(words, argv, (size_t)argc * sizeof *words));
    for (int i = 1; i < argc; i++) {
        if (strcmp(words[i], "--json") == 0) {
            options.as_json = true;
        } else if (strcmp(words[i], "--lattice") == 0) {
            read_lattice(++i < argc ? words[i] : "", &options);
        } else if (strncmp(words[i], joined, strlen(joined)) == 0) {
            read_lattice(words[i] + strlen(joined), &options);
        } else if (strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0) {
            exit(fputs(usage, stdout) < 0);
        } else if (strcmp(words[i], "--version") == 0) {
            exit(puts(API_VERSION_TEXT) < 0);
        } else {
            exit_with_usage("there is no such option", words[i]);
        }
    }
    free(words);
    return options;
}

static QMP_status_t go_on(int code)
{
    return (QMP_status_t)code;
}

static bool examine_job(struct report *report, const struct options *options)
{
    struct proposal *proposal = &report->proposal;

    if (options->axes &&
        QMP_comm_propose_topology(QMP_comm_get_allocated(), options->lattice, options->axes,
                                  proposal->extents, proposal->order) != QMP_SUCCESS)
        errmsg_set(&report->problem,
                   "the lattice does not fit the ranks; the cause is on standard error");
    else
        proposal->axes = options->axes;
    return report_on_job(report);
}

/* Libraries, UCX among them, print their complaints to standard output. Returns the real one. */
static int set_output_aside(void)
{
    int real = dup(STDOUT_FILENO);

    dup2(STDERR_FILENO, STDOUT_FILENO);
    return real;
}

int main(int argc, char **argv)
{
    static struct report report;
    struct options options = read_options(argc, argv);

    standard_streams_hold();
    int output = set_output_aside();

    QMP_set_error_function(go_on);
    api.skips_first_barrier = true;
    bool is_sound = QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, NULL) == QMP_SUCCESS;

    report.launcher = rte_name();
    report.ranks = job.size > 1 ? job.size : 1;
    if (!is_sound)
        errmsg_set(&report.problem, "the job cannot start; the cause is on standard error");
    is_sound = is_sound && examine_job(&report, &options);
    /* Finalize needs a network that works. */
    if (is_sound)
        QMP_finalize_msg_passing();
    else
        progress_threads_stop();
    if (job.rank != 0 && is_sound)
        return EXIT_SUCCESS;
    /* A launcher ends all ranks as soon as one has failed, and so it does when rank 0 has printed.
     */
    if (job.rank != 0) {
        sleep(SECONDS_FOR_THE_REPORT);
        return EXIT_FAILURE;
    }
    report_on_host(&report);
    fflush(stdout);
    dup2(output, STDOUT_FILENO);
    (options.as_json ? print_json : print_text)(&report);
    return fflush(stdout) != 0 || report.problem.text[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}
