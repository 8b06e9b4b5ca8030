#include "accel/accel.h"
#include "accel/gpu_request.h"
#include "diag/checksum.h"
#include "init/init.h"
#include "peer/credit.h"
#include "peer/gpu_rail.h"
#include "proto/channel.h"
#include "proto/eager.h"
#include "proto/rndv.h"
#include "proto/rndv_buffer.h"
#include "proto/rndv_rdma.h"

const struct progress_handlers all_handlers = {
    .frames[FRAME_EAGER] = eager_on_frame,
    .frames[FRAME_RTS] = rndv_on_rts,
    .frames[FRAME_CTS] = rndv_on_cts,
    .frames[FRAME_RTS_DROP] = rndv_on_rts_drop,
    .frames[FRAME_BUFFER_REQ] = rndv_buffer_on_frame,
    .frames[FRAME_FRAGMENT] = rndv_frag_on_frame,
    .frames[FRAME_LAST_FRAGMENT] = rndv_frag_on_frame,
    .frames[FRAME_FIN] = rndv_on_fin,
    .frames[FRAME_FRAG_CTS] = pipeline_on_frag_cts,
    .frames[FRAME_PUT_FIN] = rndv_on_put_fin,
    .frames[FRAME_CTS_NACK] = pipeline_on_cts_nack,
    .frames[FRAME_FLUSH] = gpu_flush_on_frame,
    .frames[FRAME_GPU_PORT] = gpu_rail_on_frame,
    .frames[FRAME_CREDIT] = credits_on_frame,
    .frames[FRAME_IPC_CLOSE] = ipc_on_close,
    .frames[FRAME_IPC_CLOSE_ACK] = ipc_on_close_ack,
    .frames[FRAME_COLL_CHECK] = coll_on_check,
    .frames[FRAME_COLL_CHECK_NACK] = coll_on_check_nack,
    .frames[FRAME_CHECKSUM] = checksum_on_frame,
    .frames[FRAME_OPEN_RTS] = channel_on_open,
    .frames[FRAME_OPEN_CTS] = channel_on_open,
    .frames[FRAME_READY] = channel_on_ready,
    .on_immediate = rndv_rdma_on_immediate,
    .on_transferred = rndv_rdma_on_transferred,
    .in_wait = accel_in_wait,
    .timers = {accel_tick, handles_tick, coll_tick},
};
