qmp_embed_kernels(stencil_image kernels.cu kernels.h
    "${PROJECT_SOURCE_DIR}/include/qmp_device.h" "${PROJECT_SOURCE_DIR}/include/qmp_ext.h")
add_library(stencil OBJECT
    by_hand.c compare.c exchange.c in_kernels.c lattice.c main.c sweeps.c verify.c "${stencil_image}")
target_include_directories(stencil SYSTEM PRIVATE "${QMP_CUDA_INCLUDE_DIR}")
target_link_libraries(stencil PUBLIC QMP::qmp)

# Being a CUDA program, it links with the driver, or with the toolkit's stub of it.
find_library(QMP_CUDA_DRIVER cuda HINTS "${toolkit}" PATH_SUFFIXES lib64/stubs lib/stubs)
if(QMP_CUDA_DRIVER)
    add_executable(qmp-gpu-stencil)
    target_link_libraries(qmp-gpu-stencil PRIVATE stencil "${QMP_CUDA_DRIVER}")
    # A run path would lead to the stub.
    set_target_properties(qmp-gpu-stencil PROPERTIES SKIP_BUILD_RPATH ON)
endif()
