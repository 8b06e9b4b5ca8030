# Optional parts. Only their headers are needed here: the libraries are opened at run time.
include(CheckSymbolExists)
include(CMakePushCheckState)

if(joint_optimisation)
    set(summary "optimisation across layers: on")
else()
    set(summary "optimisation across layers: left out (needs GCC 9 or later, and -O)")
endif()

# Sets with_<part>, and notes for the summary whether the part is built, or why not.
# Further arguments go to find_path.
macro(qmp_optional_part part title wanted header symbol advice)
    set(with_${part} OFF)
    if(NOT ${wanted})
        list(APPEND summary "${title}: left out (${wanted} is off)")
    else()
        string(TOUPPER "QMP_${part}_INCLUDE_DIR" folder)
        find_path(${folder} ${header} ${ARGN})
        cmake_push_check_state(RESET)
        set(CMAKE_REQUIRED_QUIET ON)
        set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
        set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
        unset(has_${part} CACHE) # so that a package installed since the last run is noticed
        if(${folder})
            set(CMAKE_REQUIRED_INCLUDES "${${folder}}")
            check_symbol_exists(${symbol} ${header} has_${part})
        endif()
        unset(CMAKE_TRY_COMPILE_TARGET_TYPE)
        cmake_pop_check_state()
        if(has_${part})
            set(with_${part} ON)
            list(APPEND summary "${title}: found")
        else()
            list(APPEND summary "${title}: left out (${advice})")
        endif()
    endif()
endmacro()

qmp_optional_part(verbs "InfiniBand and RoCE" QMP_VERBS infiniband/verbs.h _ibv_query_gid_ex
    "needs libibverbs-dev or rdma-core-devel, version 32 or later")
qmp_optional_part(rdmacm "connections through librdmacm" QMP_VERBS rdma/rdma_cma.h rdma_establish
    "needs librdmacm-dev or rdma-core-devel")
qmp_optional_part(ucx "UCX, for other fabrics" QMP_UCX ucp/api/ucp.h ucp_worker_address_query
    "needs libucx-dev or ucx-devel, version 1.13 or later")
qmp_optional_part(hwloc "placement by hwloc" QMP_HWLOC hwloc.h hwloc_topology_set_components
    "needs libhwloc-dev or hwloc-devel, version 2.1 or later")

if(QMP_MPI)
    find_package(MPI REQUIRED COMPONENTS C)
    list(APPEND summary "start-up through MPI: ${MPI_C_COMPILER}")
    # If the compiler is the MPI's own, FindMPI names no library. A client's compiler may need it.
    set(mpi_libraries ${MPI_C_LIBRARIES})
    if(NOT mpi_libraries)
        set(mpi_libraries ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
        list(FILTER mpi_libraries INCLUDE REGEX "^mpi")
        list(TRANSFORM mpi_libraries PREPEND -l)
        foreach(folder IN LISTS CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
            file(GLOB found "${folder}/libmpi*")
            if(found)
                list(PREPEND mpi_libraries "-L${folder}")
                break()
            endif()
        endforeach()
    endif()
else()
    # Debian keeps the header in a folder of its own.
    qmp_optional_part(pmix "PMIx, for mpirun and srun --mpi=pmix" QMP_PMIX pmix.h PMIx_Init
        "needs libpmix-dev or pmix-devel, or its prefix in CMAKE_PREFIX_PATH"
        PATHS "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include" PATH_SUFFIXES pmix)
    list(APPEND summary "start-up through MPI: left out (QMP_MPI is off)")
endif()

if(QMP_PERF)
    find_package(MPI QUIET COMPONENTS C)
    if(MPI_C_FOUND)
        list(APPEND summary "benchmarks over MPI: ${MPI_C_COMPILER}")
    else()
        list(APPEND summary "benchmarks over MPI: left out (needs mpicc on the path)")
    endif()
endif()

# Before version 2.34, glibc keeps these in libraries of their own.
cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_QUIET ON)
check_symbol_exists(dlopen dlfcn.h libc_has_dlopen)
cmake_pop_check_state()
set(system_libraries m)
if(NOT libc_has_dlopen)
    list(APPEND system_libraries dl pthread)
endif()

function(qmp_print_summary)
    message(STATUS
        "QMP ${QMP_RELEASE}, with the API of ${PROJECT_VERSION}: ${CMAKE_BUILD_TYPE} build")
    message(STATUS "  shared memory and TCP: always built")
    foreach(line IN LISTS summary)
        message(STATUS "  ${line}")
    endforeach()
endfunction()
