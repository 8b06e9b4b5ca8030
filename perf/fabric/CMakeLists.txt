# compare.py builds the programs, each with its library's compiler. This holds their sources to our warnings.
add_library(fabric_workloads OBJECT exchange.c over_qmp.c over_verbs.c)
target_include_directories(fabric_workloads PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(fabric_workloads SYSTEM PRIVATE "${QMP_VERBS_INCLUDE_DIR}")
target_link_libraries(fabric_workloads PRIVATE QMP::qmp)
if(MPI_C_FOUND)
    target_sources(fabric_workloads PRIVATE over_mpi.c)
    target_link_libraries(fabric_workloads PRIVATE MPI::MPI_C)
endif()
