/*
 * gpu_probe: finds out which calls of the driver block behind a waiting stream, and compares that
 * with driver/lock_rules.h. The library is tested against those rules, so it may deadlock on a
 * driver that is stricter. Each trial has a fresh process, and this one never calls the driver.
 */
#include "probe.h"

#include "driver/lock_rules.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROCESS_LIMIT (12 * SECOND)
#define TOTAL_LIMIT (58 * SECOND)

/* A slow call looks like one that blocks, so a surprise is tried again with a longer window. */
enum { SECOND_WINDOW_FACTOR = 5, EXIT_USAGE = 2 };

static const char usage[] = "usage: gpu_probe [-w MILLISECONDS] [-a CALL=RULE]... [CALL]...\n"
                            "  -w   a call that takes longer is taken to block (200)\n"
                            "  -a   assume that the call \"returns\", \"blocks\", or \"locks\": "
                            "blocks another's copy too\n";

static const struct column {
    const char *title, *queues;
    enum setting setting;
} columns[] = {{"wait", "8", BEHIND_WAIT},
               {"kernel", "8", BEHIND_KERNEL},
               {"capture", "8", IN_CAPTURE},
               {"wait, 1 queue", "1", BEHIND_WAIT},
               {"kernel, 1 queue", "1", BEHIND_KERNEL},
               {"capture, 1 queue", "1", IN_CAPTURE}};

enum { COLUMNS = COUNT_OF(columns) };

/* It is mapped in all processes. */
static struct shared {
    CUipcMemHandle exported;
    atomic_int has_exported;
    struct meeting meeting;
    atomic_uint answers[COLUMNS];
} * shared;

static struct {
    uint64_t window;
    unsigned assumed[PROBED_CALLS];
    bool is_chosen[PROBED_CALLS];
} options = {200 * MILLISECOND};

static struct {
    int stricter, kinder, unanswered;
} totals;

static uint64_t last_deadline;

/* ---- Processes ---- */

/* A child dies with this process. */
static pid_t spawn(void)
{
    pid_t parent = getpid();

    fflush(stdout);
    pid_t child = fork();

    if (child < 0) {
        perror("gpu_probe: fork");
        exit(EXIT_FAILURE);
    }
    if (!child && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    return child;
}

static uint64_t next_deadline(void)
{
    uint64_t deadline = clock_now() + PROCESS_LIMIT;

    return deadline < last_deadline ? deadline : last_deadline;
}

/* Returns whether it has ended well. One that is stuck in the kernel is not waited for. */
static bool reap(pid_t child, uint64_t deadline)
{
    int status = -1;

    while (waitpid(child, &status, WNOHANG) == 0) {
        if (clock_now() > deadline) {
            kill(child, SIGKILL);
            return false;
        }
        usleep(1000);
    }
    return status == 0;
}

static bool run_facts(void)
{
    pid_t child = spawn();

    if (!child) {
        print_facts();
        _exit(EXIT_SUCCESS);
    }
    return reap(child, next_deadline());
}

/* Its context also keeps the GPU from being shut down and started again between the trials. */
static pid_t start_exporter(void)
{
    pid_t child = spawn();
    CUdeviceptr address;

    if (child) {
        await_count(&shared->has_exported, 1, PROCESS_LIMIT);
        return child;
    }
    open_context();
    MUST(cuMemAlloc(&address, BUFFER_BYTES));
    if (cuIpcGetMemHandle(&shared->exported, address) != CUDA_SUCCESS)
        fputs("gpu_probe: device memory cannot be exported for IPC\n", stderr);
    shared->has_exported = 1;
    for (;;)
        pause();
}

/* The columns that have a bit in `wanted`. */
static void run_trials(const struct probed_call *call, unsigned wanted, uint64_t window)
{
    uint64_t deadline = next_deadline();
    pid_t children[COLUMNS] = {0};

    shared->meeting = (struct meeting){__builtin_popcount(wanted)};
    for (size_t i = 0; i < COLUMNS; i++) {
        if (!(wanted >> i & 1))
            continue;
        shared->answers[i] = NO_ANSWER;
        if (clock_now() > last_deadline || (children[i] = spawn()))
            continue;
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", columns[i].queues, 1);
        shared->answers[i] = run_trial(
            &(struct trial){call, columns[i].setting, window, shared->exported, &shared->meeting});
        _exit(EXIT_SUCCESS);
    }
    for (size_t i = 0; i < COLUMNS; i++)
        if (children[i] && !reap(children[i], deadline))
            shared->answers[i] = NO_ANSWER;
}

/* ---- The table ---- */

/* A full queue blocks by its nature, and the rules only say whether it holds the lock meanwhile. */
static unsigned assumed_by_rules(const struct probed_call *call)
{
    const char *row = call->rule ? call->rule : call->name;
    unsigned rules = rules_of(row);

    if (!(rules & DRAINS) && strcmp(row, FULL_QUEUE) != 0)
        return 0;
    return rules & WRITES ? BLOCKS | BLOCKS_COPY : BLOCKS;
}

/* In relaxed mode, every call is assumed to work. */
static unsigned assumed_in(size_t column, unsigned assumed)
{
    return columns[column].setting == IN_CAPTURE ? 0 : assumed;
}

static const char *word_for(unsigned answer)
{
    static const struct {
        unsigned bits;
        const char *word;
    } words[] = {{NO_ANSWER, "no answer"},
                 {IS_MISSING, "missing"},
                 {FAILS | SPOILS_CAPTURE, "fails, spoils"},
                 {SPOILS_CAPTURE, "spoils"},
                 {FAILS, "fails"},
                 {BLOCKS | BLOCKS_COPY, "locks"},
                 {BLOCKS_COPY, "copy blocks"},
                 {BLOCKS, "blocks"}};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if ((answer & words[i].bits) == words[i].bits)
            return words[i].word;
    return "returns";
}

static void print_cell(unsigned answer, unsigned assumed, int width)
{
    bool is_judged = !(answer & (NO_ANSWER | IS_MISSING));
    bool is_stricter = is_judged && answer & ~assumed;
    bool is_kinder = is_judged && !is_stricter && assumed & ~answer;
    char cell[32];

    totals.stricter += is_stricter;
    totals.kinder += is_kinder;
    totals.unanswered += (answer & NO_ANSWER) != 0;
    snprintf(cell, sizeof cell, "%s%s", word_for(answer), is_stricter ? "!" : is_kinder ? "+" : "");
    printf("  %-*s", width, cell);
}

static int width_of(size_t column)
{
    return column + 1 == COLUMNS ? 0 : columns[column].queues[0] == '1' ? 15 : 9;
}

static void probe(const struct probed_call *call, unsigned assumed)
{
    unsigned surprises = 0;

    run_trials(call, (1U << COLUMNS) - 1, options.window);
    for (size_t i = 0; i < COLUMNS; i++)
        if (shared->answers[i] & (BLOCKS | BLOCKS_COPY) & ~assumed_in(i, assumed))
            surprises |= 1U << i;
    if (surprises)
        run_trials(call, surprises, SECOND_WINDOW_FACTOR * options.window);
    printf("%-29s  %-7s", call->name, word_for(assumed));
    for (size_t i = 0; i < COLUMNS; i++)
        print_cell(shared->answers[i], assumed_in(i, assumed), width_of(i));
    printf("\n");
}

static void print_table(void)
{
    printf("\n%-29s  assumed", "call");
    for (size_t i = 0; i < COLUMNS; i++)
        printf("  %-*s", width_of(i), columns[i].title);
    printf("\n");
    for (size_t i = 0; i < PROBED_CALLS; i++)
        if (options.is_chosen[i])
            probe(&probed_calls[i], options.assumed[i]);
    printf("\nblocks: until the parked stream goes on. locks: so does another thread's copy.\n"
           "spoils: the capture is lost. missing: this machine does not have the call.\n"
           "%d stricter than assumed (!), %d kinder (+), %d without an answer\n",
           totals.stricter, totals.kinder, totals.unanswered);
}

/* ---- Options ---- */

static _Noreturn void refuse(void)
{
    fprintf(stderr, "%sThe calls:", usage);
    for (size_t i = 0; i < PROBED_CALLS; i++)
        fprintf(stderr, " %s", probed_calls[i].name);
    fputs("\n", stderr);
    exit(EXIT_USAGE);
}

static size_t index_of(const char *name)
{
    for (size_t i = 0; i < PROBED_CALLS; i++)
        if (strcmp(name, probed_calls[i].name) == 0)
            return i;
    refuse();
}

static void read_assumption(char *text)
{
    static const unsigned answers[] = {0, BLOCKS, BLOCKS | BLOCKS_COPY};
    size_t call = index_of(strsep(&text, "="));

    for (size_t i = 0; text && i < COUNT_OF(answers); i++) {
        if (strcmp(text, word_for(answers[i])) == 0) {
            options.assumed[call] = answers[i];
            return;
        }
    }
    refuse();
}

static void read_window(const char *text)
{
    char *end;
    long milliseconds = strtol(text, &end, 10);

    if (*end || milliseconds < 1 || milliseconds > 1000)
        refuse();
    options.window = (uint64_t)milliseconds * MILLISECOND;
}

static void read_options(int argc, char **argv)
{
    for (size_t i = 0; i < PROBED_CALLS; i++)
        options.assumed[i] = assumed_by_rules(&probed_calls[i]);
    for (int option; (option = getopt(argc, argv, "w:a:")) != -1;) {
        if (option == 'w')
            read_window(optarg);
        else if (option == 'a')
            read_assumption(optarg);
        else
            refuse();
    }
    for (size_t i = 0; i < PROBED_CALLS; i++)
        options.is_chosen[i] = optind == argc;
    for (int i = optind; i < argc; i++)
        options.is_chosen[index_of(argv[i])] = true;
}

int main(int argc, char **argv)
{
    read_options(argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    last_deadline = clock_now() + TOTAL_LIMIT;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED || !run_facts()) {
        fputs("gpu_probe: the driver has not given its facts\n", stderr);
        return EXIT_FAILURE;
    }
    pid_t exporter = start_exporter();

    print_table();
    kill(exporter, SIGKILL);
    reap(exporter, clock_now() + SECOND);
    return totals.stricter || totals.unanswered ? EXIT_FAILURE : EXIT_SUCCESS;
}
