# Python runs a zip archive of modules. So the command is one file, which works wherever it is moved.
set(modules __main__.py plot.py results.py runs.py tables.py two_hosts.py)
set(command "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/qmp-perf-compare")
set(shebang "${CMAKE_CURRENT_BINARY_DIR}/shebang")
set(archive "${CMAKE_CURRENT_BINARY_DIR}/modules.zip")

file(WRITE "${shebang}" "#!/usr/bin/env python3\n")
add_custom_command(OUTPUT "${command}" DEPENDS ${modules} BYPRODUCTS "${archive}"
    COMMAND "${CMAKE_COMMAND}" -E tar cf "${archive}" --format=zip ${modules}
    COMMAND cat "${shebang}" "${archive}" > "${command}"
    COMMAND chmod +x "${command}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM)
add_custom_target(qmp-perf-compare ALL DEPENDS "${command}")
install(PROGRAMS "${command}" TYPE BIN)
