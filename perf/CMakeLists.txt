# Those that are linked with libqmp and installed.
set(programs qmp-halo)

add_executable(qmp-halo halo.c)
target_link_libraries(qmp-halo PRIVATE QMP::qmp)

add_executable(qmp-halo-profiled halo.c profiler.c)
target_link_libraries(qmp-halo-profiled PRIVATE QMP::qmp)

if(with_cuda)
    add_subdirectory(stencil)
endif()

if(QMP_PERF)
    include(Benchmarks.cmake)
endif()
set(programs ${programs} PARENT_SCOPE)
