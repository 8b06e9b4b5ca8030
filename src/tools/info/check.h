/* qmp-info --check: tries the job's links and paths, and judges what all ranks have found. */
#pragma once

#include "findings.h"

struct check_limits {
    int64_t tolerance;     /* the percent by which a link may take longer than the median */
    int64_t min_bandwidth; /* between hosts, in bytes per second; or 0 */
};

struct bad_link {
    enum verdict verdict;
    struct link_end from, to;
    bool is_both_ways;
    unsigned links; /* of ranks, between these hosts */
    char detail[160];
};

struct check_note {
    enum note_kind kind;
    int rank;
    unsigned ranks;
    char host[HOST_NAME_BYTES];
    struct errmsg text;
};

/* Beside the findings, on rank 0. */
struct check {
    char date[32];
    double seconds;
    struct bad_link bad_links[FAULTS_MAX + SCOPES * SLOWEST_MAX];
    size_t bad_link_count;
    bool has_more_bad_links;
    struct check_note notes[NOTE_KINDS * NOTES_MAX];
    size_t note_count;
};

extern const char *const verdict_names[VERDICTS], *const note_names[NOTE_KINDS];

/* Every rank calls it, and rank 0 gets the result. It sets `problem` unless all is well. */
void check_job(struct check *check, const struct check_limits *limits, struct errmsg *problem);

void print_check(const struct check *check);
void write_check(const struct check *check);
