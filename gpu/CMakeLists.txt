qmp_embed_kernels(kernel_image kernels.cu
    "${PROJECT_SOURCE_DIR}/src/pack_desc.h" "${PROJECT_SOURCE_DIR}/src/work_queue.h")
qmp_add_layer(gpu
    allocation.c context.c cuda_api.c cuda_driver.c gpudirect.c program_stream.c queue.c
    "${kernel_image}")
target_include_directories(qmp_gpu SYSTEM PRIVATE "${QMP_CUDA_INCLUDE_DIR}")
