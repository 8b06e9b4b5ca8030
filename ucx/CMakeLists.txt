qmp_add_layer(ucx iface.c conn.c packets.c policy.c region.c transfer.c ucp_api.c)
target_include_directories(qmp_ucx SYSTEM PRIVATE "${QMP_UCX_INCLUDE_DIR}")
# The headers of newer UCX use the keyword asm.
set_target_properties(qmp_ucx PROPERTIES C_EXTENSIONS ON)
