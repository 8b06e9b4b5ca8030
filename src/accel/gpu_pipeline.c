/*
 * A staged send of several fragments. Its RTS has no key, since the staging buffer is still
 * filling. After the CTS, each fragment goes on to the receive's buffer as soon as it has reached
 * the host, and FRAG_DONE says how far that is, so that a receiver that stages can pass it on too.
 */
#include "accel/gpu_request.h"
#include "base/counters.h"
#include "proto/rndv_rdma.h"
#include "proto/rndv_shm.h"

static size_t fragment_length(const struct staging *staging, size_t start)
{
    return min_size(staging->fragment_bytes, staging->layout.bytes - start);
}

void gpu_pipeline_prepare(struct gpu_request *gpu)
{
    struct request *send = gpu->request;
    const struct staging *staging = &gpu->staging;

    for (size_t i = 0; send->flags & REQUEST_RDMA && i < staging_fragment_count(staging); i++) {
        size_t start = i * staging->fragment_bytes;

        gpu->pipeline.transfers[i] =
            rndv_reg_plan(send, send->peer->conn, send->rdma.reg.region, &send->layout, NULL, start,
                          fragment_length(staging, start));
        if (!gpu->pipeline.transfers[i]) {
            gpu_pipeline_release(gpu);
            return;
        }
    }
}

void gpu_pipeline_release(struct gpu_request *gpu)
{
    for (size_t i = 0; i < FRAGMENTS_MAX && gpu->pipeline.transfers[i]; i++) {
        gpu->request->peer->transport->release(gpu->pipeline.transfers[i]);
        gpu->pipeline.transfers[i] = NULL;
    }
}

void gpu_pipeline_on_cts(struct request *send, const struct rndv_hdr *cts)
{
    struct gpu_request *gpu = gpu_request_of(send);

    assert(gpu->state == GPU_STARTED);
    if (gpu->release_zero_copy)
        gpu_note_staging(send->peer,
                         "its receive is in host memory, has not started, or cannot reach ours");
    staging_copy_out(&gpu->staging);
    gpu->state = GPU_PIPELINING;
    gpu->pipeline.cts = unexpected_copy(send->peer, &cts->frame);
    gpu->pipeline.reported_bytes = 0;
    request_set_state(send, REQUEST_MATCHED, RNDV_TRANSFERRING);
    send->rndv.transfers_left = 1; /* ours, so that the last put does not complete the request */
}

static void end(struct gpu_request *gpu)
{
    unexpected_free(gpu->pipeline.cts);
    gpu->state = GPU_STARTED;
}

static void put_fragments(struct gpu_request *gpu, const struct rndv_hdr *cts, size_t end)
{
    struct request *send = gpu->request;
    size_t each = gpu->staging.fragment_bytes;

    counter_add(COUNTER_WRITTEN_BYTES, end - send->rndv.offset);
    for (size_t start = send->rndv.offset; start < end; start += each) {
        struct remote_buffer buffer = rndv_hdr_buffer(cts, 0);

        send->rndv.transfers_left++;
        if (!send->peer->transport->put(gpu->pipeline.transfers[start / each], &buffer, IMM_NONE))
            peer_failed(send->peer);
    }
    peer_needs_flush(send->peer);
}

/* Only what has landed is reported, since a transport does not order puts with packets. */
static bool report(struct gpu_request *gpu)
{
    struct request *send = gpu->request;

    if (gpu->pipeline.reported_bytes == send->rndv.offset || send->rndv.transfers_left > 1)
        return false;
    if (send->rndv.offset == send->layout.bytes) {
        end(gpu);
        rndv_send_put_fin(send);
    } else if (!packet_add(send->peer,
                           (struct frame){FRAME_FRAG_DONE, .request_id = send->rndv.remote_id,
                                          .offset = send->rndv.offset})) {
        return false;
    }
    gpu->pipeline.reported_bytes = send->rndv.offset;
    return true;
}

bool gpu_pipeline_advance(struct gpu_request *gpu)
{
    struct request *send = gpu->request;
    const struct rndv_hdr *cts = rndv_hdr_of(gpu->pipeline.cts);
    size_t done = send->rndv.offset, staged = staging_bytes_out(&gpu->staging);
    bool maps = send->peer->maps;

    /* A buffer that cannot be reached gets its data in packets, once all is on the host. */
    if (!done && !(maps ? rndv_shm_map(send->peer, cts) != NULL
                        : rndv_hdr_is_contiguous_region(cts) && gpu->pipeline.transfers[0])) {
        if (staged < send->layout.bytes)
            return false;
        rndv_frag_on_cts(send, cts);
        end(gpu);
        return true;
    }
    if (gpu->pipeline.reported_bytes < done || staged == done)
        return report(gpu);
    if (maps) {
        staged = done + fragment_length(&gpu->staging, done);
        rndv_shm_put_part(send, cts, done, staged - done);
    } else {
        put_fragments(gpu, cts, staged);
    }
    send->rndv.offset = staged;
    report(gpu);
    return true;
}

static bool init(struct request *request)
{
    return request->is_send && staging_fragment_count(&gpu_request_of(request)->staging) > 1;
}

/* The RTS need not wait for the data. */
static void start_send(struct request *send)
{
    gpu_begin(gpu_request_of(send));
    staging_copy_out(&gpu_request_of(send)->staging);
    rndv_start_send(send);
}

const struct proto gpu_pipeline_proto = {init, GPU_OPERATIONS(start_send), rndv_frag_add_hdr,
                                         .on_cts = gpu_pipeline_on_cts};
