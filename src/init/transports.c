#include "init/init.h"

#include "self/self.h"
#include "shm/shm.h"
#include "tcp/tcp.h"

#if WITH_VERBS
#include "verbs.h"
#endif
#if WITH_CUDA
#include "cuda_driver.h"
#endif
#if WITH_UCX
#include "ucx.h"
#endif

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
