# Nothing that is installed holds the prefix, so an installation can be moved.
include(CMakePackageConfigHelpers)

foreach(place PREFIX INCLUDE LIB)
    set(target "${CMAKE_INSTALL_FULL_${place}DIR}")
    if(place STREQUAL "PREFIX")
        set(target "${CMAKE_INSTALL_PREFIX}")
    endif()
    file(RELATIVE_PATH BIN_TO_${place} "${CMAKE_INSTALL_FULL_BINDIR}" "${target}")
    file(RELATIVE_PATH PC_TO_${place} "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${target}")
endforeach()

set(CONFIG_COMMS RDMA)
set(CONFIG_CC "${CMAKE_C_COMPILER}")
list(TRANSFORM system_libraries PREPEND -l OUTPUT_VARIABLE CONFIG_LIBS)
list(JOIN CONFIG_LIBS " " CONFIG_LIBS)
set(CONFIG_LIBS "-lqmp ${CONFIG_LIBS}")
set(PC_LIBS "${CONFIG_LIBS}")
if(QMP_MPI)
    set(CONFIG_COMMS MPI)
    set(CONFIG_CC "${MPI_C_COMPILER}")
    list(JOIN MPI_C_LIBRARIES " " mpi_libraries)
    string(APPEND PC_LIBS " ${mpi_libraries}")
endif()
configure_file(src/tools/qmp-config.in qmp-config @ONLY)
configure_file(cmake/qmp.pc.in qmp.pc @ONLY)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/QMP")
configure_package_config_file(cmake/QMPConfig.cmake.in QMPConfig.cmake
    INSTALL_DESTINATION "${package_folder}")
write_basic_package_version_file(QMPConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

if(BUILD_SHARED_LIBS)
    set_target_properties(qmp-halo PROPERTIES INSTALL_RPATH "$ORIGIN/${BIN_TO_LIB}")
endif()

install(TARGETS qmp EXPORT QMPTargets)
install(EXPORT QMPTargets NAMESPACE QMP:: DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/QMPConfig.cmake" "${PROJECT_BINARY_DIR}/QMPConfigVersion.cmake"
    DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/qmp.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(TARGETS qmp-run qmp-info qmp-halo)
install(PROGRAMS "${PROJECT_BINARY_DIR}/qmp-config" TYPE BIN)
install(FILES include/qmp.h include/qmp_ext.h "${PROJECT_BINARY_DIR}/include/QMP_profiling.h"
    TYPE INCLUDE)
