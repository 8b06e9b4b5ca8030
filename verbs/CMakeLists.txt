qmp_add_layer(verbs
    bulk.c closing.c conn.c conn_cache.c diagnosis.c health.c iface.c own_receives.c polling.c
    queues.c region.c resolution.c sending.c setup_datagram.c thresholds.c transfer.c window.c

    address.c ibverbs.c port.c port_endpoint.c port_list.c port_probe.c)
target_include_directories(qmp_verbs SYSTEM PUBLIC "${QMP_VERBS_INCLUDE_DIR}")
target_compile_definitions(qmp_verbs PRIVATE WITH_RDMACM=$<BOOL:${with_rdmacm}>)

if(with_rdmacm)
    target_sources(qmp_verbs PRIVATE rdmacm.c setup_rdmacm.c)
    target_include_directories(qmp_verbs SYSTEM PRIVATE "${QMP_RDMACM_INCLUDE_DIR}")
endif()
