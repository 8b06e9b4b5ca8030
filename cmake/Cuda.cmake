# The CUDA Toolkit. Kernels are embedded as images for the driver, so nothing links with its runtime.
set(QMP_CUDA_ARCHITECTURES "80;90" CACHE STRING "GPUs to compile for; others from compute capability 7.0 on get PTX")

find_program(QMP_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
    PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(toolkit "")
if(QMP_NVCC)
    file(REAL_PATH "${QMP_NVCC}" toolkit)
    cmake_path(GET toolkit PARENT_PATH toolkit)
    cmake_path(GET toolkit PARENT_PATH toolkit)
    find_program(QMP_BIN2C bin2c HINTS "${toolkit}/bin")
endif()

set(cuda_advice "needs the CUDA Toolkit, version 12 or later, with nvcc on the path")
if(QMP_CUDA AND NOT QMP_BIN2C)
    set(with_cuda OFF)
    list(APPEND summary "GPUs: left out (${cuda_advice})")
else()
    qmp_optional_part(cuda "GPUs" QMP_CUDA cuda.h cuLibraryLoadData "${cuda_advice}"
        HINTS "${toolkit}/include" "${toolkit}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include"
              "${toolkit}/targets/sbsa-linux/include")
endif()

# CUDA 13 no longer compiles for Volta.
if(with_cuda)
    execute_process(COMMAND "${QMP_NVCC}" --list-gpu-arch OUTPUT_VARIABLE known_architectures)
    string(REGEX MATCH "compute_7[05]" oldest_architecture "${known_architectures}")
endif()

# Sets the variable `name` to a C file that defines an array of that name. Further arguments are
# the headers that the source includes.
function(qmp_embed_kernels name source)
    set(image "${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin")
    set(array "${CMAKE_CURRENT_BINARY_DIR}/${name}.c")
    list(TRANSFORM QMP_CUDA_ARCHITECTURES REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1" OUTPUT_VARIABLE targets)
    add_custom_command(OUTPUT "${array}" BYPRODUCTS "${image}"
        COMMAND "${QMP_NVCC}" -fatbin -O3 ${targets}
            -gencode=arch=${oldest_architecture},code=${oldest_architecture}
            $<$<BOOL:${QMP_WERROR}>:--Werror=all-warnings> "-I${PROJECT_SOURCE_DIR}/src" "-I${PROJECT_SOURCE_DIR}/include"
            "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${image}"
        COMMAND "${QMP_BIN2C}" --const --type longlong --name ${name} "${image}" > "${array}"
        DEPENDS ${source} ${ARGN}
        COMMENT "Compiling the kernels of ${source}"
        COMMAND_EXPAND_LISTS VERBATIM)
    set(${name} "${array}" PARENT_SCOPE)
endfunction()
