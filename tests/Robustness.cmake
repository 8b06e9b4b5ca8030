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

add_test_program(mistakes programs/mistakes.c)
add_qmp_test(diagnosis COMMAND "${scripts}/diagnosis.sh")
add_qmp_test(shm.checksum.suite COMMAND ${run} 3 "${bin}/suite" ENVIRONMENT QMP_CHECKSUM=on)

# A sanitizer's own memory is not flat.
if(NOT QMP_SANITIZE)
    add_test_program(scale programs/scale.c support/job_main.c)
    add_qmp_test(scale.ranks COMMAND "${scripts}/scale.sh")
    add_qmp_test(scale.cycles COMMAND ${run} 2 "${bin}/scale" a_million_declarations a_hundred_thousand_splits)
    add_qmp_test(scale.bytes COMMAND ${run} 2 "${bin}/scale" five_gibibytes)
    add_qmp_test(aarch64 COMMAND "${scripts}/aarch64.sh")
endif()

# The rest gets between the library and the system, which the linker can do only in an archive.
if(BUILD_SHARED_LIBS)
    return()
endif()

add_executable(passive_launcher programs/passive_launcher.c support/check.c ../src/base/parse.c
    ../src/rte/pmi_line.c ../src/tools/run/pmi_server.c)
target_include_directories(passive_launcher PRIVATE support "${PROJECT_SOURCE_DIR}/src")
add_test_program(faults programs/faults.c)
target_link_options(faults PRIVATE LINKER:--wrap=send)
add_test_program(exhaustion programs/exhaustion.c support/stand_ins.c)
foreach(call calloc dlsym eventfd fopen ftruncate malloc memfd_create mmap open pipe2 pthread_create reallocarray)
    target_link_options(exhaustion PRIVATE LINKER:--wrap=${call})
endforeach()

set(exhaust "${scripts}/exhaustion.sh")
set(on_one_host shm)
if(with_ucx)
    list(APPEND on_one_host ucx)
endif()
add_qmp_test(faults COMMAND "${scripts}/faults.sh" ${on_one_host} LABELS root)
set_tests_properties(faults PROPERTIES COST 1000)
add_qmp_test(isolation COMMAND "${scripts}/isolation.sh" LABELS root)
add_qmp_test(shm.exhaustion COMMAND "${exhaust}" once on
    ENVIRONMENT QMP_TRANSPORT=shm QMP_WORKERS=1 QMP_STATISTICS=on QMP_CHECK=on)
if(with_ucx)
    add_qmp_test(ucx.exhaustion COMMAND "${exhaust}" once ENVIRONMENT QMP_TRANSPORT=ucx)
    add_test_program(ucx_stranger programs/ucx_stranger.c support/stand_ins.c $<TARGET_OBJECTS:suite_cases>)
    target_include_directories(ucx_stranger SYSTEM PRIVATE "${QMP_UCX_INCLUDE_DIR}")
    target_link_options(ucx_stranger PRIVATE LINKER:--wrap=dlsym)
    add_qmp_test(ucx.stranger COMMAND "${scripts}/ucx_stranger.sh")
endif()
if(with_verbs)
    add_qmp_test(verbs.exhaustion COMMAND "${exhaust}" once LABELS rdma ENVIRONMENT QMP_TRANSPORT=verbs)
    add_qmp_test(verbs.network_faults COMMAND "${scripts}/network_faults.sh" LABELS guest)
endif()
if(with_verbs AND with_rdmacm)
    add_qmp_test(verbs.adapter_faults COMMAND "${scripts}/adapter_faults.sh"
        LABELS guest ENVIRONMENT QMP_TRANSPORT=verbs)
endif()
