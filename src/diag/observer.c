#include "diag/observer.h"

#include "base/crc32c.h"
#include "base/heap.h"
#include "diag/checksum.h"
#include "diag/stats.h"

#include <qmp.h>

static struct request_notes *notes;
static size_t note_count;

struct request_notes *notes_of(const struct request *request)
{
    if (slab_index(request) >= note_count) {
        note_count = 2 * (size_t)slab_capacity(&requests);
        if (!(notes = heap_resize(notes, note_count, sizeof *notes)))
            fatal(QMP_NOMEM_ERR, "out of memory for the statistics or checks of a message");
    }
    return &notes[slab_index(request)];
}

static void on_start(struct request *request)
{
    if (stats_are_on)
        stats_on_start(request);
    if (job.settings.checksum && request->is_send && !checksum_is_staged(request))
        checksum_send(request, checksum_of(request, request->layout.bytes));
}

static void on_staged(struct request *request, size_t offset, const void *data, size_t bytes)
{
    if (!job.settings.checksum || !checksum_is_staged(request))
        return;
    uint32_t *sum = &notes_of(request)->staged_sum;

    *sum = crc32c(offset ? *sum : checksum_of(request, 0), data, bytes);
    if (request->is_send && offset + bytes == request->layout.bytes)
        checksum_send(request, *sum);
}

static void on_complete(struct request *request, enum data_path path)
{
    if (request->flags & REQUEST_INTERNAL)
        return;
    if (job.settings.checksum && !request->is_send)
        checksum_verify(request, checksum_is_staged(request) && request->length
                                     ? notes_of(request)->staged_sum
                                     : checksum_of(request, request->length));
    if (stats_are_on)
        stats_on_complete(request, path);
}

bool observer_open(struct errmsg *err)
{
    if (!stats_open(err))
        return false;
    observer = (struct observer){.on_stall = stall_report};
    if (stats_are_on || job.settings.checksum)
        observer = (struct observer){on_start, on_complete, stall_report, on_staged};
    return true;
}

void observer_close(void)
{
    stats_close();
    free(notes);
    notes = NULL;
    note_count = 0;
}
