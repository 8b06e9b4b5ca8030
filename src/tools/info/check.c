#include "check.h"

#include "base/clock.h"
#include "device.h"
#include "gather.h"
#include "guard.h"
#include "job/job.h"
#include "job/lock.h"
#include "links.h"
#include "system.h"

#include <string.h>

/* So that a transport names a silent peer of a collective before the check gives up on it. */
enum { SECONDS_BEFORE_WARNING = SECONDS_FOR_AN_ANSWER - 2 };

/* Only for a stage that fails to keep its own. */
#define LAST_DEADLINE (40 * SECOND)

const char *const verdict_names[VERDICTS] = {"dead", "corrupt", "slow", "untested"};
const char *const note_names[NOTE_KINDS] = {"error", "warning", "system"};

/* ---- On every rank ---- */

/* An interface keeps its last error even if that was harmless, so the library has to have named it.
 */
static bool has_failed_towards(const struct iface *iface, int peer)
{
    return iface->err_rank == peer && findings_last_error_has(iface->err.text) &&
           findings_last_error_has(iface->device);
}

static void note_failed_link(const struct links *links)
{
    for (const struct link *link = links->items; link < links->items + links->count; link++)
        for (size_t rail = 0; rail < link->rail_count; rail++)
            if (has_failed_towards(link->rails[rail], link->peer))
                link_note_fault(link, rail, VERDICT_DEAD, fault_step(STEP_OF_LIBRARY, false));
}

static bool has_carried_data(const struct links *links, const struct iface *iface)
{
    for (const struct link *link = links->items; link < links->items + links->count; link++)
        for (size_t rail = 0; rail < link->rail_count; rail++)
            if (link->rails[rail] == iface && (!rail || link->is_striped || link->is_dead))
                return true;
    return false;
}

static void note_untried_ports(const struct links *links)
{
    struct errmsg text;

    for (size_t i = 0; i < job.iface_count; i++) {
        if (!job.ifaces[i]->transport->ports || has_carried_data(links, job.ifaces[i]))
            continue;
        errmsg_set(&text, "the check has sent nothing from this rank through its port %s",
                   job.ifaces[i]->device);
        findings_note(NOTE_WARNING, text.text);
    }
}

/* Its deadlines count from the fence. */
static void run_stage(void (*stage)(void *argument), void *argument, uint64_t time)
{
    struct errmsg text;

    gather_fence();
    if (guard_run(stage, argument, clock_now() + time) != GUARD_LATE)
        return;
    errmsg_set(&text, "%s has not ended within %d seconds",
               collective_under_way ? collective_under_way : "the check of the links",
               (int)(time / SECOND));
    findings_note(NOTE_ERROR, text.text);
}

static void try_everything(void)
{
    static struct links links;
    struct errmsg system;

    links_choose(&links);
    if ((findings.hosts = links.local_rank == 0)) {
        describe_system(&system);
        findings_note(NOTE_SYSTEM, system.text);
    }
    device_open(links.local_rank);
    lock_acquire();
    if (job.settings.connect_timeout > SECONDS_BEFORE_WARNING)
        job.settings.connect_timeout = SECONDS_BEFORE_WARNING;
    lock_release();
    run_stage(paths_try, &links, LAST_DEADLINE);
    run_stage(speeds_measure, &links, LAST_DEADLINE);
    bool has_failed = guard_has_lost_library();

    if (!has_failed)
        note_untried_ports(&links);
    run_stage(collectives_try, NULL, SECONDS_FOR_AN_ANSWER * SECOND);
    gather_fence();
    if (guard_has_lost_library())
        note_failed_link(&links);
    findings_gather(has_failed);
}

/* ---- On rank 0 ---- */

static bool are_same_ranks(const struct fault *a, const struct fault *b)
{
    return (a->rank == b->rank && a->peer == b->peer) || (a->rank == b->peer && a->peer == b->rank);
}

/* When one end gives up on a link, the other waits in vain for its next message. */
static bool is_consequence(const struct fault *fault)
{
    for (const struct fault *other = findings.faults; other < findings.faults + FAULTS_MAX; other++)
        if (other->links && other->verdict == VERDICT_DEAD && fault->verdict == VERDICT_DEAD &&
            are_same_ranks(fault, other) &&
            (other->step / 2 == STEP_OF_LIBRARY
                 ? fault->step / 2 != STEP_OF_LIBRARY
                 : fault->step / 2 != STEP_OF_LIBRARY && other->step < fault->step))
            return true;
    return false;
}

static bool is_same_end(const struct link_end *a, const struct link_end *b)
{
    return a->rank == b->rank && strcmp(a->port, b->port) == 0;
}

static void add_bad_link(struct check *check, const struct bad_link *link)
{
    for (struct bad_link *other = check->bad_links;
         other < check->bad_links + check->bad_link_count; other++) {
        if (other->verdict == link->verdict && link->verdict != VERDICT_SLOW &&
            is_same_end(&other->from, &link->to) && is_same_end(&other->to, &link->from)) {
            other->is_both_ways = true;
            return;
        }
    }
    check->bad_links[check->bad_link_count++] = *link;
}

static void judge_fault(struct check *check, const struct fault *fault)
{
    struct bad_link link = {fault->verdict, findings_end(fault->peer, fault->rank, fault->rail),
                            findings_end(fault->rank, fault->peer, fault->rail),
                            .links = fault->links};
    unsigned path = fault->step / 2;
    const char *kind = path < PATHS ? path_kinds[path].name : "timed";

    if (path == STEP_OF_LIBRARY) {
        snprintf(link.detail, sizeof link.detail, "the transport has reported an error");
    } else if (fault->verdict == VERDICT_CORRUPT) {
        snprintf(link.detail, sizeof link.detail, "wrong bytes in a message (%s)", kind);
    } else if (link.from.has_failed && link.to.port[0]) {
        link.verdict = VERDICT_UNTESTED;
        snprintf(link.detail, sizeof link.detail, "rank %d has stopped after an error",
                 fault->peer);
    } else {
        snprintf(link.detail, sizeof link.detail, "a message has not come through (%s)", kind);
    }
    add_bad_link(check, &link);
}

static void judge_speeds(struct check *check, enum scope scope, const struct check_limits *limits)
{
    const struct speed *slowest = findings.scopes[scope].slowest;
    double median = findings_median_rate(&findings.scopes[scope]);
    double least = median / (1 + (double)limits->tolerance / 100);
    size_t count = 0;

    /* Two cores may share a cache, or be on different sockets. */
    if (scope == WITHIN_HOST)
        least /= 2;
    else if ((double)limits->min_bandwidth > least)
        least = (double)limits->min_bandwidth;
    for (; count < SLOWEST_MAX && slowest[count].bytes_per_second > 0 &&
           slowest[count].bytes_per_second < least;
         count++) {
        const struct speed *speed = &slowest[count];
        struct bad_link link = {VERDICT_SLOW, findings_end(speed->peer, speed->rank, speed->rail),
                                findings_end(speed->rank, speed->peer, speed->rail), .links = 1};

        snprintf(link.detail, sizeof link.detail, "%.3g GB/s, where %.3g are expected",
                 speed->bytes_per_second / 1e9, (least > median ? least : median) / 1e9);
        add_bad_link(check, &link);
    }
    check->has_more_bad_links |= count == SLOWEST_MAX;
}

static void list_notes(struct check *check)
{
    for (enum note_kind kind = 0; kind < NOTE_KINDS; kind++) {
        for (size_t i = 0; i < NOTES_MAX && findings.notes[kind][i].ranks; i++) {
            const struct note *note = &findings.notes[kind][i];
            struct check_note *listed = &check->notes[check->note_count++];

            *listed = (struct check_note){kind, note->rank, note->ranks};
            findings_text(note, listed->host, &listed->text);
        }
    }
}

static void state_problem(const struct check *check, struct errmsg *problem)
{
    struct errmsg kinds = {""};

    for (enum verdict verdict = 0; verdict < VERDICTS; verdict++) {
        size_t count = 0;

        for (size_t i = 0; i < check->bad_link_count; i++)
            count += check->bad_links[i].verdict == verdict;
        if (count)
            errmsg_append(&kinds, "%s%zu %s", kinds.text[0] ? ", " : "", count,
                          verdict_names[verdict]);
    }
    if (kinds.text[0])
        errmsg_set(problem, "the check has found bad links: %s%s", kinds.text,
                   check->has_more_bad_links ? ", and more than it can list" : "");
    else if (findings.notes[NOTE_ERROR][0].ranks)
        errmsg_set(problem, "the check has met errors");
    else if (findings.notes[NOTE_WARNING][0].ranks) /* as of a port that init has found dead */
        errmsg_set(problem, "the links that were tried work, but there are warnings");
}

void check_job(struct check *check, const struct check_limits *limits, struct errmsg *problem)
{
    uint64_t start = clock_now();
    time_t date = time(NULL);

    try_everything();
    if (job.rank != 0)
        return;
    for (size_t i = 0; i < FAULTS_MAX && findings.faults[i].links; i++)
        if (!is_consequence(&findings.faults[i]))
            judge_fault(check, &findings.faults[i]);
    check->has_more_bad_links = findings.unlisted_faults > 0;
    for (enum scope scope = 0; scope < SCOPES; scope++)
        judge_speeds(check, scope, limits);
    list_notes(check);
    state_problem(check, problem);
    strftime(check->date, sizeof check->date, "%FT%TZ", gmtime(&date));
    check->seconds = (double)(clock_now() - start) / (double)SECOND;
}
