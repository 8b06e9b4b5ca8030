# The verbs transport on the modelled fabric, which needs neither an adapter nor the guest.

# The model reads the time-stamp counter, and maps itself where a sanitizer keeps its shadow memory.
# It also defines functions that the oldest headers of verbs lack.
set(with_fabric OFF)
if(with_verbs AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT QMP_SANITIZE)
    find_library(QMP_VERBS_LIBRARY ibverbs HINTS "${QMP_VERBS_INCLUDE_DIR}/../lib")
    file(STRINGS "${QMP_VERBS_INCLUDE_DIR}/infiniband/verbs.h" is_recent REGEX ibv_query_qp_data_in_order)
    if(QMP_VERBS_LIBRARY AND is_recent)
        set(with_fabric ON)
        add_subdirectory(fabric)
    endif()
endif()

# add_fabric_test(NAME [SERIAL] [VIRTUAL_TIME] COMMAND word... [ENVIRONMENT name=value...] [LABELS label...])
# Adds fabric.NAME where the model is built. The command may start any number of jobs, one after
# another. Name programs by their paths.
function(add_fabric_test name)
    cmake_parse_arguments(PARSE_ARGV 1 given "SERIAL;VIRTUAL_TIME" "" "COMMAND;ENVIRONMENT;LABELS")
    if(NOT with_fabric)
        return()
    endif()
    set(clock real)
    if(given_VIRTUAL_TIME)
        set(clock virtual)
        set(given_SERIAL ON) # its ranks wait for each other at every call, so they crawl on busy cores
    endif()
    add_qmp_test(fabric.${name} COMMAND "${PROJECT_SOURCE_DIR}/tests/fabric/run" ${given_COMMAND} LABELS ${given_LABELS}
        ENVIRONMENT QMP_TRANSPORT=verbs TEST_TRANSPORT=verbs FABRIC_CLOCK=${clock} ${given_ENVIRONMENT})
    set_tests_properties(fabric.${name} PROPERTIES RUN_SERIAL ${given_SERIAL})
endfunction()

foreach(ranks 2 3 5)
    add_fabric_test(suite.${ranks} COMMAND ${run} ${ranks} "${bin}/suite")
endforeach()
add_fabric_test(nothing_eager COMMAND ${run} 3 "${bin}/suite" ${sample} ENVIRONMENT QMP_EAGER_LIMIT=0)
add_fabric_test(generator COMMAND "${scripts}/protocol/generate.sh" generate 13)
add_fabric_test(counts SERIAL COMMAND ${run} 2 "${bin}/counts")
add_fabric_test(threads COMMAND ${run} 3 "${bin}/threads" ENVIRONMENT TEST_THREADS=1)
foreach(method poll sleep)
    add_fabric_test(${method}.suite COMMAND ${run} 3 "${bin}/suite"
        ENVIRONMENT QMP_WORKERS=1 QMP_WORKER_WAKEUP=${method})
endforeach()
add_fabric_test(virtual_time VIRTUAL_TIME COMMAND ${run} 3 "${bin}/suite" ${sample} time_counts_seconds
    time_inside_is_counted_only_on_request ENVIRONMENT FABRIC_CPU=0)

# Without the small adapter, the case that is left out takes gibibytes.
add_fabric_test(strict.suite COMMAND ${run} 3 "${bin}/strict_suite" --without
    a_message_is_split_at_the_limit_of_the_device)
add_fabric_test(strict.small COMMAND ${run} 2 "${bin}/strict_suite" ENVIRONMENT TEST_ADAPTER=small)
add_fabric_test(strict.many_peers COMMAND ${run} 16 "${bin}/strict_suite"
    one_buffer_goes_to_every_rank_at_once halo_declared_once)

# Only root is sure to have no memory-lock limit.
add_fabric_test(windows COMMAND ${run} 24 "${bin}/windows" any_peer_whose_handles_repeat_gets_a_full_window LABELS root)
add_fabric_test(windows.recalled COMMAND ${run} 24 "${bin}/windows" a_silent_peer_gives_its_window_to_a_busy_one
    ENVIRONMENT TEST_ADAPTER=short_srq LABELS root)
foreach(wire_ns 230 900 4000)
    add_fabric_test(overlap.${wire_ns} VIRTUAL_TIME COMMAND ${run} 2 "${bin}/overlap" all_data_is_launched_whatever_the_skew
        a_halo_lingers_once_and_for_about_a_round_trip a_start_does_not_linger_for_data_that_has_gone_or_needs_the_cpu
        a_packed_face_does_not_hold_up_the_others a_late_rank_keeps_both_directions_busy
        ENVIRONMENT FABRIC_CPU=0 FABRIC_WIRE_NS=${wire_ns})
endforeach()

if(with_fabric AND QMP_PERF)
    add_qmp_test(fabric.compare COMMAND "${scripts}/perf/fabric.sh" "${PROJECT_BINARY_DIR}")
    set_tests_properties(fabric.compare PROPERTIES RUN_SERIAL ON)
endif()
