#include "init/init.h"

#include "gpu.h"

const struct transport_set built_transports = {
    .self = &self_transport,
    .others[TRANSPORT_SHM] = &shm_transport,
    .others[TRANSPORT_TCP] = &tcp_transport,
#if WITH_VERBS
    .others[TRANSPORT_VERBS] = &verbs_transport,
#endif
#if WITH_UCX
    .others[TRANSPORT_UCX] = &ucx_transport,
#endif
#if WITH_CUDA
    .gpus = &cuda_driver,
#endif
};
