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
    add_executable(qmp-cg cg/main.c cg/operator.c cg/solver.c)
    target_link_libraries(qmp-cg PRIVATE QMP::qmp m)
    list(APPEND programs qmp-cg)
endif()
set(programs ${programs} PARENT_SCOPE)
