# Verbs connections: their number, their credits, and links that are slow or down.
if(NOT with_verbs)
    return()
endif()
target_sources(strict_layer PRIVATE strict/outage.c $<$<BOOL:${with_rdmacm}>:strict/rdmacm.c>)
add_test_program(connections programs/connections.c support/job_main.c)
add_test_program(strict_generate $<TARGET_OBJECTS:generator>)
foreach(program connections strict_generate)
    target_link_libraries(${program} PRIVATE strict_layer)
endforeach()

add_fabric_test(windows.lock_step COMMAND ${run} 32 "${bin}/windows" packets_in_lock_step_carry_all_credits
    a_peer_that_streams_gets_a_spare_window LABELS root)

set(crowded unanswered_requests_make_room connections_to_busy_peers_make_room one_rank_gathers_from_all
    a_packet_that_crosses_a_close_arrives all_ranks_exchange_long_blocks_with_all)
set(unfinished gets_that_the_peer_does_not_poll_make_room puts_that_wait_for_credits_make_room
    puts_that_the_peer_has_left_make_room)
set(endless_retries QMP_VERBS_TIMEOUT=31) # so that whatever waits for the last retry hangs
add_fabric_test(connections.few_queue_pairs COMMAND ${run} 16 "${bin}/connections" ${crowded}
    ENVIRONMENT TEST_ADAPTER=max_qp=192 ${endless_retries})
add_fabric_test(connections.adapter_is_full COMMAND ${run} 12 "${bin}/connections" ${crowded}
    ENVIRONMENT TEST_ADAPTER=qps_left=7 QMP_REGISTRATION_CACHE=0 ${endless_retries})
add_fabric_test(connections.small_adapter COMMAND ${run} 16 "${bin}/connections" ${crowded}
    all_peers_may_use_their_credits_while_a_rank_is_busy ENVIRONMENT TEST_ADAPTER=small ${endless_retries})
add_fabric_test(connections.lossy COMMAND ${run} 9 "${bin}/connections" unanswered_requests_make_room
    all_ranks_exchange_long_blocks_with_all ENVIRONMENT TEST_ADAPTER=lossy QMP_VERBS_CONNECTIONS=4 ${endless_retries})
add_fabric_test(connections.unfinished COMMAND ${run} 7 "${bin}/connections" ${unfinished}
    ENVIRONMENT QMP_VERBS_CONNECTIONS=4 ${endless_retries})
add_fabric_test(connections.unfinished_gets COMMAND ${run} 7 "${bin}/connections" gets_that_the_peer_does_not_poll_make_room
    ENVIRONMENT TEST_ADAPTER=small QMP_VERBS_CONNECTIONS=4 ${endless_retries}) # which cannot post them all
add_fabric_test(connections.seldom_polled COMMAND ${run} 12 "${bin}/connections" peers_that_seldom_poll_get_their_turn
    ENVIRONMENT QMP_VERBS_CONNECTIONS=4 ${endless_retries})
add_fabric_test(connections.many_to_one COMMAND ${run} 104 "${bin}/connections"
    many_ranks_that_ask_a_busy_one_send_few_datagrams)
add_fabric_test(connections.idle COMMAND ${run} 54 "${bin}/connections"
    idle_connections_are_closed_only_while_others_are_busy LABELS root)
add_fabric_test(connections.generator COMMAND ${run} 8 "${bin}/strict_generate" 0 5 131072
    ENVIRONMENT QMP_VERBS_CONNECTIONS=4)
add_fabric_test(no_srq.suite COMMAND ${run} 3 "${bin}/strict_suite" ${sample} ENVIRONMENT TEST_ADAPTER=no_srq)
add_fabric_test(no_srq.connections COMMAND ${run} 16 "${bin}/connections" ${crowded}
    all_peers_may_use_their_credits_while_a_rank_is_busy ENVIRONMENT TEST_ADAPTER=no_srq QMP_VERBS_CONNECTIONS=6)
foreach(fault arp crowded busy outage)
    add_fabric_test(slow_links.${fault} COMMAND "${scripts}/faults/slow_links.sh" ${fault})
endforeach()
if(with_fabric) # they mostly wait, so they are to start first
    set_tests_properties(fabric.slow_links.outage fabric.connections.idle fabric.connections.seldom_polled
        PROPERTIES COST 1000)
endif()

set(on_few_connections QMP_TRANSPORT=verbs QMP_VERBS_CONNECTIONS=4)
add_qmp_test(verbs.connections COMMAND ${run} 7 "${bin}/connections" ${crowded}
    LABELS rdma slow ENVIRONMENT ${on_few_connections})
add_qmp_test(verbs.connections.unfinished COMMAND ${run} 7 "${bin}/connections" ${unfinished}
    LABELS rdma ENVIRONMENT ${on_few_connections})
add_qmp_test(verbs.unwatched_death COMMAND "${scripts}/faults/unwatched_death.sh"
    LABELS rdma ENVIRONMENT QMP_TRANSPORT=verbs)
if(with_rdmacm)
    add_qmp_test(verbs.rdmacm.connections COMMAND ${run} 6 "${bin}/connections" ${crowded}
        LABELS rdma ENVIRONMENT ${on_few_connections} QMP_VERBS_CONNECT=rdmacm)
    add_qmp_test(verbs.rdmacm.no_srq COMMAND ${run} 7 "${bin}/strict_generate" 0 2 65536
        LABELS rdma slow ENVIRONMENT ${on_few_connections} QMP_VERBS_CONNECT=rdmacm TEST_ADAPTER=no_srq)
    add_qmp_test(verbs.rdmacm.slow_arp COMMAND "${scripts}/faults/slow_links.sh" arp
        LABELS rdma ENVIRONMENT QMP_TRANSPORT=verbs QMP_VERBS_CONNECT=rdmacm)
    add_qmp_test(verbs.rdmacm.path_comes_back COMMAND ${run} 7 "${bin}/connections"
        a_path_that_comes_back_while_the_rank_is_away_is_used
        LABELS rdma slow ENVIRONMENT ${on_few_connections} QMP_VERBS_CONNECT=rdmacm QMP_VERBS_PATIENCE=6)
    add_qmp_test(verbs.rdmacm.slow_arp.crowded COMMAND "${scripts}/faults/slow_links.sh" crowded
        LABELS rdma slow ENVIRONMENT QMP_TRANSPORT=verbs QMP_VERBS_CONNECT=rdmacm)
endif()
