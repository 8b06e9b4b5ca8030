# It looks inside the library, so it is linked from the layers and not from their joined object.
add_library(qmp_info_tool OBJECT
    check.c check_report.c client_flags.c collectives.c device.c findings.c gather.c guard.c
    host_report.c job_report.c json.c links.c main.c paths.c speeds.c system.c text.c
    ../about.c ../json_writer.c)
target_link_libraries(qmp_info_tool PUBLIC ${layer_targets} ${system_libraries})
foreach(part verbs rdmacm ucx cuda hwloc pmix)
    string(TOUPPER ${part} name)
    target_compile_definitions(qmp_info_tool PRIVATE WITH_${name}=$<BOOL:${with_${part}}>)
endforeach()
target_compile_definitions(qmp_info_tool PRIVATE WITH_MPI=$<BOOL:${QMP_MPI}> WITH_SHARED=$<BOOL:${BUILD_SHARED_LIBS}>)

add_executable(qmp-info)
target_link_libraries(qmp-info PRIVATE qmp_info_tool ${layer_targets})
