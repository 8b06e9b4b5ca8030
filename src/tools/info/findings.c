#include "findings.h"

#include "base/crc32c.h"
#include "gather.h"
#include "job/job.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#define LOWEST_RATE 65536.0

#define BUCKETS_PER_DOUBLING 8

enum { OWN_NOTES_MAX = 3 };

_Static_assert(sizeof(struct findings) <= GATHER_BYTES_MAX, "they can be gathered");

struct findings findings;

/* This rank's texts, as lines of the form "\nNAME TEXT". */
static char texts[GATHER_BYTES_MAX];
static unsigned round_of_texts;
static bool is_gathered;
static char last_error[1024];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* of the texts and the notes */

static PRINTF_LIKE(1, 2) void add_text(const char *format, ...)
{
    size_t length = strlen(texts);
    va_list values;

    va_start(values, format);
    vsnprintf(texts + length, sizeof texts - length, format, values);
    va_end(values);
}

static void add_note(struct findings *all, enum note_kind kind, struct note note)
{
    struct note *place = all->notes[kind], *end = place + NOTES_MAX;

    while (place < end && place->ranks && place->key != note.key)
        place++;
    if (place == end)
        all->unlisted_notes += note.ranks;
    else if (place->ranks)
        place->ranks += note.ranks;
    else
        *place = note;
}

void findings_note(enum note_kind kind, const char *text)
{
    uint32_t key = crc32c(0, text, strlen(text));
    size_t count = 0;

    pthread_mutex_lock(&mutex);
    while (findings.notes[kind][count].ranks && findings.notes[kind][count].key != key &&
           count < OWN_NOTES_MAX)
        count++;
    if (!is_gathered && count < OWN_NOTES_MAX && !findings.notes[kind][count].ranks) {
        findings.notes[kind][count] = (struct note){key, job.rank, 1};
        add_text("\n%08x %.*s", key, (int)min_size(strcspn(text, "\n"), sizeof(struct errmsg)),
                 text);
    }
    pthread_mutex_unlock(&mutex);
}

static void on_line(const char *kind, const char *text)
{
    if (strstr(kind, "warning"))
        findings_note(NOTE_WARNING, text);
    if (!strstr(kind, "error"))
        return;
    findings_note(NOTE_ERROR, text);
    pthread_mutex_lock(&mutex);
    snprintf(last_error, sizeof last_error, "%s", text);
    pthread_mutex_unlock(&mutex);
}

bool findings_last_error_has(const char *text)
{
    pthread_mutex_lock(&mutex);
    bool has_it = *text && strstr(last_error, text);

    pthread_mutex_unlock(&mutex);
    return has_it;
}

void findings_listen(void)
{
    log_listener = on_line;
}

/* Half the room is kept for notes. Only a rank with hundreds of links lacks some names. */
void findings_name_port(int peer, size_t rail, const struct iface *iface)
{
    const char *transport = iface->transport->name;
    bool has_name = strcmp(iface->device, transport) != 0 && !iface->transport->map;

    pthread_mutex_lock(&mutex);
    if (strlen(texts) < sizeof texts / 2)
        add_text("\n%d.%zu %s%s%s", peer, rail, transport, has_name ? " " : "",
                 has_name ? iface->device : "");
    pthread_mutex_unlock(&mutex);
}

/* Both ends of a link come to name the same pair of ranks. */
static int64_t pair_of(const struct fault *fault)
{
    return fault->rank < fault->peer ? (int64_t)fault->rank * job.size + fault->peer
                                     : (int64_t)fault->peer * job.size + fault->rank;
}

static void add_fault(struct findings *all, struct fault fault)
{
    struct fault *place = all->faults, *end = place + FAULTS_MAX;

    while (place < end && place->links && place->key != fault.key)
        place++;
    if (place == end) {
        all->unlisted_faults += fault.links;
        return;
    }
    uint32_t links = place->links + fault.links;

    if (!place->links || pair_of(&fault) < pair_of(place))
        *place = fault;
    place->links = links;
}

void findings_add_fault(struct fault fault)
{
    add_fault(&findings, fault);
}

static void add_to_slowest(struct speed slowest[SLOWEST_MAX], struct speed speed)
{
    for (size_t i = 0; i < SLOWEST_MAX && speed.bytes_per_second > 0; i++) {
        struct speed listed = slowest[i];

        if (listed.bytes_per_second > 0 && listed.bytes_per_second <= speed.bytes_per_second)
            continue;
        slowest[i] = speed;
        speed = listed;
    }
}

void findings_add_speed(enum scope scope, struct speed speed)
{
    double bucket = BUCKETS_PER_DOUBLING * log2(speed.bytes_per_second / LOWEST_RATE);

    findings.scopes[scope].rates[(size_t)fmin(fmax(bucket, 0), RATE_BUCKETS - 1)]++;
    add_to_slowest(findings.scopes[scope].slowest, speed);
}

double findings_median_rate(const struct scope_findings *scope)
{
    uint64_t all = 0, below = 0;

    for (size_t i = 0; i < RATE_BUCKETS; i++)
        all += scope->rates[i];
    for (size_t i = 0; i < RATE_BUCKETS; i++)
        if (2 * (below += scope->rates[i]) > all)
            return fmax(LOWEST_RATE * exp2(((double)i + 0.5) / BUCKETS_PER_DOUBLING),
                        scope->slowest[0].bytes_per_second);
    return 0;
}

static void merge_scope(struct scope_findings *all, const struct scope_findings *other)
{
    all->links += other->links;
    for (size_t path = 0; path < PATHS; path++) {
        all->paths[path].messages += other->paths[path].messages;
        for (size_t i = 0; i < PATH_COUNTERS; i++)
            all->paths[path].counters[i] += other->paths[path].counters[i];
    }
    all->latencies += other->latencies;
    all->latency_sum += other->latency_sum;
    all->latency_max = max_size(all->latency_max, other->latency_max);
    for (size_t i = 0; i < RATE_BUCKETS; i++)
        all->rates[i] += other->rates[i];
    for (size_t i = 0; i < SLOWEST_MAX; i++)
        add_to_slowest(all->slowest, other->slowest[i]);
}

static void merge(void *value, const void *other_value)
{
    struct findings *all = value;
    const struct findings *other = other_value;

    all->hosts += other->hosts;
    all->ranks_with_gpus += other->ranks_with_gpus;
    all->ranks_with_collectives += other->ranks_with_collectives;
    all->unlisted_faults += other->unlisted_faults;
    all->unlisted_notes += other->unlisted_notes;
    for (size_t scope = 0; scope < SCOPES; scope++)
        merge_scope(&all->scopes[scope], &other->scopes[scope]);
    for (size_t i = 0; i < FAULTS_MAX && other->faults[i].links; i++)
        add_fault(all, other->faults[i]);
    for (enum note_kind kind = 0; kind < NOTE_KINDS; kind++)
        for (size_t i = 0; i < NOTES_MAX && other->notes[kind][i].ranks; i++)
            add_note(all, kind, other->notes[kind][i]);
}

void findings_gather(bool has_failed)
{
    static char all[sizeof texts + 2 * (size_t)HOST_NAME_BYTES];

    pthread_mutex_lock(&mutex);
    is_gathered = true;
    pthread_mutex_unlock(&mutex);
    snprintf(all, sizeof all, "\nhost %s%s%s", host_name(), has_failed ? "\nfailed yes" : "",
             texts);
    round_of_texts = gather_publish(all, min_size(strlen(all), sizeof texts - 1));
    gather_merged(&findings, sizeof findings, merge);
}

static void find_text(int rank, const char *name, char *text, size_t room)
{
    static char its_texts[sizeof texts];
    static int owner = -1;
    char start[32];

    if (rank != owner)
        gather_look_up(round_of_texts, owner = rank, its_texts, sizeof its_texts - 1);
    snprintf(start, sizeof start, "\n%s ", name);
    const char *found = strstr(its_texts, start);

    found = found ? found + strlen(start) : "";
    snprintf(text, room, "%.*s", (int)strcspn(found, "\n"), found);
}

struct link_end findings_end(int rank, int peer, size_t rail)
{
    struct link_end end = {rank};
    char name[24], answer[4];

    snprintf(name, sizeof name, "%d.%u", peer, (unsigned)rail);
    find_text(rank, name, end.port, sizeof end.port);
    find_text(rank, "host", end.host, sizeof end.host);
    find_text(rank, "failed", answer, sizeof answer);
    end.has_failed = answer[0] != '\0';
    return end;
}

void findings_text(const struct note *note, char host[HOST_NAME_BYTES], struct errmsg *text)
{
    char name[16];

    snprintf(name, sizeof name, "%08x", note->key);
    find_text(note->rank, name, text->text, sizeof text->text);
    find_text(note->rank, "host", host, HOST_NAME_BYTES);
}
