set(perf "${PROJECT_SOURCE_DIR}/perf")
target_sources(unit PRIVATE unit/bench.c
    "${perf}/bench/habits.c" "${perf}/bench/histogram.c" "${perf}/bench/options.c")
target_include_directories(unit PRIVATE "${perf}")

add_executable(qmp-perf-faulty programs/faulty_link.c)
target_link_libraries(qmp-perf-faulty PRIVATE bench_tests bench_backend_qmp)

add_executable(qmp-perf-traced programs/call_tracer.c)
target_link_libraries(qmp-perf-traced PRIVATE bench_tests bench_backend_qmp)

# As it is built over a QMP that has no extensions.
set(cg "${PROJECT_SOURCE_DIR}/examples/cg")
add_executable(qmp-cg-standard "${cg}/main.c" "${cg}/operator.c" "${cg}/solver.c" programs/faulty_link.c)
target_compile_definitions(qmp-cg-standard PRIVATE WITHOUT_EXTENSIONS)
target_link_libraries(qmp-cg-standard PRIVATE QMP::qmp m)

set(workloads "${scripts}/perf/workloads.sh")
add_qmp_test(perf COMMAND "${scripts}/perf/qmp_perf.sh")
add_qmp_test(perf.reference COMMAND "${scripts}/perf/reference.sh")
add_qmp_test(perf.clients COMMAND "${scripts}/perf/clients.sh")
add_qmp_test(perf.shm COMMAND "${workloads}" 3:400k pool malloc strided)
add_qmp_test(solver COMMAND "${scripts}/examples/cg.sh")
add_qmp_test(manual COMMAND "${scripts}/config/manual.sh" ${QMP_RELEASE} ${PROJECT_VERSION})
if(NOT QMP_SANITIZE) # the MPIs leak
    add_qmp_test(perf.compare COMMAND "${scripts}/perf/compare.sh" "${MPI_C_LIB_NAMES}")
    add_qmp_test(perf.time COMMAND "${scripts}/perf/time.sh"
        $<TARGET_FILE:qmp> $<TARGET_FILE:qmp-time>)
    add_qmp_test(perf.installed COMMAND "${scripts}/perf/installed.sh" "${PROJECT_BINARY_DIR}")
    if(with_pmix AND NOT MPI_C_LIB_NAMES MATCHES mpich)
        add_qmp_test(perf.two_hosts COMMAND "${scripts}/perf/two_hosts.sh" LABELS root)
    endif()
endif()
if(with_cuda)
    add_qmp_test(gpu.perf.clients COMMAND "${scripts}/perf/clients_on_gpu.sh"
        ENVIRONMENT "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/gpu/mock_cuda")
endif()
if(with_ucx)
    add_qmp_test(perf.ucx COMMAND "${workloads}" 4k:64k pool ENVIRONMENT QMP_TRANSPORT=ucx TEST_TRANSPORT=ucx)
endif()
if(with_verbs)
    add_qmp_test(perf.verbs COMMAND "${workloads}" 8k:16k malloc
        LABELS rdma ENVIRONMENT QMP_TRANSPORT=verbs TEST_TRANSPORT=verbs)
    add_qmp_test(perf.ib COMMAND "${scripts}/perf/ib.sh" LABELS rdma)
endif()
