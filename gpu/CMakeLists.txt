qmp_embed_kernels(pack_image pack.cu "${PROJECT_SOURCE_DIR}/src/pack_desc.h")
qmp_add_layer(gpu
    allocation.c context.c cuda_api.c cuda_driver.c deferred_free.c gpudirect.c queue.c
    "${pack_image}")
target_include_directories(qmp_gpu SYSTEM PRIVATE "${QMP_CUDA_INCLUDE_DIR}")
