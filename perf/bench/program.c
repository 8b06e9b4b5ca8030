#include "program.h"

#include "machine.h"
#include "report.h"
#include "sys/descriptor.h"
#include "tools/about.h"

#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

int benchmark_main(const struct benchmark *benchmark, int argc, char **argv)
{
    struct options options;
    struct errmsg err;
    bool is_valid = options_parse(&options, benchmark->program, argc, argv, &err);
    int status = EXIT_USAGE;

    if (is_valid && options.wants_help)
        return about_print_help(benchmark->help);
    if (is_valid && options.wants_version)
        return about_print_version(benchmark->name);
    standard_streams_hold(); /* so that no result file gets what is printed */
    if (is_valid)
        library_configure(&options);
    if (is_valid && benchmark->prepare)
        benchmark->prepare(&options);
    /* Even for a wrong command line, so that only one rank says what is wrong. */
    library_start(&argc, &argv, options.thread_level);
    if (is_valid && benchmark->accepts(&options, &err)) {
        machine_gather();
        report_begin(&options, argc, argv);
        if (options.doubt.text[0])
            report_note("%s", options.doubt.text);
        bool has_passed = benchmark->run(&options);

        status = report_end() && has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
        machine_free();
    } else if (!ranks.own) {
        fprintf(stderr, "%s: %s; see --help\n", benchmark->name, err.text);
    }
    /* A launcher may end the job at the first such status, so only the rank that writes has it. */
    library_stop();
    return ranks.own ? EXIT_SUCCESS : status;
}
