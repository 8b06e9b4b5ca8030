# The model takes the name of the real library. Only `run` loads it, and nothing links it.
add_custom_command(OUTPUT stubs.c versions.map
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/exports" "${CMAKE_NM}" "${QMP_VERBS_LIBRARY}" stubs.c versions.map
    DEPENDS exports "${QMP_VERBS_LIBRARY}" VERBATIM)

add_library(fabric_model SHARED clock.c device.c fabric.c fast_path.c memory.c network.c payload.c
    queues.c request.c "${CMAKE_CURRENT_BINARY_DIR}/stubs.c")
set_target_properties(fabric_model PROPERTIES OUTPUT_NAME ibverbs SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fabric")
target_include_directories(fabric_model PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(fabric_model SYSTEM PRIVATE "${QMP_VERBS_INCLUDE_DIR}")
# The way into and out of a call counts as the rank's own time, in every type of build.
target_compile_options(fabric_model PRIVATE -O2 -fno-semantic-interposition)
target_link_options(fabric_model PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map")
target_link_libraries(fabric_model PRIVATE ${system_libraries})
