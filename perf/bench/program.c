#include "program.h"

#include "base/parse.h"
#include "machine.h"
#include "report.h"
#include "sys/descriptor.h"

#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

/* By the launcher's word, so that there is help even where the library cannot start. */
static bool seems_first_rank(void)
{
    static const char *const variables[] = {"PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *rank = getenv(variables[i]);

        if (rank)
            return parse_is_word(rank, "0");
    }
    return true;
}

static void print_help(const struct benchmark *benchmark)
{
    benchmark->print_usage();
    printf("\noptions:\n");
    options_print_help(benchmark->program);
}

int benchmark_main(const struct benchmark *benchmark, int argc, char **argv)
{
    struct options options;
    struct errmsg err;
    bool is_valid = options_parse(&options, benchmark->program, argc, argv, &err);
    int status = EXIT_USAGE;

    if (is_valid && options.wants_help) {
        if (seems_first_rank())
            print_help(benchmark);
        return EXIT_SUCCESS;
    }
    standard_streams_hold(); /* so that no result file gets what is printed */
    if (is_valid)
        library_configure(&options);
    if (is_valid && benchmark->prepare)
        benchmark->prepare(&options);
    /* Even for a wrong command line, so that only one rank says what is wrong. */
    library_start(&argc, &argv, options.for_threads);
    if (is_valid && benchmark->accepts(&options, &err)) {
        machine_gather();
        report_begin(&options, argc, argv);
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
