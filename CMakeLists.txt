cmake_minimum_required(VERSION 3.20)
project(QMP VERSION 2.5.3 DESCRIPTION "QCD Message Passing on RDMA and shared memory" LANGUAGES C)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
    message(FATAL_ERROR "This QMP needs 64-bit Linux")
endif()

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
option(QMP_VERBS "Build the verbs transport, if its headers are found" ON)
option(QMP_TESTS "Build the tests" ${is_top_level})
option(QMP_WERROR "Treat warnings as errors" OFF)
set(QMP_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(is_top_level AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Type of build" FORCE)
endif()

# Clients link with -L PREFIX/lib, also where the system prefers lib64.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed, below the prefix")
include(GNUInstallDirs)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/ProfilingHeader.cmake)

add_subdirectory(src)
if(with_verbs)
    add_subdirectory(verbs)
endif()
include(cmake/Library.cmake)
add_subdirectory(perf)
include(cmake/Install.cmake)

if(QMP_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

qmp_print_summary()
