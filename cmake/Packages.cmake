# `cpack` makes a .deb and an RPM, as far as this host has the tools for them.
# `cpack --config CPackSourceConfig.cmake` makes a source tarball.
set(CPACK_PACKAGE_NAME qmp)
set(CPACK_PACKAGE_VERSION "${QMP_RELEASE}")
set(CPACK_PACKAGE_CONTACT "The QMP maintainers" CACHE STRING "Who answers for the package")
set(CPACK_PACKAGE_VENDOR "${CPACK_PACKAGE_CONTACT}")
string(CONCAT CPACK_PACKAGE_DESCRIPTION
    "QMP is the message layer under the USQCD lattice codes. This library has the\n"
    "API of QMP ${PROJECT_VERSION}, and moves messages by shared memory, RDMA, TCP or UCX.")
# Without what links with the NVIDIA driver or an MPI, on which the package must not depend.
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};${PROJECT_NAME};Unspecified;/")

find_program(QMP_DPKG_SHLIBDEPS dpkg-shlibdeps)
find_program(QMP_RPMBUILD rpmbuild)
set(CPACK_GENERATOR "")
if(QMP_DPKG_SHLIBDEPS OR NOT QMP_RPMBUILD)
    list(APPEND CPACK_GENERATOR DEB)
endif()
if(QMP_RPMBUILD)
    list(APPEND CPACK_GENERATOR RPM)
endif()

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
    "libibverbs1, ibverbs-providers, librdmacm1, libpmix2, libucx0, libhwloc15")

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_GROUP Development/Libraries)
set(CPACK_RPM_PACKAGE_RELOCATABLE ON)
# Links under /usr/lib/.build-id would not move with the rest. CPack has no variable for Recommends.
string(JOIN "\n" CPACK_RPM_SPEC_MORE_DEFINE
    "%define _build_id_links none" "Recommends: libibverbs, librdmacm, pmix, ucx, hwloc-libs")
# Other packages own these folders.
set(shared_folders "${CMAKE_INSTALL_LIBDIR}/cmake" "${CMAKE_INSTALL_LIBDIR}/pkgconfig"
    "${CMAKE_INSTALL_DATADIR}/modulefiles" "${CMAKE_INSTALL_MANDIR}" "${CMAKE_INSTALL_MANDIR}/man1")
list(TRANSFORM shared_folders PREPEND /usr/
    OUTPUT_VARIABLE CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION)

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME "qmp-${QMP_RELEASE}")
string(REGEX REPLACE "[][.*+?^$()|]" "\\\\\\0" source_pattern "${PROJECT_SOURCE_DIR}")
string(REGEX REPLACE "[][.*+?^$()|]" "\\\\\\0" binary_pattern "${PROJECT_BINARY_DIR}")
set(CPACK_SOURCE_IGNORE_FILES
    "^${source_pattern}/\\.git(/|$)" "^${source_pattern}/build[^/]*/" "^${binary_pattern}/")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
