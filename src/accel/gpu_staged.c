#include "accel/gpu_request.h"

#include "accel/progress.h"
#include "base/counters.h"
#include "job/job.h"
#include "proto/proto.h"

struct list active_residents = LIST_EMPTY_AT(active_residents);

static bool has_reached_mark(const struct resident *resident)
{
    return gpus->query_event(resident->mirror.gpu,
                             resident->message->is_send ? QUEUE_OUT : QUEUE_IN, resident->mark);
}

static void await_queue(struct resident *resident, enum resident_phase phase)
{
    resident->mark =
        gpus->record_event(resident->mirror.gpu, resident->message->is_send ? QUEUE_OUT : QUEUE_IN);
    resident->phase = phase;
}

static void launch(struct resident *resident)
{
    device_work.late_starts -= list_is_linked(&resident->gate.node);
    list_remove(&resident->gate.node);
    resident->phase = RESIDENT_LAUNCHED;
    message_launch(resident->message);
}

static void end(struct resident *resident)
{
    resident->phase = RESIDENT_IDLE;
    list_remove(&resident->in_active);
    resident->message->completion->pending--;
}

void resident_prepare(struct message *message)
{
    struct resident *resident = message->resident;

    resident_check_identity(resident);
    mirror_reset(&resident->mirror);
    if (message->is_send)
        mirror_pack(&resident->mirror);
    else
        message->completion->unlanded += resident->mirror.packing != NULL;
}

static void start_send(struct resident *resident)
{
    struct mirror *mirror = &resident->mirror;
    bool has_shortcut = resident_has_shortcut(resident);

    if (!has_shortcut)
        mirror_stage_out(mirror);
    if (has_shortcut ? !mirror->packing : mirror_piece_count(mirror) > 1) {
        launch(resident);
        return;
    }
    await_queue(resident, has_shortcut ? RESIDENT_PACKING : RESIDENT_STAGING);
    message_gate(resident->message, &resident->gate);
    device_work.late_starts++;
}

void resident_start(struct message *message)
{
    struct resident *resident = message->resident;

    message->completion->pending++; /* beside the message's own */
    list_append(&active_residents, &resident->in_active);
    if (message->is_send) {
        start_send(resident);
        return;
    }
    resident->is_on_device = resident->has_shown_device = false;
    message->is_placed = false;
    message->accepted_bytes = message->moved = 0;
    launch(resident);
}

/* ---- The hooks ---- */

static bool is_long_enough_for_the_adapter(const struct message *message, size_t bytes)
{
    return bytes >= peer_capabilities(message->peer)->device_bytes_min;
}

/* A sender cuts its puts as it likes. Where gets are preferred, that is not worth the risk. */
static bool may_be_written_directly(const struct message *receive)
{
    return receive->layout.bytes >= peer_capabilities(receive->peer)->put_bytes &&
           (!receive->accepted_bytes ||
            is_long_enough_for_the_adapter(receive, receive->accepted_bytes));
}

bool resident_shows(struct message *message, struct shown_place *place)
{
    struct resident *resident = message->resident;
    const struct region *region = resident->direct.transfer ? resident->direct.region : NULL;
    const char *packed = resident->mirror.packed;

    if (resident->export) {
        const struct device_key *key = &resident->export->key;

        *place = (struct shown_place){key, sizeof *key, (uintptr_t)packed - key->start,
                                      .is_device_key = true};
    } else if (region && (message->is_send || may_be_written_directly(message))) {
        *place = (struct shown_place){region->key, region->key_bytes,
                                      (uintptr_t)packed - (uintptr_t)region->start};
        resident->has_shown_device = true;
    } else if (message->is_send && mirror_piece_count(&resident->mirror) > 1) {
        *place = (struct shown_place){0}; /* the staging buffer is still filling */
    } else {
        return false;
    }
    return true;
}

bool resident_answers(struct message *message, const struct announcement *invite)
{
    struct resident *resident = message->resident;

    if (resident->direct.transfer && invite->place.key_bytes)
        announcement_transfer_by(invite, message, resident->direct.transfer, message->layout.bytes);
    else if (resident_has_shortcut(resident) || mirror_piece_count(&resident->mirror) > 1)
        relay_begin(resident, invite);
    else
        return false;
    return true;
}

static bool fetch_from_gpu(struct resident *resident, const struct announcement *offer)
{
    struct message *message = resident->message;
    const struct device_key *key = offer->device_key;
    struct peer *peer = message->peer;
    bool is_own = peer->rank == job.rank;

    if (offer->place.offset > key->bytes || offer->bytes > key->bytes - offer->place.offset)
        protocol_error(peer, "the announcement of a buffer that lies outside its region");
    if (!is_own && !job.settings.gpu_ipc)
        sharing_tell_of_staging(peer, "QMP_GPU_IPC is off");
    if (!is_own && (!job.settings.gpu_ipc ||
                    !(resident->import = import_acquire(peer, resident->mirror.gpu, key))))
        return false;
    const char *start = is_own ? (const char *)(uintptr_t)key->start : resident->import->start;

    gpus->copy(resident->mirror.gpu, QUEUE_IN, resident->mirror.packed, start + offer->place.offset,
               offer->bytes);
    counter_add(COUNTER_GPU_COPIED_BYTES, offer->bytes);
    message->state = MESSAGE_TRANSFERRING;
    await_queue(resident, RESIDENT_FETCHING);
    return true;
}

bool resident_fetches(struct message *message, const struct announcement *offer)
{
    struct resident *resident = message->resident;

    if (offer->device_key)
        return resident->is_on_device = fetch_from_gpu(resident, offer);
    if (!resident->direct.transfer || !offer->place.key_bytes ||
        !is_long_enough_for_the_adapter(message, offer->bytes))
        return false;
    announcement_transfer_by(offer, message, resident->direct.transfer, offer->bytes);
    return resident->is_on_device = true;
}

/* ---- The progress loop's part ---- */

static size_t received_bytes(const struct message *message)
{
    return max_size(message->accepted_bytes, message->moved);
}

/* Pieces go to the device while later ones are still on their way. */
static bool advance_receive(struct resident *resident)
{
    struct message *message = resident->message;
    struct mirror *mirror = &resident->mirror;

    resident->is_on_device |= message->is_placed && resident->has_shown_device;
    if (message->state != MESSAGE_IDLE) {
        bool has_piece =
            !resident->is_on_device && message->moved - mirror->queued_bytes >= mirror->piece_bytes;

        if (has_piece)
            mirror_stage_in(mirror, message->moved);
        return has_piece;
    }
    if (!resident->is_on_device) {
        mirror_stage_in(mirror, received_bytes(message));
    } else if (!message->peer->maps) {
        gpus->flush_rdma(mirror->gpu);
        counter_add(COUNTER_GPU_DIRECT_MESSAGES, 1);
    }
    if (mirror->packing) {
        message->completion->unlanded--;
        resident->phase = RESIDENT_LANDED;
    } else if (mirror->queued_bytes) {
        await_queue(resident, RESIDENT_FINISHING);
    } else {
        end(resident);
    }
    return true;
}

/* A send that was refused ends before its copies do. */
static bool advance_send(struct resident *resident)
{
    struct mirror *mirror = &resident->mirror;

    if (resident->message->state != MESSAGE_IDLE ||
        mirror_staged_bytes(mirror) < mirror->queued_bytes)
        return false;
    counter_add(COUNTER_GPU_DIRECT_MESSAGES, resident->direct.transfer && !mirror->queued_bytes);
    end(resident);
    return true;
}

static bool advance(struct resident *resident)
{
    switch (resident->phase) {
    case RESIDENT_LAUNCHED:
        return resident->message->is_send ? advance_send(resident) : advance_receive(resident);
    case RESIDENT_RELAYING:
        return relay_advance(resident);
    case RESIDENT_LANDED:
        return false;
    default:
        break;
    }
    if (!has_reached_mark(resident))
        return false;
    if (resident->phase == RESIDENT_FINISHING) {
        end(resident);
    } else if (resident->phase == RESIDENT_FETCHING) {
        if (resident->import)
            import_release(resident->import);
        resident->import = NULL;
        resident->phase = RESIDENT_LAUNCHED;
        receive_on_fetched(resident->message);
    } else {
        launch(resident);
    }
    return true;
}

static bool is_due_to_unpack(const struct resident *resident)
{
    return resident->phase == RESIDENT_LANDED && !resident->message->completion->unlanded;
}

bool residents_advance(void)
{
    bool moved = false;

    list_for_each_safe(node, &active_residents)
        moved |= advance(container_of(node, struct resident, in_active));
    list_for_each(node, &active_residents) {
        struct resident *resident = container_of(node, struct resident, in_active);

        if (is_due_to_unpack(resident))
            mirror_unpack(&resident->mirror, received_bytes(resident->message));
    }
    list_for_each(node, &active_residents)
        if (is_due_to_unpack(container_of(node, struct resident, in_active)))
            await_queue(container_of(node, struct resident, in_active), RESIDENT_FINISHING);
    return moved;
}

bool residents_wait_for_a_gpu(void)
{
    list_for_each(node, &active_residents) {
        const struct resident *resident = container_of(node, struct resident, in_active);

        if (resident->phase == RESIDENT_LAUNCHED ? resident->message->state == MESSAGE_IDLE
                                                 : resident->phase != RESIDENT_LANDED)
            return true;
    }
    return false;
}

void residents_stop_waiting_for_one_another(void)
{
    list_for_each(node, &active_residents)
        if (container_of(node, struct resident, in_active)->phase == RESIDENT_LANDED)
            container_of(node, struct resident, in_active)->message->completion->unlanded = 0;
}
