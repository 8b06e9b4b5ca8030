#include "habits.h"

#include "base/parse.h"

#include <stdio.h>
#include <string.h>

/* Where the two tools give one letter different meanings, the advice answers both. */
static const struct habit {
    const char *spellings; /* with spaces between them */
    const char *advice;
} habits[] = {
    {"-m --mtu", "QMP always uses the port's MTU, and -s MIN:MAX sweeps over sizes"},
    {"-q --qp --mr-per-qp",
     "QMP chooses its queue pairs: start more ranks for more, or set QMP_VERBS_RAILS"},
    {"-c --connection", "messages always go over RC"},
    {"-d --accelerator --use-cuda --use-cuda-bus-id --use-cuda-dmabuf --cuda-mem-type --use-rocm "
     "--use-neuron --use-hl --use-mlu --use-musa --use-opencl --use-data-direct",
     "for a CUDA GPU, the only kind that QMP drives, use qmp-perf --memory device"},
    {"-i", "-i is the adapter's port, as in perftest, and -n gives the iterations"},
    {"-x --warmup --perform-warm-up --margin --validation-warmup",
     "every row warms up by itself, and -x is the GID index, as in perftest"},
    {"-f --full", "every row warms up by itself, and has its minimum, maximum and iterations"},
    {"-p --port --num-pairs --server --client --ipv6 --ipv6-addr --bind-source-ip --comm-rdma-cm",
     "the launcher starts and connects the ranks, as in srun -N 2 -n 2, and each two form a pair"},
    {"-z --tail-lat -H --report-histogram -U --report-unsorted -C --report-cycles",
     "the launcher connects the ranks, and a row of times has percentiles in microseconds"},
    {"-W --report-counters --cpu-util -P --papi",
     "-W is the window, as in OSU, and QMP_STATISTICS prints the library's counters"},
    {"-S --sl", "set QMP_VERBS_SERVICE_LEVEL"},
    {"-u --qp-timeout", "set QMP_VERBS_TIMEOUT for a queue pair's timeout"},
    {"--retry-count", "set QMP_VERBS_RETRIES"},
    {"--pkey-index", "set QMP_VERBS_PKEY to the key itself"},
    {"-T --tos --tclass --type", "set QMP_VERBS_TRAFFIC_CLASS for a type of service; "
                                 "for a type of data, name a test such as sum-float"},
    {"-O --dualport --report-per-port", "set QMP_VERBS_RAILS=2 to use two ports"},
    {"-I --inline-size -Q --cq-mod -r --rx-depth -o --outs --use-srq --recv-post-list",
     "QMP sizes its own queues, and -t gives the messages in flight"},
    {"-e --events -X --vector", "a wait polls; QMP_WORKER_WAKEUP lets a progress thread sleep"},
    {"-N --noPeak --report-both --print-rate",
     "a row always has the peak, the average and the message rate"},
    {"--out-json --out-json-file --output", "use --json FILE or --csv FILE"},
    {"-G --graph", "qmp-perf-compare --svg FILE plots the results"},
    {"-w --limit-bw -y --limit-msgrate", "qmp-perf links takes --min-bw and --max-lat"},
    {"--run-infinitely", "give -D a long time"},
    {"--data-validation", "use --verify"},
    {"--reversed", "use -b, or give the launcher the hosts in the other order"},
    {"--use-hugepages --odp --mmap --buffer-num", "qmp-perf --memory chooses the kind of memory"},
    {"-D --ddt", "-D is the time for each row, and qmp-perf --block makes messages strided"},
    {"-M --mem-limit", "-s and -t bound the memory"},
    {"--pin-cores --numa-node", "the launcher binds the ranks"},
};

static bool is_listed(const char *word, const char *list, bool (*match)(const char *, const char *))
{
    for (char item[32]; list;)
        if (parse_next_item(&list, " ", item, sizeof item) && match(word, item))
            return true;
    return false;
}

void habit_advise(const char *spelling, struct errmsg *err)
{
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (is_listed(spelling, habits[i].spellings, options_are_spelt_alike))
            errmsg_append(err, "; %s", habits[i].advice);
}

/* The ends that OSU takes for granted. */
void habit_complete_sizes(const char *text, char *sizes, size_t room)
{
    const char *colon = strchr(text, ':');

    snprintf(sizes, room, "%s%s%s",
             !colon          ? "1:"
             : colon == text ? "1"
                             : "",
             text, colon && !colon[1] ? "4M" : "");
}

bool habit_is_mtu(const char *text)
{
    return is_listed(text, "256 512 1024 2048 4096", parse_is_word);
}

bool habit_is_connection(const char *word)
{
    return is_listed(word, "RC UC UD XRC DC SRD", parse_is_word);
}

bool habit_is_accelerator(const char *word)
{
    return is_listed(word, "cuda managed openacc rocm sycl", parse_is_word);
}

bool habit_is_placement(const char *word)
{
    return is_listed(word, "H D M MD MH", options_are_spelt_alike);
}

const char *habit_meaning_in_osu(char letter)
{
    switch (letter) {
    case 'i':
        return "the iterations, which are -n here";
    case 'x':
        return "the warm-up, which every row does by itself";
    case 't':
        return "a number of threads or of test calls, which no test here has";
    default:
        return NULL;
    }
}
