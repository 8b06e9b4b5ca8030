# Random programs, faults, diagnosis, isolation and scale.
add_library(generator OBJECT
    generator/collectives.c generator/episode.c generator/groups.c generator/main.c)
target_link_libraries(generator PRIVATE test_support)
add_test_program(generate $<TARGET_OBJECTS:generator>)

# Linked from the layers, so that the linker can put the simulated transport in the place of shm.
function(add_simulated_program name)
    add_executable(${name} ${ARGN} ${support_sources} simulated/packets.c simulated/transfers.c)
    target_include_directories(${name} PRIVATE support)
    target_link_libraries(${name} PRIVATE ${layer_targets} ${system_libraries})
    target_link_options(${name} PRIVATE LINKER:--wrap=shm_transport)
endfunction()
add_simulated_program(simulated_generate $<TARGET_OBJECTS:generator>)
add_simulated_program(simulated_suite $<TARGET_OBJECTS:suite_cases>)

set(generate "${scripts}/generate.sh")
add_qmp_test(shm.generator COMMAND "${generate}" generate 13)
add_qmp_test(simulated.generator COMMAND "${generate}" simulated_generate 26 65536)
add_qmp_test(simulated.suite COMMAND ${run} 3 "${bin}/simulated_suite" ENVIRONMENT TEST_SEED=2)
if(with_ucx)
    add_qmp_test(ucx.generator COMMAND "${generate}" generate 5 ENVIRONMENT QMP_TRANSPORT=ucx TEST_PROGRAMS=4)
endif()
if(with_verbs)
    add_qmp_test(verbs.generator COMMAND "${generate}" generate 4 131072
        LABELS rdma ENVIRONMENT QMP_TRANSPORT=verbs TEST_PROGRAMS=3)
endif()
