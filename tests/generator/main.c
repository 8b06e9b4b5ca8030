/* usage: generate FIRST_SEED COUNT|SECONDSs [LONGEST_MESSAGE] */
#include "generator.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t longest_message = MIB;

static char last_words[128];

static void say_last_words(void)
{
    UNUSED ssize_t written = write(STDOUT_FILENO, last_words, strlen(last_words));
}

static QMP_status_t on_error(UNUSED int code)
{
    say_last_words();
    QMP_abort(EXIT_FAILURE);
    return QMP_ERROR;
}

static void on_signal(int number)
{
    say_last_words();
    raise(number);
}

/* However a program fails, its seed is printed. */
static void prepare_for_failure(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGTERM};
    const char *sanitizers = getenv("TEST_SANITIZED");

    QMP_set_error_function(on_error);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i] == SIGTERM || !sanitizers || !*sanitizers)
            sigaction(signals[i],
                      &(struct sigaction){.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND},
                      NULL);
    job_end_on_stall("60");
}

static void run_program(uint64_t seed)
{
    struct program program = {.common = seed, .own = mix(seed, rank)};

    test_context("seed %" PRIu64 " on %d ranks", seed, ranks);
    snprintf(last_words, sizeof last_words, "FAILED on rank %d at seed %" PRIu64 " on %d ranks\n",
             rank, seed, ranks);
    groups_create(&program);
    for (size_t episodes = 1 + random_below(&program.common, 3); episodes; episodes--)
        run_episode(&program, episodes == 1);
    for (size_t i = 0; i < program.group_count; i++)
        group_free(&program.groups[i]);
}

static bool time_is_up(double end)
{
    int late_ranks = QMP_time() >= end;

    CHECK_OK(QMP_sum_int(&late_ranks));
    return late_ranks > 0;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3 || argc == 4);
    char *unit;
    uint64_t first = strtoull(argv[1], NULL, 10), amount = strtoull(argv[2], &unit, 10),
             seed = first;

    if (argc == 4)
        longest_message = strtoull(argv[3], NULL, 10);
    CHECK(amount > 0 && longest_message >= 4);
    prepare_for_failure();
    job_join();
    double end = QMP_time() + (double)amount;

    do
        run_program(seed++);
    while (*unit == 's' ? !time_is_up(end) : seed < first + amount);
    QMP_finalize_msg_passing();
    test_context("seeds %" PRIu64 " to %" PRIu64 " on %d ranks", first, seed - 1, ranks);
    check_freed_while_active();
    if (rank == 0)
        printf("%" PRIu64 " programs were right\n", seed - first);
    return 0;
}
