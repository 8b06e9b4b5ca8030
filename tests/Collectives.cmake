# Collectives on many hosts, and on full ones. support/placement.h explains TEST_HOSTS.
add_test_program(by_host programs/by_host.c support/job_main.c)

set(collective_cases nobody_leaves_a_barrier_early broadcasts broadcasts_from_every_root
    sums_have_the_same_bits_everywhere declared_sums_give_the_same_bits_again_and_again
    sums_of_every_type extremes a_binary_reduction_keeps_rank_order_and_whole_buffers
    allgather_and_alltoall)

foreach(placement blocks:6 cyclic:5 uneven:9)
    string(REGEX REPLACE ":.*" "" name ${placement})
    set(on_hosts ENVIRONMENT QMP_TRANSPORT=shm,tcp TEST_HOSTS=${placement})
    add_qmp_test(hosts.${name}.bits COMMAND ${run} 64 "${bin}/by_host"
        sums_have_the_bits_of_the_tree_on_any_number_of_ranks ${on_hosts})
    add_qmp_test(hosts.${name}.suite COMMAND ${run} 19 "${bin}/suite" ${collective_cases} ${on_hosts})
endforeach()
add_qmp_test(hosts.generator COMMAND "${scripts}/protocol/generate.sh" generate 13 262144
    ENVIRONMENT QMP_TRANSPORT=shm,tcp)
add_qmp_test(hosts.mismatches COMMAND "${scripts}/protocol/mismatches_by_host.sh")
add_qmp_test(hosts.steps COMMAND ${run} 64 "${bin}/by_host"
    a_short_sum_among_64_hosts_takes_three_steps_at_most ENVIRONMENT QMP_TRANSPORT=tcp TEST_HOSTS=blocks:1)
add_qmp_test(hosts.alltoall COMMAND ${run} 256 "${bin}/by_host" a_short_alltoall_needs_few_connections
    ENVIRONMENT QMP_TRANSPORT=shm,tcp TEST_HOSTS=blocks:4)
add_qmp_test(shm.alltoall COMMAND ${run} 259 "${bin}/by_host" a_short_alltoall_needs_few_connections
    an_alltoall_of_many_ranks_stages_longer_blocks)

# add_hosts_test(NAME RANKS PLACEMENT PARTNERS CASE...): on the model, with shared memory within hosts.
function(add_hosts_test name ranks placement partners)
    add_fabric_test(hosts.${name} COMMAND env -u TEST_TRANSPORT QMP_TRANSPORT=shm,verbs
        ${run} ${ranks} "${bin}/by_host" ${ARGN} ENVIRONMENT TEST_HOSTS=${placement} TEST_PARTNERS=${partners})
endfunction()

set(work_requests a_short_sum_takes_one_work_request_for_each_partner_of_a_host)
set(crossings a_broadcast_and_an_allgather_come_to_each_host_once)
add_hosts_test(two_of_3 6 blocks:3 1 ${work_requests} ${crossings} sums_of_a_few_kinds_in_turn_allocate_nothing)
add_hosts_test(two_of_4 8 blocks:4 1 ${work_requests})
add_hosts_test(cyclic 12 cyclic:3 2 ${work_requests} ${crossings} longer_sums_on_scattered_ranks_sort_once)
add_hosts_test(uneven 30 uneven:4 0 ${crossings})
add_hosts_test(8_of_8 64 blocks:8 7 init_on_8_hosts_of_8_ranks_costs_what_the_manual_says ${work_requests})
add_hosts_test(64 64 blocks:1 14 a_short_sum_among_64_hosts_takes_three_steps_at_most ${work_requests})
