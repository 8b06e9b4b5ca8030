# Python runs a zip archive of modules. So the command is one file, which works wherever it is moved.
set(members __main__.py help.txt plot.py results.py runs.py tables.py two_hosts.py)
set(command "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/qmp-perf-compare")
set(shebang "${CMAKE_CURRENT_BINARY_DIR}/shebang")
set(archive "${CMAKE_CURRENT_BINARY_DIR}/modules.zip")

# The archive names a member by its path, so all of them are gathered in one folder.
foreach(member IN LISTS members)
    configure_file(${member} members/${member} COPYONLY)
endforeach()
set(folder "${CMAKE_CURRENT_BINARY_DIR}/members")
file(CONFIGURE OUTPUT "${folder}/version.txt"
    CONTENT "qmp-perf-compare ${QMP_RELEASE} (QMP API ${PROJECT_VERSION})\n")
list(APPEND members version.txt)
list(TRANSFORM members PREPEND "${folder}/" OUTPUT_VARIABLE paths)

file(WRITE "${shebang}" "#!/usr/bin/env python3\n")
add_custom_command(OUTPUT "${command}" DEPENDS ${paths} BYPRODUCTS "${archive}"
    COMMAND "${CMAKE_COMMAND}" -E tar cf "${archive}" --format=zip ${members}
    COMMAND cat "${shebang}" "${archive}" > "${command}"
    COMMAND chmod +x "${command}"
    WORKING_DIRECTORY "${folder}" VERBATIM)
add_custom_target(qmp-perf-compare ALL DEPENDS "${command}")
install(PROGRAMS "${command}" TYPE BIN)
