# `cpack` makes a .deb, and `cpack --config CPackSourceConfig.cmake` a source tarball.
set(CPACK_PACKAGE_NAME qmp)
set(CPACK_PACKAGE_CONTACT "The QMP maintainers" CACHE STRING "Who answers for the package")
set(CPACK_GENERATOR DEB)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libibverbs1, ibverbs-providers, librdmacm1, libpmix2, libucx0, libhwloc15")
# Without what links with the NVIDIA driver or an MPI, on which the package must not depend.
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};${PROJECT_NAME};Unspecified;/")

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME "qmp-${PROJECT_VERSION}")
string(REGEX REPLACE "[][.*+?^$()|]" "\\\\\\0" source_pattern "${PROJECT_SOURCE_DIR}")
string(REGEX REPLACE "[][.*+?^$()|]" "\\\\\\0" binary_pattern "${PROJECT_BINARY_DIR}")
set(CPACK_SOURCE_IGNORE_FILES "^${source_pattern}/(\\.git|build[^/]*)/" "^${binary_pattern}/")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
