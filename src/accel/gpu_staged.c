/* The whole message goes through the staging buffer, so the protocol below does the rendezvous. */
#include "accel/gpu_request.h"

static void start_send(struct request *send)
{
    gpu_begin(gpu_request_of(send));
    staging_copy_out(&gpu_request_of(send)->staging);
    gpu_send_after_queue(gpu_request_of(send));
}

static bool add_hdr(struct request *request, enum frame_type type)
{
    assert(gpu_request_of(request)->state == GPU_STARTED);
    return gpu_request_of(request)->below->add_hdr(request, type);
}

static void on_rts(struct request *recv, const struct rndv_hdr *rts)
{
    gpu_request_of(recv)->below->on_rts(recv, rts);
}

static void on_cts(struct request *send, const struct rndv_hdr *cts)
{
    gpu_request_of(send)->below->on_cts(send, cts);
}

const struct proto gpu_staged_proto = {GPU_OPERATIONS(start_send), add_hdr, on_rts, on_cts};
