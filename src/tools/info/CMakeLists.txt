# It looks inside the library, so it is linked from the layers and not from their joined object.
add_executable(qmp-info host_report.c job_report.c json.c main.c text.c ../json_writer.c)
target_link_libraries(qmp-info PRIVATE ${layer_targets} ${system_libraries})
foreach(part verbs rdmacm ucx cuda hwloc pmix)
    string(TOUPPER ${part} name)
    target_compile_definitions(qmp-info PRIVATE WITH_${name}=$<BOOL:${with_${part}}>)
endforeach()
target_compile_definitions(qmp-info PRIVATE
    WITH_MPI=$<BOOL:${QMP_MPI}> WITH_SHARED=$<BOOL:${BUILD_SHARED_LIBS}>)
if(joint_optimisation)
    target_link_options(qmp-info PRIVATE -fno-lto)
endif()
