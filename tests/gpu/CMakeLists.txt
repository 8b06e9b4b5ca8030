# The programs link with the mock driver, which has the real one's name, but have no path to it. So
# they get it through LD_LIBRARY_PATH, and else the real driver.
set(CMAKE_SKIP_BUILD_RPATH ON)
include_directories(SYSTEM "${QMP_CUDA_INCLUDE_DIR}")
set(mock_folder "${CMAKE_CURRENT_BINARY_DIR}/mock_cuda")

add_library(mock_cuda SHARED
    driver/base.c driver/capture.c driver/contexts.c driver/devices.c driver/entry_points.c
    driver/events.c driver/graphs.c driver/kernels.c driver/library_kernels.c driver/lock.c
    driver/memory.c driver/objects.c driver/queues.c driver/streams.c driver/user_objects.c)
target_include_directories(mock_cuda PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(mock_cuda PRIVATE ${system_libraries})
set_target_properties(mock_cuda PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${mock_folder}")

add_executable(gpu_driver_rules driver_rules.c ../support/check.c ../support/unit_main.c)
target_include_directories(gpu_driver_rules PRIVATE ../support "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(gpu_driver_rules PRIVATE mock_cuda ${system_libraries})
set_target_properties(gpu_driver_rules PROPERTIES ENABLE_EXPORTS ON)
# ThreadSanitizer would sleep for a second at the end of each rule's process.
add_qmp_test(gpu.mock COMMAND "${bin}/gpu_driver_rules" ENVIRONMENT "LD_LIBRARY_PATH=${mock_folder}"
    TSAN_OPTIONS=intercept_tls_get_addr=0:atexit_sleep_ms=0)

qmp_embed_kernels(probe_image probe_kernels.cu probe_gate.h)
add_executable(gpu_probe
    probe.c probe_calls.c probe_facts.c probe_host_kernels.c probe_trial.c "${probe_image}")
target_include_directories(gpu_probe PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(gpu_probe PRIVATE mock_cuda ${system_libraries})
set_target_properties(gpu_probe PROPERTIES ENABLE_EXPORTS ON)
add_qmp_test(gpu.probe COMMAND "${scripts}/gpu/probe.sh" ENVIRONMENT "LD_LIBRARY_PATH=${mock_folder}")
add_qmp_test(real_gpu.probe COMMAND "${scripts}/lib/with_gpu.sh" "${bin}/gpu_probe" LABELS real_gpu)

qmp_embed_kernels(test_image kernels.cu kernels.h "${PROJECT_SOURCE_DIR}/include/qmp_device.h")
add_library(gpu_support OBJECT adapter.c gpu_support.c host_kernels.c "${test_image}")
target_link_libraries(gpu_support PUBLIC test_support mock_cuda)
target_link_options(gpu_support INTERFACE LINKER:--wrap=dlsym,--wrap=access,--export-dynamic)
if(BUILD_SHARED_LIBS)
    target_link_options(gpu_support INTERFACE "LINKER:-rpath,${PROJECT_BINARY_DIR}")
endif()
foreach(part verbs ucx)
    string(TOUPPER ${part} name)
    target_compile_definitions(gpu_support PRIVATE WITH_${name}=$<BOOL:${with_${part}}>)
    if(with_${part})
        target_include_directories(gpu_support SYSTEM PRIVATE "${QMP_${name}_INCLUDE_DIR}")
    endif()
endforeach()

add_executable(gpu_suite $<TARGET_OBJECTS:suite_cases>)
add_executable(gpu_cases paths.c streams.c quda.c driver_calls.c graphs.c ../support/job_main.c)
add_executable(gpu_threads ../programs/threads.c ../support/job_main.c)
add_executable(gpu_scenario scenario.c)
add_executable(gpu_rdma rdma.c)
add_executable(gpu_stencil stencil_host_kernels.c $<TARGET_OBJECTS:stencil>)
set_target_properties(gpu_stencil PROPERTIES ENABLE_EXPORTS ON)
target_include_directories(gpu_stencil PRIVATE "${PROJECT_SOURCE_DIR}/examples")
foreach(program gpu_suite gpu_cases gpu_threads gpu_scenario gpu_rdma gpu_stencil)
    target_link_libraries(${program} PRIVATE gpu_support)
endforeach()

set(on_mock "LD_LIBRARY_PATH=${mock_folder}")

# add_gpu_tests(NAME PATH [REAL] [LABELS ...] [ENVIRONMENT ...])
function(add_gpu_tests name path)
    cmake_parse_arguments(PARSE_ARGV 2 given "REAL" "" "LABELS;ENVIRONMENT")
    set(on ENVIRONMENT TEST_PATH=${path} ${given_ENVIRONMENT})
    if(given_REAL)
        list(PREPEND run "${scripts}/lib/with_gpu.sh")
        list(APPEND on LABELS real_gpu)
    else()
        list(APPEND on ${on_mock} LABELS ${given_LABELS})
    endif()
    set(mixed_cases ${sample} receives_that_are_longer_than_their_messages)
    set(stream_cases halo_declared_once random_traffic one_receive_meets_sends_of_changing_length
        bound_handles_keep_their_partners_whatever_the_order_of_starts)
    set(suite_cases "")
    if("guest" IN_LIST given_LABELS) # where these take a minute
        set(suite_cases --without ten_thousand_sends_complete_before_their_receives
            ten_thousand_sends_then_a_barrier_then_their_receives)
    else()
        list(APPEND mixed_cases long_messages_between_different_layouts)
    endif()
    foreach(queues 1 8)
        set(with ${on} ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=${queues})
        add_qmp_test(${name}.cases.${queues} COMMAND ${run} 2 "${bin}/gpu_cases" ${with})
        add_qmp_test(${name}.suite.${queues} COMMAND ${run} 3 "${bin}/gpu_suite" ${suite_cases}
            ${with} TEST_MEMORY=device QMP_GPU_PIECE=32k)
        add_qmp_test(${name}.on_stream.${queues} COMMAND ${run} 3 "${bin}/gpu_suite" ${stream_cases}
            ${with} TEST_MEMORY=mixed QMP_GPU_PIECE=32k TEST_ON_STREAM=1)
    endforeach()
    add_qmp_test(${name}.mixed COMMAND ${run} 2 "${bin}/gpu_suite" ${mixed_cases}
        ENVIRONMENT TEST_MEMORY=mixed QMP_GPU_PIECE=32k ${on})
endfunction()

add_gpu_tests(gpu.shm.ipc ipc)
add_gpu_tests(gpu.shm.staged staged ENVIRONMENT QMP_GPU_IPC=off)
add_gpu_tests(gpu.tcp.staged staged ENVIRONMENT QMP_TRANSPORT=tcp)
add_qmp_test(gpu.shm.nothing_eager COMMAND ${run} 3 "${bin}/gpu_suite" ${sample}
    ENVIRONMENT ${on_mock} TEST_MEMORY=device QMP_EAGER_LIMIT=0 QMP_WORKERS=2)
add_qmp_test(gpu.shm.threads COMMAND ${run} 3 "${bin}/gpu_threads"
    ENVIRONMENT ${on_mock} TEST_MEMORY=device TEST_THREADS=1)
add_qmp_test(gpu.shm.checksum COMMAND ${run} 2 "${bin}/gpu_suite" ${sample}
    ENVIRONMENT ${on_mock} TEST_MEMORY=mixed QMP_GPU_PIECE=32k QMP_CHECKSUM=on QMP_CHECK=on)
add_qmp_test(gpu.fallbacks COMMAND "${scripts}/gpu/fallbacks.sh" ENVIRONMENT ${on_mock})
add_qmp_test(gpu.stencil COMMAND "${scripts}/examples/stencil.sh" ENVIRONMENT ${on_mock})
add_qmp_test(gpu.test_gpu COMMAND "${scripts}/gpu/test_gpu.sh" ENVIRONMENT ${on_mock})

add_gpu_tests(real_gpu.shm.ipc ipc REAL)
add_gpu_tests(real_gpu.shm.staged staged REAL ENVIRONMENT QMP_GPU_IPC=off)

if(with_ucx)
    add_gpu_tests(gpu.ucx.staged staged ENVIRONMENT QMP_TRANSPORT=ucx)
    add_gpu_tests(gpu.ucx.direct direct ENVIRONMENT QMP_TRANSPORT=ucx QMP_GPU_DIRECT=on TEST_GPU=ucx_cuda,ordered)
    add_qmp_test(gpu.ucx.fallbacks COMMAND "${scripts}/gpu/ucx.sh" ENVIRONMENT ${on_mock} QMP_TRANSPORT=ucx)
endif()

if(with_verbs AND NOT BUILD_SHARED_LIBS)
    add_gpu_tests(gpu.verbs.direct direct LABELS guest ENVIRONMENT QMP_TRANSPORT=verbs)
    add_gpu_tests(gpu.verbs.staged staged LABELS guest ENVIRONMENT QMP_TRANSPORT=verbs QMP_GPU_DIRECT=off)
    set_property(TEST gpu.verbs.direct.suite.1 gpu.verbs.direct.suite.8 gpu.verbs.direct.cases.8
        gpu.verbs.direct.on_stream.8 gpu.verbs.staged.suite.1 gpu.verbs.staged.suite.8
        gpu.verbs.staged.cases.1 gpu.verbs.staged.on_stream.1 gpu.verbs.staged.on_stream.8
        gpu.verbs.staged.mixed
        APPEND PROPERTY LABELS slow)
    add_qmp_test(gpu.verbs.fallbacks COMMAND "${scripts}/gpu/direct.sh" LABELS guest
        ENVIRONMENT ${on_mock} QMP_TRANSPORT=verbs)
    add_qmp_test(gpu.verbs.two_ports COMMAND "${scripts}/gpu/two_ports.sh" LABELS guest
        ENVIRONMENT ${on_mock} QMP_TRANSPORT=verbs)
endif()

# The model copies when a transfer lands, so it needs the alias that only nvidia-peermem's way keeps.
if(with_fabric AND NOT BUILD_SHARED_LIBS)
    add_executable(gpu_rdma_on_hosts rdma.c ../strict/networks.c)
    add_executable(gpu_suite_on_hosts $<TARGET_OBJECTS:suite_cases> ../strict/networks.c)
    foreach(program gpu_rdma_on_hosts gpu_suite_on_hosts)
        target_link_libraries(${program} PRIVATE gpu_support)
        target_compile_definitions(${program} PRIVATE WITH_NETWORKS)
        target_include_directories(${program} SYSTEM PRIVATE "${QMP_VERBS_INCLUDE_DIR}")
        target_link_options(${program} PRIVATE LINKER:--wrap=getifaddrs,--wrap=freeifaddrs,--wrap=gethostname)
    endforeach()
    set(on_model ENVIRONMENT ${on_mock} TEST_GPU=no_dma_buf,peermem)
    foreach(script rdma rails)
        add_fabric_test(gpu.${script} COMMAND "${scripts}/gpu/${script}.sh" ${on_model} TEST_PROGRAM=gpu_rdma_on_hosts)
    endforeach()
    add_fabric_test(gpu.suite COMMAND "${scripts}/gpu/suite_on_hosts.sh" ${sample}
        receives_that_are_longer_than_their_messages ${on_model})
endif()

if(QMP_PERF)
    set(on_device "${scripts}/perf/workloads.sh" 32k:64k device)
    add_qmp_test(gpu.perf COMMAND ${on_device} ENVIRONMENT ${on_mock})
    add_qmp_test(real_gpu.perf COMMAND "${scripts}/lib/with_gpu.sh" ${on_device} LABELS real_gpu)
endif()
