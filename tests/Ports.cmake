# What ranks publish at start-up, and ports that do not fit or lead nowhere.
target_sources(unit PRIVATE unit/records.c)

if(with_verbs)
    target_sources(unit PRIVATE unit/port_match.c)
    add_qmp_test(verbs.probes COMMAND "${scripts}/network/probes.sh" LABELS guest)
endif()

if(with_fabric)
    add_test_program(wireup programs/wireup.c strict/networks.c support/job_main.c support/mocks.c)
    target_include_directories(wireup SYSTEM PRIVATE "${QMP_VERBS_INCLUDE_DIR}")
    target_link_options(wireup PRIVATE
        LINKER:--wrap=dlsym,--wrap=getifaddrs,--wrap=freeifaddrs,--wrap=gethostname)
    # They mostly wait for ARP or for repeated probes.
    foreach(script dead_ports faulty_hosts mismatched_ports separate_networks start_up_cost)
        add_fabric_test(${script} COMMAND "${scripts}/network/${script}.sh")
    endforeach()
endif()
