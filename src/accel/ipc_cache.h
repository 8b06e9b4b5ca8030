/*
 * Device memory that a rank of the same host maps. An export lasts while a send needs it, or while
 * its segment is in the pool. Then the exporter sends IPC_CLOSE, and the importer unmaps it and
 * sends IPC_CLOSE_ACK; only after that does a segment go back to the driver.
 */
#pragma once

#include "accel/memory.h"
#include "peer/peer.h"

/* The key of an RTS from device memory. */
struct ipc_key {
    uint64_t serial; /* of the export; 0 within a process */
    uint64_t start, bytes;
    struct gpu_export export;
};

struct export
{
    struct ipc_key key;
    struct peer *peer;
    uint64_t memory_id;
    struct segment *segment; /* held; NULL outside the pool */
    size_t users;
    enum { EXPORT_LIVE, EXPORT_TO_CLOSE, EXPORT_CLOSING } state;
    struct list node;
};

struct import {
    struct peer *peer;
    uint64_t serial;
    struct gpu *gpu;
    char *start; /* NULL if it is not mapped */
    size_t users;
    bool is_refused, deserves_retry, is_closed;
    struct list node;
};

/* NULL, with an error, if the memory cannot be shared. */
struct export *export_acquire(struct peer *peer, const struct gpu_memory *memory,
                              struct errmsg *err);
void export_release(struct export *export);

/* NULL if it cannot be mapped; the first time, that is said at verbosity 2. */
struct import *import_acquire(struct peer *peer, struct gpu *gpu, const struct ipc_key *key);

static inline void import_release(struct import *import)
{
    import->users--;
}

void ipc_on_close(struct peer *peer, const struct frame *frame);
void ipc_on_close_ack(struct peer *peer, const struct frame *frame);

bool ipc_cache_has_work(void);

/* At once, so that a peer need not wait for our next call to unmap what the program has freed. */
void ipc_cache_flush(void);

/* Imports are closed before the launcher's last barrier, and exports after it. */
void imports_close(void);
void exports_close(void);
