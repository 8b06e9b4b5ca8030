add_executable(qmp-halo halo.c)
target_link_libraries(qmp-halo PRIVATE QMP::qmp)
