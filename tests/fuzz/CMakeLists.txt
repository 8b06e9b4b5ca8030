# With -DQMP_SANITIZE=fuzzer-no-link,... and clang; scripts/fuzz builds and runs them.
add_custom_target(fuzzers)

function(add_fuzzer name)
    add_executable(fuzz_${name} ${name}.c ${ARGN})
    target_link_libraries(fuzz_${name} PRIVATE qmp_base qmp_sys qmp_config ${system_libraries})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
endfunction()

add_fuzzer(flags)
add_fuzzer(pmi_line $<TARGET_OBJECTS:qmp_rte>)
add_fuzzer(rank_list)
add_fuzzer(settings)
add_fuzzer(tcp $<TARGET_OBJECTS:qmp_tcp>)
add_fuzzer(wire)
target_link_libraries(fuzz_wire PRIVATE ${layer_targets})
target_link_options(fuzz_wire PRIVATE LINKER:--wrap=route_find,--wrap=poll)
