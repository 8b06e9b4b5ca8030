# Nothing that is installed holds the prefix, so an installation can be moved.
include(CMakePackageConfigHelpers)

# Sets <name>_TO_PREFIX, <name>_TO_LIB and so on to the relative paths from the folder.
function(qmp_paths_from name folder)
    foreach(place PREFIX BIN INCLUDE LIB MAN)
        set(target "${CMAKE_INSTALL_FULL_${place}DIR}")
        if(place STREQUAL "PREFIX")
            set(target "${CMAKE_INSTALL_PREFIX}")
        endif()
        file(RELATIVE_PATH path "${folder}" "${target}")
        set(${name}_TO_${place} "${path}" PARENT_SCOPE)
    endforeach()
endfunction()

qmp_paths_from(BIN "${CMAKE_INSTALL_FULL_BINDIR}")
qmp_paths_from(PC "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")

set(CONFIG_COMMS RDMA)
string(STRIP "${CMAKE_C_COMPILER_ARG1}" compiler_arguments)
string(STRIP "${CMAKE_C_COMPILER} ${compiler_arguments}" CONFIG_CC)
list(TRANSFORM system_libraries PREPEND -l OUTPUT_VARIABLE CONFIG_LIBS)
list(JOIN CONFIG_LIBS " " CONFIG_LIBS)
set(CONFIG_LIBS "-lqmp ${CONFIG_LIBS}")
set(PC_LIBS "${CONFIG_LIBS}")
if(QMP_MPI)
    set(CONFIG_COMMS MPI)
    if(NOT MPI_C_COMPILER STREQUAL CMAKE_C_COMPILER)
        set(CONFIG_CC "${MPI_C_COMPILER}")
    endif()
    list(JOIN mpi_libraries " " mpi_flags)
    string(APPEND PC_LIBS " ${mpi_flags}")
endif()

# qmp-config has these between single quotes. A site adds to its answers with the QMP_COMMS_ ones.
foreach(variable CONFIG_CC CMAKE_C_FLAGS QMP_COMMS_CFLAGS QMP_COMMS_LDFLAGS QMP_COMMS_LIBS)
    string(REPLACE "'" "'\\''" QUOTED_${variable} "${${variable}}")
endforeach()
configure_file(src/tools/qmp-config.in qmp-config @ONLY)
configure_file(cmake/qmp.pc.in qmp.pc @ONLY)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/QMP")
configure_package_config_file(cmake/QMPConfig.cmake.in QMPConfig.cmake
    INSTALL_DESTINATION "${package_folder}")
write_basic_package_version_file(QMPConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

if(BUILD_SHARED_LIBS)
    set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/${BIN_TO_LIB}")
    if(TARGET qmp-gpu-stencil)
        set_target_properties(qmp-gpu-stencil PROPERTIES INSTALL_RPATH "$ORIGIN/${BIN_TO_LIB}")
    endif()
endif()

install(TARGETS qmp EXPORT QMPTargets)
install(EXPORT QMPTargets NAMESPACE QMP:: DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/QMPConfig.cmake" "${PROJECT_BINARY_DIR}/QMPConfigVersion.cmake"
    DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/qmp.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(TARGETS qmp-run qmp-info ${programs})
if(TARGET qmp-gpu-stencil)
    install(TARGETS qmp-gpu-stencil COMPONENT needs_driver)
endif()
install(PROGRAMS "${PROJECT_BINARY_DIR}/qmp-config" TYPE BIN)
install(FILES include/qmp.h include/qmp_ext.h include/qmp_device.h
    "${PROJECT_BINARY_DIR}/include/QMP_profiling.h" TYPE INCLUDE)
