cmake_minimum_required(VERSION 3.20)
project(QMP VERSION 2.5.3 DESCRIPTION "QCD Message Passing on RDMA and shared memory" LANGUAGES C)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
    message(FATAL_ERROR "This QMP needs 64-bit Linux")
endif()

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
option(QMP_VERBS "Build the verbs transport, if its headers are found" ON)
option(QMP_PMIX "Start under PMIx launchers, if its header is found" ON)
option(QMP_MPI "Start through MPI, for programs that call it beside QMP" OFF)
option(BUILD_SHARED_LIBS "Build libqmp.so in place of libqmp.a" OFF)
option(QMP_TESTS "Build the tests" ${is_top_level})
option(QMP_WERROR "Treat warnings as errors" OFF)
set(QMP_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(is_top_level)
    if(NOT CMAKE_BUILD_TYPE)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "Type of build" FORCE)
    endif()
    # Clients link with -L PREFIX/lib, also where the system prefers lib64.
    set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed, below the prefix")
endif()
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
if(is_top_level)
    include(cmake/Packages.cmake)
endif()

# The tests make their own builds with MPI, and run under qmp-run otherwise.
if(QMP_TESTS AND NOT QMP_MPI)
    enable_testing()
    add_subdirectory(tests)
endif()

qmp_print_summary()
