list(APPEND programs qmp-perf)

add_library(bench_frame STATIC
    bench/buffer.c bench/csv.c bench/device.c bench/habits.c bench/histogram.c bench/json.c
    bench/library.c bench/machine.c bench/options.c bench/pairs.c bench/program.c bench/report.c
    bench/table.c bench/timing.c ../src/tools/about.c ../src/tools/json_writer.c
    $<TARGET_OBJECTS:qmp_base> $<TARGET_OBJECTS:qmp_sys> $<TARGET_OBJECTS:qmp_config>)
target_include_directories(bench_frame PUBLIC . "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(bench_frame PUBLIC ${system_libraries})

add_library(bench_tests OBJECT bench/collectives.c bench/grid.c bench/halos.c bench/links.c bench/main.c
    bench/reference.c clients/chroma.c clients/clients.c clients/milc.c clients/pattern.c
    clients/qdpc.c clients/qdpxx.c clients/qio.c clients/quda.c)
target_link_libraries(bench_tests PUBLIC bench_frame)

add_library(bench_backend_qmp OBJECT bench/backend_qmp.c clients/calls_qmp.c)
target_link_libraries(bench_backend_qmp PUBLIC bench_frame QMP::qmp)

add_executable(qmp-perf)
target_link_libraries(qmp-perf PRIVATE bench_tests bench_backend_qmp)

add_executable(qmp-perf-memcpy bench/backend_memcpy.c)
target_link_libraries(qmp-perf-memcpy PRIVATE bench_tests)
install(TARGETS qmp-perf-memcpy)

if(MPI_C_FOUND)
    add_executable(qmp-perf-mpi bench/backend_mpi.c clients/calls_mpi.c)
    target_link_libraries(qmp-perf-mpi PRIVATE bench_tests MPI::MPI_C)
    set_target_properties(qmp-perf-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS qmp-perf-mpi COMPONENT needs_mpi)
endif()
add_subdirectory(compare)
add_subdirectory(time)

if(with_verbs)
    add_library(bare_verbs STATIC ib/bare.c ib/connection.c $<TARGET_OBJECTS:qmp_verbs>)
    target_include_directories(bare_verbs PUBLIC "${PROJECT_SOURCE_DIR}/verbs")
    target_include_directories(bare_verbs SYSTEM PUBLIC "${QMP_VERBS_INCLUDE_DIR}")
    target_link_libraries(bare_verbs PUBLIC bench_frame)
    foreach(test lat bw)
        add_executable(qmp_ib_${test} ib/main.c)
        target_compile_definitions(qmp_ib_${test} PRIVATE MEASURES_BANDWIDTH=$<STREQUAL:${test},bw>)
        target_link_libraries(qmp_ib_${test} PRIVATE bare_verbs bench_backend_qmp)
        list(APPEND programs qmp_ib_${test})
    endforeach()
    add_subdirectory(fabric)
endif()
set(programs ${programs} PARENT_SCOPE)
