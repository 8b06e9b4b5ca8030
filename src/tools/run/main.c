/* qmp-run: starts a QMP job on this host. */
#include "launch.h"

#include "base/parse.h"
#include "help/qmp-run.h"
#include "tools/about.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STATUS_USAGE = 2 };

static _Noreturn void exit_with_usage(const char *problem, const char *word)
{
    fprintf(stderr, "qmp-run: %s%s\nTry qmp-run --help.\n", problem, word);
    exit(STATUS_USAGE);
}

static int rank_count(const char *text)
{
    int64_t count;

    if (!parse_integer(text, &count) || count < 1 || count > RANKS_MAX)
        exit_with_usage("the number of ranks must be from 1 to 4096, not ", text);
    return (int)count;
}

static void read_options(struct launch *launch, int argc, char **argv)
{
    static const struct option options[] = {
        {"n", required_argument, NULL, 'n'}, {"np", required_argument, NULL, 'n'},
        {"no-bind", no_argument, NULL, 'b'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'}, {0},
    };

    for (int option; (option = getopt_long_only(argc, argv, "+:n:h", options, NULL)) != -1;) {
        switch (option) {
        case 'n':
            launch->size = rank_count(optarg);
            break;
        case 'b':
            launch->binds = false;
            break;
        case 'h':
            fputs(qmp_run_help, stdout);
            exit(EXIT_SUCCESS);
        case 'V':
            fputs("qmp-run" VERSION_AFTER_NAME, stdout);
            exit(EXIT_SUCCESS);
        case ':':
            exit_with_usage("a number must follow ", argv[optind - 1]);
        default:
            exit_with_usage("there is no option ", argv[optind - 1]);
        }
    }
    if (!launch->size)
        exit_with_usage("say how many ranks to start, with -n", "");
    if (optind == argc)
        exit_with_usage("name the program to start", "");
    launch->command = argv + optind;
}

/* Otherwise one of our pipes would get the number of a standard stream that was closed. */
static void fill_standard_streams(void)
{
    int descriptor;

    do
        descriptor = open("/dev/null", O_RDWR);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

int main(int argc, char **argv)
{
    struct launch launch = {.binds = true};

    fill_standard_streams();
    read_options(&launch, argc, argv);
    return supervise(&launch);
}
