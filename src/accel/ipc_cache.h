/*
 * Device memory that a rank of the same host maps. An export lasts while a send needs it, or while
 * its segment is in the pool. Then the exporter REVOKEs it, and the importer unmaps it and says
 * UNMAPPED; only after that does a segment go back to the driver.
 */
#pragma once

#include "accel/memory.h"
#include "peer/peer.h"

/* The key of an offer from device memory. */
struct device_key {
    uint64_t serial; /* of the export; 0 within a process */
    uint64_t start, bytes;
    struct gpu_export export;
};

struct export
{
    struct device_key key;
    struct peer *peer;
    uint64_t memory_id;
    struct segment *segment; /* held; NULL outside the pool */
    size_t users;
    enum { EXPORT_LIVE, EXPORT_TO_REVOKE, EXPORT_REVOKED } state;
    struct list node;
};

struct import {
    struct peer *peer;
    uint64_t serial;
    struct gpu *gpu;
    char *start; /* NULL if it is not mapped */
    size_t users;
    bool is_refused, deserves_retry, is_revoked;
    struct list node;
};

/* NULL, with a fault, if the memory cannot be shared. */
struct export *export_acquire(struct peer *peer, const struct gpu_memory *memory,
                              struct errmsg *err);
void export_release(struct export *export);

/* NULL if it cannot be mapped; the first time, that is said at verbosity 2. */
struct import *import_acquire(struct peer *peer, struct gpu *gpu, const struct device_key *key);

void sharing_tell_of_staging(struct peer *peer, const char *cause);

static inline void import_release(struct import *import)
{
    import->users--;
}

void sharing_on_revoke(struct peer *peer, const struct frame *frame);
void sharing_on_unmapped(struct peer *peer, const struct frame *frame);

/* Whether sharing_advance has something to do. */
extern bool sharing_has_work;

void sharing_advance(void);

/* Imports go before the ranks' last meeting, and exports after it. */
void imports_close(void);
void exports_close(void);
