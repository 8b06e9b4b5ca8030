# Tests labelled "rdma" need an RDMA port, and those labelled "guest" a machine of their own.
# scripts/test runs them, and those labelled "root" if need be, in a Soft-RoCE guest. There it leaves
# those labelled "slow" to .ci/run, as it does everywhere with those labelled "builds".
set(support_sources support/check.c support/job.c support/buffer.c support/machine.c
    support/outside.c support/pages.c support/placement.c support/tree.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC support "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(test_support PUBLIC QMP::qmp)
# Its gethostname has to be there before the library asks for one.
target_link_options(test_support INTERFACE LINKER:--undefined=test_host_of)

function(add_test_program name)
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE test_support)
endfunction()

# add_qmp_test(NAME COMMAND word... [ENVIRONMENT name=value...] [LABELS label...])
function(add_qmp_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT;LABELS")
    if("rdma" IN_LIST test_LABELS)
        list(PREPEND test_COMMAND "${scripts}/lib/with_rdma.sh")
    endif()
    add_test(NAME ${name} COMMAND ${test_COMMAND})
    set_tests_properties(${name} PROPERTIES
        ENVIRONMENT "BIN=${bin};SOURCE=${PROJECT_SOURCE_DIR};${for_all_tests};${test_ENVIRONMENT}"
        LABELS "${test_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

set(scripts "${CMAKE_CURRENT_SOURCE_DIR}/scripts")
set(bin "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
set(run "${bin}/qmp-run" -n)
# No test reaches beyond its machine.
set(for_all_tests UCX_TLS=tcp UCX_NET_DEVICES=lo QMP_TCP_INTERFACE=lo TEST_SANITIZED=${QMP_SANITIZE})
if(QMP_SANITIZE)
    # UCX's hook on madvise runs in threads that a sanitizer has already forgotten.
    list(APPEND for_all_tests UCX_MEM_EVENTS=n)
    # GCC 12's runtimes guess the bounds of a loaded library's thread-local block from its address,
    # and crash when they guess wrong. The block comes from malloc, so they track it anyway.
    # AddressSanitizer reads LSAN_OPTIONS too, which leaves ASAN_OPTIONS to the scripts.
    list(APPEND for_all_tests LSAN_OPTIONS=intercept_tls_get_addr=0 TSAN_OPTIONS=intercept_tls_get_addr=0)
endif()

# ---- Programs ----

add_library(suite_cases OBJECT
    support/job_main.c suite/binding.c suite/channels.c suite/collectives.c suite/communicators.c
    suite/halo.c suite/handles.c suite/hosts.c suite/layouts.c suite/matching.c suite/memory.c suite/usage_errors.c
    suite/queries.c suite/random_traffic.c suite/reductions.c suite/sizes.c)
target_link_libraries(suite_cases PRIVATE test_support)
add_test_program(suite $<TARGET_OBJECTS:suite_cases>)
add_test_program(scenario programs/scenario.c)
add_test_program(show_layout programs/show_layout.c)
add_test_program(threads programs/threads.c support/job_main.c)
add_test_program(device_parts programs/device_parts.c support/job_main.c)
add_test_program(async_progress programs/async_progress.c support/job_main.c)
add_test_program(short_messages programs/short_messages.c)
add_test_program(unexpected programs/unexpected.c support/job_main.c)
add_test_program(two_sockets programs/two_sockets.c)
add_test_program(counts programs/counts.c support/job_main.c)
target_link_options(counts PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=aligned_alloc,--wrap=mmap)
add_test_program(allocations programs/allocations.c support/job_main.c)
add_test_program(registrations programs/registrations.c support/job_main.c)
add_test_program(confined programs/confined.c)
add_test_program(ucx_reset programs/ucx_reset.c)
add_executable(forbid programs/forbid.c)
add_executable(list_settings programs/list_settings.c)
target_link_libraries(list_settings PRIVATE qmp_base qmp_sys qmp_config ${system_libraries})

add_executable(unit
    support/check.c support/pages.c support/placement.c support/tree.c support/unit_main.c
    unit/reductions.c unit/allocator.c unit/containers.c
    unit/protocols.c unit/crc32c.c unit/grid.c unit/launcher.c unit/layout.c unit/rails.c unit/regcache.c
    unit/ring.c unit/settings.c unit/settings_file.c unit/tcp.c
    ../src/tools/run/binding.c)
target_include_directories(unit PRIVATE support)
target_link_libraries(unit PRIVATE ${layer_targets} ${system_libraries})

if(with_hwloc)
    target_sources(unit PRIVATE support/machine.c unit/placement.c)
endif()

if(with_verbs)
    target_sources(unit PRIVATE unit/verbs.c)
    target_include_directories(unit PRIVATE "${PROJECT_SOURCE_DIR}/verbs")
    add_library(strict_layer OBJECT strict/memory.c strict/inject.c strict/payload.c strict/ports.c
        strict/strict_verbs.c support/mocks.c)
    target_compile_definitions(strict_layer PRIVATE WITH_RDMACM=$<BOOL:${with_rdmacm}>)
    target_include_directories(strict_layer SYSTEM PUBLIC "${QMP_VERBS_INCLUDE_DIR}")
    target_link_libraries(strict_layer PRIVATE test_support)
    target_link_options(strict_layer INTERFACE LINKER:--wrap=dlsym)
    add_test_program(strict_suite $<TARGET_OBJECTS:suite_cases>)
    add_test_program(overlap programs/overlap.c support/job_main.c)
    add_test_program(windows programs/windows.c support/job_main.c)
    foreach(program strict_suite overlap windows)
        target_link_libraries(${program} PRIVATE strict_layer)
    endforeach()
endif()

# ---- On one host ----

add_qmp_test(unit COMMAND unit)
add_qmp_test(suite.no_launcher COMMAND suite)
foreach(script config/flags config/qmp_info config/settings launch/mpiexec launch/output launch/qmp_run
        launch/start_up source/documentation)
    get_filename_component(name ${script} NAME)
    add_qmp_test(${name} COMMAND "${scripts}/${script}.sh")
endforeach()
set_tests_properties(output PROPERTIES COST 1000) # it waits for a minute, so it is to start first
if(with_hwloc)
    add_qmp_test(placement COMMAND "${scripts}/config/placement.sh")
endif()

# A client of a sanitized library needs more than -lqmp -lm, and libpmix leaks.
if(NOT QMP_SANITIZE)
    set(objects "")
    foreach(layer IN LISTS layers)
        list(APPEND objects "${layer}=$<JOIN:$<TARGET_OBJECTS:qmp_${layer}>,$<SEMICOLON>${layer}=>")
    endforeach()
    add_test(NAME layering COMMAND "${scripts}/source/layering.sh" "${joined}" ${objects}
        COMMAND_EXPAND_LISTS)
    set_tests_properties(layering PROPERTIES ENVIRONMENT "BIN=${bin};SOURCE=${PROJECT_SOURCE_DIR}")
    include(Packages.cmake)
    if(with_pmix)
        add_qmp_test(open_mpi COMMAND "${scripts}/launch/open_mpi.sh")
        add_qmp_test(slurm COMMAND "${scripts}/launch/slurm.sh" LABELS root)
    endif()
endif()

# ---- The same tests on each transport ----

# Enough of the suite to take every path of the protocol.
set(sample halo_declared_once random_traffic one_receive_meets_sends_of_changing_length
    a_message_that_is_longer_than_its_receive_is_an_error broadcasts)

# These are between pairs of ranks, and take most of the time under emulation.
set(long_cases ten_thousand_sends_then_a_barrier_then_their_receives
    ten_thousand_sends_complete_before_their_receives every_short_length each_side_of_every_threshold
    a_handle_outlives_many_others_that_repeat more_messages_repeat_than_a_peer_keeps_headers_for)
list(JOIN long_cases " " long_case_words)

# add_transport_tests(NAME TRANSPORT RANKS count... [LABELS label...] [ENVIRONMENT name=value...])
function(add_transport_tests name transport)
    cmake_parse_arguments(PARSE_ARGV 2 given "" "" "RANKS;LABELS;ENVIRONMENT")
    set(on LABELS ${given_LABELS}
        ENVIRONMENT QMP_TRANSPORT=${transport} TEST_TRANSPORT=${transport} ${given_ENVIRONMENT})
    foreach(ranks IN LISTS given_RANKS)
        add_qmp_test(${name}.suite.${ranks} COMMAND ${run} ${ranks} "${bin}/suite" ${on})
    endforeach()
    add_qmp_test(${name}.nothing_eager COMMAND ${run} 3 "${bin}/suite" ${sample} ${on} QMP_EAGER_LIMIT=0)
    add_qmp_test(${name}.threads COMMAND ${run} 3 "${bin}/threads" ${on} TEST_THREADS=1)
    add_qmp_test(${name}.parts COMMAND ${run} 3 "${bin}/device_parts" ${on})
    add_qmp_test(${name}.counts COMMAND ${run} 2 "${bin}/counts" ${on} QMP_WORKERS=0)
    set_tests_properties(${name}.counts PROPERTIES RUN_SERIAL ON)
    add_qmp_test(${name}.termination COMMAND "${scripts}/faults/termination.sh" ${on})
endfunction()

# So that a lost wake-up is not mended by a timer.
set(sleeps_for_good QMP_WORKER_TIMEOUT=3600s)

# add_progress_thread_tests(NAME TRANSPORT [CASES of the suite...] [LABELS ...] [ENVIRONMENT ...])
function(add_progress_thread_tests name transport)
    cmake_parse_arguments(PARSE_ARGV 2 given "" "" "CASES;LABELS;ENVIRONMENT")
    set(threads 1)
    if(transport STREQUAL "shm") # only copies are shared out
        set(threads 2)
    endif()
    foreach(method event poll sleep)
        set(on LABELS ${given_LABELS} ENVIRONMENT QMP_TRANSPORT=${transport} TEST_TRANSPORT=${transport}
            QMP_WORKER_WAKEUP=${method} QMP_WORKERS=${threads} ${given_ENVIRONMENT})
        add_qmp_test(${name}.${method}.suite COMMAND ${run} 3 "${bin}/suite" ${given_CASES} ${on})
        add_qmp_test(${name}.${method}.async_progress COMMAND ${run} 2 "${bin}/async_progress" ${on} ${sleeps_for_good})
    endforeach()
endfunction()

add_transport_tests(shm shm RANKS 1 2 3 4 5 6 7 8)
add_progress_thread_tests(shm shm)
add_qmp_test(shm.event.idle COMMAND ${run} 2 "${bin}/async_progress"
    only_an_event_thread_sleeps_when_idle_and_an_arrival_wakes_it ENVIRONMENT QMP_WORKERS=1)
add_qmp_test(shm.event.threads COMMAND ${run} 3 "${bin}/threads" ENVIRONMENT QMP_WORKERS=2 TEST_THREADS=1)
add_qmp_test(shm.event.termination COMMAND "${scripts}/faults/termination.sh" ENVIRONMENT QMP_WORKERS=2)
# More ranks than an all-to-all has in flight, and a segmented broadcast with extra ranks.
add_qmp_test(shm.many_ranks COMMAND ${run} 19 "${bin}/suite" allgather_and_alltoall broadcasts
    broadcasts_from_every_root sums_have_the_same_bits_everywhere
    a_binary_reduction_keeps_rank_order_and_whole_buffers)
# More peers than a poll checks, also for a progress thread that only a writer wakes.
foreach(threads 0 1)
    add_qmp_test(shm.many_peers.${threads} COMMAND ${run} 36 "${bin}/suite" allgather_and_alltoall
        one_buffer_goes_to_every_rank_at_once ENVIRONMENT QMP_WORKERS=${threads} ${sleeps_for_good})
endforeach()
foreach(action kill refuse)
    add_qmp_test(shm.forbidden.${action} COMMAND forbid ${action} ${run} 2 "${bin}/suite"
        ENVIRONMENT TEST_TRANSPORT=shm TEST_THREADS=1)
endforeach()
add_qmp_test(shm.single_copy COMMAND ${run} 3 "${bin}/suite" ENVIRONMENT QMP_SINGLE_COPY=on)

add_transport_tests(tcp tcp RANKS 1 2 3 5 8)
add_progress_thread_tests(tcp tcp CASES ${sample})
foreach(transport shm tcp)
    add_qmp_test(${transport}.unexpected COMMAND "${scripts}/protocol/unexpected_messages.sh" ENVIRONMENT QMP_TRANSPORT=${transport})
endforeach()

if(with_verbs)
    add_qmp_test(verbs.unexpected COMMAND "${scripts}/protocol/unexpected_messages.sh" LABELS rdma ENVIRONMENT QMP_TRANSPORT=verbs)
    add_transport_tests(verbs verbs RANKS 1 2 3 LABELS rdma)
    foreach(ranks 4 5 6 7 8)
        add_qmp_test(verbs.suite.${ranks} COMMAND ${run} ${ranks} "${bin}/suite" --without ${long_cases}
            LABELS rdma ENVIRONMENT QMP_TRANSPORT=verbs TEST_TRANSPORT=verbs)
    endforeach()
    set_property(TEST verbs.suite.5 verbs.suite.6 verbs.suite.7 APPEND PROPERTY LABELS slow)
    add_progress_thread_tests(verbs verbs CASES ${sample} LABELS rdma)
    set(on_verbs LABELS rdma ENVIRONMENT QMP_TRANSPORT=verbs TEST_TRANSPORT=verbs)
    add_qmp_test(verbs.strict.small COMMAND ${run} 2 "${bin}/strict_suite" ${sample}
        long_messages_between_different_layouts receives_that_are_longer_than_their_messages
        ten_thousand_sends_then_a_barrier_then_their_receives
        a_message_is_split_at_the_limit_of_the_device ${on_verbs} TEST_ADAPTER=small)
    add_qmp_test(verbs.strict.infiniband COMMAND ${run} 4 "${bin}/strict_suite" ${sample}
        ${on_verbs} TEST_ADAPTER=infiniband)
    add_qmp_test(verbs.strict.lossy_setup COMMAND ${run} 8 "${bin}/strict_suite"
        one_buffer_goes_to_every_rank_at_once random_traffic ${on_verbs} TEST_ADAPTER=lossy,small)
    foreach(link_layer roce infiniband)
        add_qmp_test(verbs.overlap.${link_layer} COMMAND ${run} 2 "${bin}/overlap"
            the_later_rank_moves_both_directions ranks_whose_announcements_cross_launch_their_own_sends
            ${on_verbs} QMP_WORKERS=0 TEST_ADAPTER=${link_layer})
    endforeach()
    # Enough ranks that some connections start with few credits, and are promoted for the halo.
    add_qmp_test(verbs.strict.many_peers COMMAND ${run} 16 "${bin}/strict_suite"
        one_buffer_goes_to_every_rank_at_once halo_declared_once ${on_verbs})
    if(joint_optimisation AND CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
        add_qmp_test(verbs.instructions COMMAND "${scripts}/cost/instructions.sh" 400 ${on_verbs})
    endif()
    add_qmp_test(verbs.registrations COMMAND "${scripts}/memory/registrations.sh" ${on_verbs})
    add_qmp_test(verbs.strict.no_fork_protection COMMAND ${run} 2 "${bin}/strict_suite" halo_declared_once
        a_start_moves_what_is_at_the_address_then ${on_verbs} TEST_ADAPTER=no_fork_protection)
    add_qmp_test(verbs.lock_limit COMMAND "${scripts}/memory/lock_limit.sh" ${on_verbs})
    add_qmp_test(verbs.two_hosts COMMAND "${scripts}/network/two_hosts.sh" verbs LABELS guest)
    if(with_hwloc)
        add_qmp_test(verbs.rails COMMAND "${scripts}/network/rails.sh" LABELS guest
            ENVIRONMENT "TEST_LONG_CASES=${long_case_words}" TEST_MOCK_CUDA=$<$<BOOL:${with_cuda}>:${CMAKE_CURRENT_BINARY_DIR}/gpu/mock_cuda>)
    endif()
endif()

if(with_verbs AND with_rdmacm)
    list(APPEND on_verbs QMP_VERBS_CONNECT=rdmacm)
    add_qmp_test(verbs.rdmacm.suite COMMAND ${run} 3 "${bin}/strict_suite" --without ${long_cases} ${on_verbs})
    add_qmp_test(verbs.rdmacm.crossing COMMAND ${run} 8 "${bin}/strict_suite"
        one_buffer_goes_to_every_rank_at_once random_traffic ${on_verbs})
    add_qmp_test(verbs.rdmacm.termination COMMAND "${scripts}/faults/termination.sh" ${on_verbs})
    add_qmp_test(verbs.failures COMMAND "${scripts}/network/verbs_failures.sh"
        LABELS rdma root ENVIRONMENT QMP_TRANSPORT=verbs)
endif()

# UCX 1.13 drops the datagrams of Soft-RoCE without the last setting.
set(ucx_on_soft_roce UCX_WARN_UNUSED_ENV_VARS=n UCX_UD_VERBS_ETH_DGID_CHECK=n)

# add_ucx_tests(NAME [name=value...])
function(add_ucx_tests name)
    add_qmp_test(${name} COMMAND "${scripts}/network/ucx.sh" ENVIRONMENT ${ARGN})
    add_qmp_test(${name}.registrations COMMAND "${scripts}/memory/registrations.sh" ENVIRONMENT QMP_TRANSPORT=ucx ${ARGN})
    add_qmp_test(${name}.containers COMMAND "${scripts}/launch/containers.sh" LABELS root ENVIRONMENT ${ARGN})
    add_transport_tests(${name}.tcp ucx RANKS 1 2 3 5 8 ENVIRONMENT ${ARGN})
    add_transport_tests(${name}.sm ucx RANKS 2 5 ENVIRONMENT UCX_TLS=sm ${ARGN})
    add_progress_thread_tests(${name}.tcp ucx ENVIRONMENT ${ARGN})
    add_qmp_test(${name}.sm.event.async_progress COMMAND ${run} 2 "${bin}/async_progress"
        ENVIRONMENT QMP_TRANSPORT=ucx UCX_TLS=sm ${sleeps_for_good} ${ARGN})
    set(on_rxe LABELS guest ENVIRONMENT UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=rxe0:1
        ${ucx_on_soft_roce} ${ARGN})
    set(cases "")
    if(name STREQUAL "ucx")
        add_qmp_test(ucx.two_hosts COMMAND "${scripts}/network/two_hosts.sh" ucx --without ${long_cases} ${on_rxe})
    else()
        set(cases --without ${long_cases})
    endif()
    add_qmp_test(${name}.roce.suite COMMAND ${run} 2 "${bin}/suite" ${cases}
        ${on_rxe} QMP_TRANSPORT=ucx TEST_TRANSPORT=ucx)
    add_qmp_test(${name}.roce.registrations COMMAND ${run} 2 "${bin}/registrations"
        ${on_rxe} QMP_TRANSPORT=ucx QMP_REGISTRATION_CACHE=1MiB)
    add_qmp_test(${name}.roce.async_progress COMMAND ${run} 2 "${bin}/async_progress" ${on_rxe} QMP_TRANSPORT=ucx)
endfunction()

set(QMP_TEST_OTHER_UCX "" CACHE PATH "The prefix of a second UCX, with which the tests run again")
if(with_ucx)
    add_ucx_tests(ucx)
    if(QMP_TEST_OTHER_UCX)
        if(NOT EXISTS "${QMP_TEST_OTHER_UCX}/lib/libucp.so.0")
            message(FATAL_ERROR "QMP_TEST_OTHER_UCX is ${QMP_TEST_OTHER_UCX}, which has no lib/libucp.so.0")
        endif()
        set(other_ucx "LD_LIBRARY_PATH=${QMP_TEST_OTHER_UCX}/lib")
        add_ucx_tests(other_ucx ${other_ucx})
    endif()
endif()

include(Robustness.cmake)
include(Fabric.cmake)
include(Collectives.cmake)
include(Connections.cmake)
include(Ports.cmake)
include(Site.cmake)

if(with_cuda)
    add_subdirectory(gpu)
endif()

if(QMP_PERF)
    include(Benchmarks.cmake)
endif()
