# Joins the layers into one object whose only global symbols are QMP_ and PQMP_ names. A program and
# a shared library that both contain it then use one copy, and none of our names can clash.
get_property(layers GLOBAL PROPERTY QMP_LAYERS)
list(TRANSFORM layers PREPEND qmp_ OUTPUT_VARIABLE layer_targets)
list(TRANSFORM layer_targets REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE layer_objects)

# Compilers put helpers of their own, such as retpolines, into COMDAT groups. Ours become local, so
# they leave their groups, or the linker would discard them for a program's copies.
set(joined "${PROJECT_BINARY_DIR}/qmp.o")
set(unchecked "${PROJECT_BINARY_DIR}/qmp-unchecked.o")
set(check_exports "${PROJECT_SOURCE_DIR}/cmake/CheckExports.cmake")
add_custom_command(OUTPUT "${joined}"
    COMMAND ${partial_link} ${layer_objects} -o "${unchecked}"
    COMMAND "${CMAKE_OBJCOPY}" --wildcard --keep-global-symbol=QMP_* --keep-global-symbol=PQMP_*
        --remove-section=.group "${unchecked}"
    COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJECT=${unchecked}" -P "${check_exports}"
    COMMAND "${CMAKE_COMMAND}" -E rename "${unchecked}" "${joined}"
    DEPENDS ${layer_targets} ${layer_objects} "${check_exports}"
    COMMENT "Joining the layers into qmp.o"
    COMMAND_EXPAND_LISTS VERBATIM)

add_library(qmp "${joined}")
add_library(QMP::qmp ALIAS qmp)
set_target_properties(qmp PROPERTIES
    LINKER_LANGUAGE C VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(BUILD_SHARED_LIBS)
    set(version_script "${PROJECT_SOURCE_DIR}/src/qmp.map")
    target_link_options(qmp PRIVATE "LINKER:--version-script=${version_script}")
    set_target_properties(qmp PROPERTIES LINK_DEPENDS "${version_script}")
endif()
if(QMP_MPI)
    target_link_libraries(qmp PUBLIC MPI::MPI_C)
endif()
if(QMP_SANITIZE)
    target_link_options(qmp INTERFACE -fsanitize=${QMP_SANITIZE})
endif()
target_include_directories(qmp INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>"
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(qmp PRIVATE ${system_libraries})
