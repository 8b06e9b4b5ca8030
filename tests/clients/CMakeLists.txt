# A project that gets QMP in one of the three ways that CMake has.
cmake_minimum_required(VERSION 3.20)
project(client LANGUAGES C CXX)

if(FROM_FOLDER)
    add_subdirectory("${FROM_FOLDER}" qmp)
elseif(FROM_GIT)
    include(FetchContent)
    FetchContent_Declare(qmp GIT_REPOSITORY "${FROM_GIT}" GIT_TAG main)
    FetchContent_MakeAvailable(qmp)
else()
    find_package(QMP 2.5.3 REQUIRED)
endif()

configure_file(client.c client.cc COPYONLY)
add_executable(c_client client.c)
add_executable(cxx_client "${PROJECT_BINARY_DIR}/client.cc")
target_link_libraries(c_client PRIVATE QMP::qmp)
target_link_libraries(cxx_client PRIVATE QMP::qmp)

if(QMP_MPI)
    add_executable(with_mpi with_mpi.c)
    target_link_libraries(with_mpi PRIVATE QMP::qmp)
endif()
