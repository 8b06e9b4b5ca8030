/*
 * What a check has found. Each rank has numbers, which are merged on their way to rank 0 and so
 * have the same size for any job, and the texts that those refer to, which rank 0 looks up as
 * needed.
 */
#pragma once

#include "base/counters.h"
#include "base/errmsg.h"
#include "base/log.h"

struct iface;

enum scope { BETWEEN_HOSTS, WITHIN_HOST, SCOPES };
enum verdict { VERDICT_DEAD, VERDICT_CORRUPT, VERDICT_SLOW, VERDICT_UNTESTED, VERDICTS };
enum note_kind { NOTE_ERROR, NOTE_WARNING, NOTE_SYSTEM, NOTE_KINDS };

enum { PATHS = 11, PATH_COUNTERS = 11, RATE_BUCKETS = 192 };
enum { FAULTS_MAX = 48, SLOWEST_MAX = 16, NOTES_MAX = 8 };

enum path_memory { PATH_SHARED, PATH_PRIVATE, PATH_DEVICE };

/* A kind of message, chosen so that it takes a way through the library that no other does. */
extern const struct path_kind {
    const char *name;
    size_t bytes, block; /* with a block, gaps of that length follow each */
    enum path_memory memory;
    bool sender_is_first;
} path_kinds[PATHS];

/* Those that tell the ways apart. */
extern const enum counter path_counters[PATH_COUNTERS];

/* A fault's step orders what has happened on a link, since the first fault causes later ones. */
enum { STEP_OF_SPEED = PATHS, STEP_OF_LIBRARY };

static inline unsigned fault_step(unsigned path, bool has_data_come)
{
    return 2 * path + has_data_come;
}

/* Of the data that `rank` was to get from `peer`. */
struct fault {
    uint32_t key; /* faults with the same one are merged */
    int32_t rank, peer;
    uint32_t links; /* 0 in an empty place */
    uint8_t rail, verdict, step, unused;
};

struct speed {
    float bytes_per_second; /* 0 in an empty place */
    int32_t rank, peer;
    uint32_t rail;
};

struct note {
    uint32_t key;   /* a hash of its text */
    int32_t rank;   /* the first that has it */
    uint32_t ranks; /* 0 in an empty place */
};

struct scope_findings {
    uint64_t links;
    struct path_findings {
        uint64_t messages; /* that have arrived intact */
        uint64_t counters[PATH_COUNTERS];
    } paths[PATHS];
    uint64_t latencies, latency_sum, latency_max; /* in nanoseconds */
    uint32_t rates[RATE_BUCKETS];                 /* a histogram */
    struct speed slowest[SLOWEST_MAX];            /* the slowest first */
};

struct findings {
    uint32_t hosts, ranks_with_gpus, ranks_with_collectives;
    uint32_t unlisted_faults, unlisted_notes, unused;
    struct scope_findings scopes[SCOPES];
    struct fault faults[FAULTS_MAX];
    struct note notes[NOTE_KINDS][NOTES_MAX];
};

/* This rank's; after findings_gather, on rank 0, the job's. */
extern struct findings findings;

/* From any thread. */
void findings_note(enum note_kind kind, const char *text);

/* Before init: the library's errors and warnings become notes. */
void findings_listen(void);

/* Whether the last of those errors has this text in it. */
bool findings_last_error_has(const char *text);

void findings_name_port(int peer, size_t rail, const struct iface *iface);
void findings_add_fault(struct fault fault);
void findings_add_speed(enum scope scope, struct speed speed);

/* Every rank calls it. */
void findings_gather(bool has_failed);

/* The rest is for rank 0, afterwards. A text that the rank does not have is "". */
struct link_end {
    int rank;
    char host[HOST_NAME_BYTES];
    char port[96];
    bool has_failed; /* the library had stopped there before all links were tried */
};

struct link_end findings_end(int rank, int peer, size_t rail);
void findings_text(const struct note *note, char host[HOST_NAME_BYTES], struct errmsg *text);

/* To within 5%; 0 if there is none. Of two, it is the faster, so that the slower stands out. */
double findings_median_rate(const struct scope_findings *scope);
