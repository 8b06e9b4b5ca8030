/*
 * Device memory that a rank of the same host maps. An export lasts while a send needs it, or while
 * its segment is in the pool. Then the exporter sends IPC_CLOSE, and the importer unmaps it and
 * sends IPC_CLOSE_ACK; only after that does a segment go back to the driver.
 *
 * Mapping and unmapping synchronize, so the frames only say what is wanted. A thread of the program
 * does it later, in imports_update.
 */
#pragma once

#include "device/memory.h"
#include "peer/peer.h"

/* The key of an RTS from device memory. */
struct ipc_key {
    uint64_t serial; /* of the export; 0 within a process */
    uint64_t start, bytes;
    union {
        struct gpu_export export;
        uint64_t own_gpu; /* within a process */
    };
};

/* Whether these bytes lie in the key's allocation. */
static inline bool ipc_key_covers(const struct ipc_key *key, uint64_t offset, uint64_t bytes)
{
    return offset <= key->bytes && bytes <= key->bytes - offset;
}

/* For a key of this process. NULL for another GPU, since a kernel cannot read that memory. */
static inline char *ipc_key_address_on(const struct ipc_key *key, const struct gpu *gpu)
{
    return key->own_gpu == (uintptr_t)gpu ? (char *)(uintptr_t)key->start : NULL;
}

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
    struct ipc_key key;
    struct gpu *gpu; /* NULL in the record of an IPC_CLOSE that is still to be answered */
    char *start;
    enum import_state {
        IMPORT_UNMAPPED,
        IMPORT_WANTED,
        IMPORT_CHANGING, /* a thread is in the driver for it */
        IMPORT_MAPPED,
        IMPORT_REFUSED,
    } state;
    size_t users;
    bool is_closed;
    struct list node;
};

/* After devices_begin_sync. NULL, with an error, if the memory cannot be shared. */
struct export *export_acquire(struct peer *peer, const struct gpu_memory *memory,
                              struct errmsg *err);
void export_release(struct export *export);

/* It is wanted from now on, unless it is mapped or has been refused. */
struct import *import_acquire(struct peer *peer, struct gpu *gpu, const struct ipc_key *key);
void import_release(struct import *import);

void ipc_on_close(struct peer *peer, const struct frame *frame);
void ipc_on_close_ack(struct peer *peer, const struct frame *frame);

bool imports_need_update(void);
bool imports_are_wanted(void);

/* After devices_begin_sync: unmaps what is closed, and maps what is wanted. */
void imports_update(void);

/* Sends the frames that are due at once, so that a peer need not wait for our next call. */
void ipc_cache_flush(void);

/* The first comes before the launcher's last barrier, and the second when no request is left. */
void imports_close(void);
void ipc_cache_close(void);
