# What a site meets first: its launcher, and the check of its network.

if(with_pmix AND NOT QMP_MPI AND NOT QMP_SANITIZE) # libpmix leaks
    # With a PMIx client that takes every job for a large one.
    add_executable(scenario_as_large_job programs/scenario.c programs/old_pmix.c support/mocks.c
        ../src/rte/pmix.c ${support_sources})
    target_compile_definitions(scenario_as_large_job PRIVATE COLLECTING_RANKS_MAX=1 rte_pmix=__wrap_rte_pmix)
    target_include_directories(scenario_as_large_job PRIVATE support)
    target_include_directories(scenario_as_large_job SYSTEM PRIVATE "${QMP_PMIX_INCLUDE_DIR}")
    target_link_libraries(scenario_as_large_job PRIVATE ${layer_targets} ${system_libraries})
    target_link_options(scenario_as_large_job PRIVATE LINKER:--wrap=dlsym,--wrap=rte_pmix)
    add_qmp_test(slurm.two_nodes COMMAND "${scripts}/launch/slurm_two_nodes.sh" LABELS root)
endif()

add_qmp_test(site_check COMMAND "${scripts}/config/site_check.sh"
    ENVIRONMENT TEST_MOCK_CUDA=$<$<BOOL:${with_cuda}>:${CMAKE_CURRENT_BINARY_DIR}/gpu/mock_cuda>
    TEST_WITH_UCX=$<$<BOOL:${with_ucx}>:1>)
add_qmp_test(site_check.hosts COMMAND "${scripts}/config/site_check_hosts.sh" LABELS root
    ENVIRONMENT TEST_WITH_FABRIC=$<$<BOOL:${with_fabric}>:1>)
if(with_fabric)
    add_executable(qmp-info-bad-cable programs/bad_cable.c support/check.c support/mocks.c)
    target_include_directories(qmp-info-bad-cable PRIVATE support)
    target_include_directories(qmp-info-bad-cable SYSTEM PRIVATE "${QMP_VERBS_INCLUDE_DIR}")
    target_link_libraries(qmp-info-bad-cable PRIVATE qmp_info_tool ${layer_targets})
    target_link_options(qmp-info-bad-cable PRIVATE LINKER:--wrap=dlsym)
endif()
