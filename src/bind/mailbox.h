/*
 * The library's side of qmp_device.h. Each part of the handle has a mailbox: two slots, with a word
 * for each that says when it has been filled, and one for when it has been emptied.
 *
 * Within a host, a send shares the mailbox of its receive, and the library takes no further part.
 * Otherwise each side has its own, and the progress loop is the proxy between them: it starts an
 * ordinary message for each slot. No copy by the GPU may be needed for that, since the program's
 * kernel may fill it. So the slots are in pinned memory, unless both sides have GPUDirect RDMA.
 */
#pragma once

#include "bind/binding.h"

#include <qmp_device.h>

struct mailbox {
    struct request *request; /* of the bound handle; it is not started any more */
    struct device *device;   /* NULL if it is for the host's threads */
    QMP_device_part_t view;

    /* What it owns of the memory that the view names. */
    struct block *on_gpu, *counts, *words, *slots;
    char *attached; /* shared memory of the host */
    size_t attached_bytes;
    struct export *export;
    struct import *import;

    /* For the proxy. */
    struct slot {
        struct handle *handle; /* NULL if the mailbox is shared */
        uint32_t round;
        bool is_running;
    } proxied[2];
    uint32_t next_round;

    /* A send's last message says how many rounds it has had, and that it has let go of the slots.
     */
    struct request *farewell;
    uint32_t last_round;

    uint32_t waiting_seen;
    uint64_t waiting_since, report_after;
};

struct mailboxes {
    struct binding *binding;
    struct completion completion;
    bool needs_proxy, is_on_gpu; /* until the program has freed the handle */
    struct list node;
    struct mailbox all[];
};

/* ---- mailbox.c ---- */

/*
 * For an idle, bound handle without empty messages. It returns when the partners have done the
 * same. They depend on it by then, so a failure ends the job.
 */
struct mailboxes *mailboxes_create(struct binding *binding);
void mailboxes_destroy(struct mailboxes *mailboxes);

/* ---- proxy.c ---- */

/* From now on until the handle is freed, the progress loop serves and watches them. */
void proxy_add(struct mailboxes *mailboxes);

/* The connections must be closed. */
void proxy_close(void);
