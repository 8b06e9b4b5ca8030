/* The result of a check, as text and as JSON. */
#include "check.h"

#include "job/job.h"
#include "tools/json_writer.h"

#include <inttypes.h>

static const char *const scope_titles[SCOPES] = {"Between hosts", "Within hosts"};
static const char *const scope_keys[SCOPES] = {"between_hosts", "within_hosts"};

static double mean_latency(const struct scope_findings *scope)
{
    return (double)scope->latency_sum / (double)scope->latencies / 1e3;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static bool was_tried(unsigned path)
{
    return path_kinds[path].memory != PATH_DEVICE || findings.ranks_with_gpus;
}

/* ---- Text ---- */

static void print_scope(enum scope which)
{
    const struct scope_findings *scope = &findings.scopes[which];

    printf("\n%s: %" PRIu64 " link%s\n", scope_titles[which], scope->links, plural(scope->links));
    if (!scope->links)
        return;
    if (scope->latencies)
        printf("  %-24s mean %.2f us, longest %.2f us\n", "latency", mean_latency(scope),
               (double)scope->latency_max / 1e3);
    if (scope->slowest[0].bytes_per_second > 0)
        printf("  %-24s median about %.3g GB/s, lowest %.3g GB/s\n",
               which == BETWEEN_HOSTS ? "rate of a port" : "rate",
               findings_median_rate(scope) / 1e9, scope->slowest[0].bytes_per_second / 1e9);
    for (unsigned path = 0; path < PATHS; path++) {
        if (!was_tried(path))
            continue;
        printf("  %-24s %" PRIu64 " intact", path_kinds[path].name, scope->paths[path].messages);
        for (size_t i = 0; i < PATH_COUNTERS; i++)
            if (scope->paths[path].counters[i])
                printf(", %s %" PRIu64, counter_names[path_counters[i]],
                       scope->paths[path].counters[i]);
        putchar('\n');
    }
}

static void print_end(const struct link_end *end)
{
    printf("%s (%s, rank %d)", end->host, end->port[0] ? end->port : "no port", end->rank);
}

static void print_bad_link(const struct bad_link *link)
{
    printf("  %-11s %s ", verdict_names[link->verdict], link->is_both_ways ? "between" : "from");
    print_end(&link->from);
    printf(link->is_both_ways ? " and " : " to ");
    print_end(&link->to);
    if (link->links > 1)
        printf(", and %u more such link%s", link->links - 1, plural(link->links - 1));
    printf(": %s\n", link->detail);
}

void print_check(const struct check *check)
{
    printf("\nCheck of %d rank%s on %u host%s, at %s, in %.1f s\n", job.size,
           plural((uint64_t)job.size), findings.hosts, plural(findings.hosts), check->date,
           check->seconds);
    printf("  %-11s %u of the ranks\n", "with a GPU", findings.ranks_with_gpus);
    printf("  %-11s right on %u of the ranks\n", "collectives", findings.ranks_with_collectives);
    for (const struct check_note *note = check->notes; note < check->notes + check->note_count;
         note++) {
        printf("  %-11s ", note_names[note->kind]);
        if (note->kind != NOTE_SYSTEM)
            printf("rank %d on ", note->rank);
        printf("%s", note->host);
        if (note->ranks > 1)
            printf(" and %u more", note->ranks - 1);
        printf(": %s\n", note->text.text);
    }
    if (findings.unlisted_notes)
        printf("  %u more such lines are left out\n", findings.unlisted_notes);
    for (enum scope scope = 0; scope < SCOPES; scope++)
        print_scope(scope);
    if (check->bad_link_count)
        printf("\nBad links\n");
    for (size_t i = 0; i < check->bad_link_count; i++)
        print_bad_link(&check->bad_links[i]);
}

/* ---- JSON ---- */

static void write_scope(enum scope which)
{
    const struct scope_findings *scope = &findings.scopes[which];

    json_open(scope_keys[which], '{');
    json_integer("links", (int64_t)scope->links);
    if (scope->latencies) {
        json_number("mean_latency_us", mean_latency(scope));
        json_number("max_latency_us", (double)scope->latency_max / 1e3);
    }
    if (scope->slowest[0].bytes_per_second > 0) {
        json_number("median_bytes_per_s", findings_median_rate(scope));
        json_number("min_bytes_per_s", scope->slowest[0].bytes_per_second);
    }
    json_open("paths", '{');
    for (unsigned path = 0; path < PATHS && scope->links; path++) {
        if (!was_tried(path))
            continue;
        json_open(path_kinds[path].name, '{');
        json_integer("intact", (int64_t)scope->paths[path].messages);
        for (size_t i = 0; i < PATH_COUNTERS; i++)
            if (scope->paths[path].counters[i])
                json_integer(counter_names[path_counters[i]],
                             (int64_t)scope->paths[path].counters[i]);
        json_close('}');
    }
    json_close('}');
    json_close('}');
}

static void write_end(const char *key, const struct link_end *end)
{
    json_open(key, '{');
    json_integer("rank", end->rank);
    json_text("host", end->host);
    json_text("port", end->port[0] ? end->port : NULL);
    json_close('}');
}

void write_check(const struct check *check)
{
    json_open("check", '{');
    json_text("date", check->date);
    json_number("seconds", check->seconds);
    json_integer("hosts", findings.hosts);
    json_integer("ranks_with_gpus", findings.ranks_with_gpus);
    json_integer("ranks_with_right_collectives", findings.ranks_with_collectives);
    for (enum scope scope = 0; scope < SCOPES; scope++)
        write_scope(scope);
    json_open("bad_links", '[');
    for (const struct bad_link *link = check->bad_links;
         link < check->bad_links + check->bad_link_count; link++) {
        json_open(NULL, '{');
        json_text("verdict", verdict_names[link->verdict]);
        write_end("from", &link->from);
        write_end("to", &link->to);
        json_flag("both_ways", link->is_both_ways);
        json_integer("links", link->links);
        json_text("detail", link->detail);
        json_close('}');
    }
    json_close(']');
    json_flag("has_more_bad_links", check->has_more_bad_links);
    json_open("notes", '[');
    for (const struct check_note *note = check->notes; note < check->notes + check->note_count;
         note++) {
        json_open(NULL, '{');
        json_text("kind", note_names[note->kind]);
        json_integer("rank", note->rank);
        json_text("host", note->host);
        json_integer("ranks", note->ranks);
        json_text("text", note->text.text);
        json_close('}');
    }
    json_close(']');
    json_integer("unlisted_notes", findings.unlisted_notes);
    json_close('}');
}
