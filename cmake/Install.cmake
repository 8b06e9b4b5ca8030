# Nothing that is installed holds the prefix, so an installation can be moved.
foreach(place PREFIX INCLUDE LIB)
    set(target "${CMAKE_INSTALL_FULL_${place}DIR}")
    if(place STREQUAL "PREFIX")
        set(target "${CMAKE_INSTALL_PREFIX}")
    endif()
    file(RELATIVE_PATH BIN_TO_${place} "${CMAKE_INSTALL_FULL_BINDIR}" "${target}")
endforeach()

set(CONFIG_COMMS RDMA)
set(CONFIG_CC "${CMAKE_C_COMPILER}")
list(TRANSFORM system_libraries PREPEND -l OUTPUT_VARIABLE CONFIG_LIBS)
list(JOIN CONFIG_LIBS " " CONFIG_LIBS)
set(CONFIG_LIBS "-lqmp ${CONFIG_LIBS}")
configure_file(src/tools/qmp-config.in qmp-config @ONLY)

install(TARGETS qmp qmp-run qmp-halo)
install(PROGRAMS "${PROJECT_BINARY_DIR}/qmp-config" TYPE BIN)
install(FILES include/qmp.h include/qmp_ext.h "${PROJECT_BINARY_DIR}/include/QMP_profiling.h"
    TYPE INCLUDE)
