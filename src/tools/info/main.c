/* qmp-info: joins the job that it is started in, and then rank 0 prints what all have found. */
#include "report.h"

#include "api/api.h"
#include "client_flags.h"
#include "gather.h"
#include "help/qmp-info.h"
#include "rte/rte.h"
#include "sys/descriptor.h"
#include "thread/progress_thread.h"
#include "tools/about.h"

#include <limits.h>
#include <qmp_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, SECONDS_FOR_THE_REPORT = 10, USUAL_ROWS = 1024, USUAL_TOLERANCE = 100 };

struct options {
    bool as_json, checks;
    struct check_limits limits;
    const char *limit; /* the name of one that was given, or NULL */
    int64_t rows;
    int axes;
    int lattice[GRID_AXES_MAX];
};

static _Noreturn void exit_with_usage(const char *what, const char *word)
{
    fprintf(stderr, "qmp-info: %s: \"%s\"\nTry qmp-info --help.\n", what, word);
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

static int64_t read_number(bool (*parse)(const char *text, int64_t *number), const char *text,
                           const char *rule)
{
    int64_t number;

    if (!parse(text, &number) || number < 1)
        exit_with_usage(rule, text);
    return number;
}

/* NULL unless the word is this option. Its value follows an = or is the next word, or else is "".
 */
static const char *value_of(const char *option, char ***word)
{
    size_t length = strlen(option);

    if (strncmp(**word, option, length) != 0)
        return NULL;
    if ((**word)[length])
        return (**word)[length] == '=' ? **word + length + 1 : NULL;
    return (*word)[1] ? *++*word : "";
}

/* Before init, so that a mistake starts no job. The library's flags are left for it. */
static struct options read_options(int argc, char **argv)
{
    struct options options = {.rows = USUAL_ROWS, .limits.tolerance = USUAL_TOLERANCE};
    char **words = calloc((size_t)argc + 1, sizeof *words);
    const char *value, *limit = NULL;

    if (!words)
        exit(EXIT_FAILURE);
    words[flags_remove(argc, memcpy(words, argv, (size_t)argc * sizeof *words))] = NULL;
    for (char **word = words + 1; argc && *word; word++) {
        if (strcmp(*word, "--json") == 0) {
            options.as_json = true;
        } else if (strcmp(*word, "--check") == 0) {
            options.checks = true;
        } else if ((value = value_of("--lattice", &word))) {
            read_lattice(value, &options);
        } else if ((value = value_of("--rows", &word))) {
            options.rows = read_number(parse_integer, value, "--rows takes a number of ranks");
        } else if ((value = value_of(limit = "--tolerance", &word))) {
            options.limits.tolerance =
                read_number(parse_integer, value, "--tolerance takes a number of percent");
            options.limit = limit;
        } else if ((value = value_of(limit = "--min-bw", &word))) {
            options.limits.min_bandwidth =
                read_number(parse_size, value, "--min-bw takes the bytes of a second, as in 10G");
            options.limit = limit;
        } else if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            exit(about_print_help(qmp_info_help));
        } else if (strcmp(*word, "--version") == 0) {
            exit(about_print_version("qmp-info"));
        } else {
            exit_with_usage("there is no such option", *word);
        }
    }
    if (options.limit && !options.checks)
        exit_with_usage("this option needs --check", options.limit);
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

    memcpy(proposal->lattice, options->lattice, sizeof proposal->lattice);
    if (options->axes &&
        QMP_comm_propose_topology(QMP_comm_get_allocated(), options->lattice, options->axes,
                                  proposal->extents, proposal->order) != QMP_SUCCESS)
        errmsg_set(&report->problem,
                   "the lattice does not fit the ranks; the cause is on standard error");
    else
        proposal->axes = options->axes;
    report->even_proposal = propose_for_clients(proposal);
    if (options->checks && job.has_subjobs)
        errmsg_set(&report->problem, "--check tries the whole job, so leave out -qmp-job");
    return report_on_job(report, options->checks && !job.has_subjobs ? &options->limits : NULL);
}

/* Libraries, UCX among them, print their complaints to standard output. Returns the real one. */
static int set_output_aside(void)
{
    int real = dup(STDOUT_FILENO);

    dup2(STDERR_FILENO, STDOUT_FILENO);
    return real;
}

static bool print(struct report *report, const struct options *options, int output)
{
    report_on_host(report);
    fflush(stdout);
    dup2(output, STDOUT_FILENO);
    (options->as_json ? print_json : print_text)(report);
    return fflush(stdout) == 0 && !report->problem.text[0];
}

int main(int argc, char **argv)
{
    static struct report report;
    struct options options = read_options(argc, argv);

    standard_streams_hold();
    int output = set_output_aside();

    QMP_set_error_function(go_on);
    findings_listen();
    api.skips_first_barrier = true;
    bool has_started = QMP_init_msg_passing(&argc, &argv, QMP_THREAD_SINGLE, NULL) == QMP_SUCCESS;

    report.launcher = rte_name();
    report.ranks = job.size > 1 ? job.size : 1;
    report.rows_wanted = options.rows;
    if (!has_started)
        errmsg_set(&report.problem, "the job cannot start; the cause is on standard error");
    /* Finalize needs a network that works. */
    if (has_started && examine_job(&report, &options)) {
        QMP_finalize_msg_passing();
        return job.rank != 0 || print(&report, &options, output) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    progress_threads_stop();
    /* A launcher ends all ranks as soon as one has failed, so the others wait for the report. */
    if (job.rank == 0)
        print(&report, &options, output);
    if (has_started)
        gather_fence();
    else if (job.rank != 0)
        sleep(SECONDS_FOR_THE_REPORT);
    if (has_started)
        rte_close();
    /* Not exit: libraries that were not closed have threads of their own. */
    _exit(EXIT_FAILURE);
}
