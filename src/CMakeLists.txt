# From the bottom up; docs/architecture.md has the map, and tests/scripts/source/layering.sh
# holds the objects and the sources to it.
qmp_add_layer(base
    base/counters.c base/crc32c.c base/errmsg.c base/hash.c base/heap.c base/log.c base/parse.c
    base/siphash.c base/slab.c)
qmp_add_layer(sys
    sys/descriptor.c sys/fabric.c sys/host_identity.c sys/library.c sys/mappings.c sys/pages.c
    sys/process.c sys/random.c sys/seccomp.c)
qmp_add_layer(config
    config/flags.c config/rank_list.c config/setting_table.c config/setting_value.c
    config/settings_file.c config/settings_load.c config/suggest.c config/transport_list.c)
qmp_add_layer(regcache
    regcache/discards.c regcache/history.c regcache/monitor.c regcache/regcache.c
    regcache/region_set.c)
qmp_add_layer(mem
    mem/allocator.c mem/arena.c mem/device_pool.c mem/numa.c mem/pool.c mem/private_block.c
    mem/segment.c)
qmp_add_layer(rte
    rte/backend.c rte/pmi1.c rte/pmi_line.c rte/pmi_port.c rte/rank_map.c rte/rte.c rte/single.c
    rte/singleton_check.c)
qmp_add_layer(place place/affinity.c place/discover.c place/grid.c place/hw_topo.c)
qmp_add_layer(self self/self.c)
qmp_add_layer(shm shm/map_cache.c shm/namespace.c shm/rx_fifos.c shm/shm.c shm/wakeup.c)
qmp_add_layer(tcp
    tcp/address.c tcp/conn.c tcp/connect.c tcp/handshake.c tcp/iface.c tcp/listen.c tcp/record.c
    tcp/socket.c tcp/stream.c)
qmp_add_layer(dt dt/copy.c dt/copy_tuner.c dt/iter.c dt/layout.c)
qmp_add_layer(job job/hook.c job/job.c job/lock.c)
qmp_add_layer(wireup
    wireup/boot_reduce.c wireup/host.c wireup/iface.c wireup/port_links.c wireup/port_select.c
    wireup/port_tally.c wireup/port_trial.c wireup/port_verdict.c wireup/proc_info.c
    wireup/rail_match.c wireup/record.c wireup/route.c)
qmp_add_layer(peer peer/credit.c peer/gpu_rail.c peer/packet.c peer/peer.c)
qmp_add_layer(match match/budget.c match/comm.c match/match.c match/topology.c match/unexpected.c)
qmp_add_layer(progress progress/idle.c progress/progress.c progress/watchdog.c)
qmp_add_layer(proto
    proto/channel.c proto/copy_queue.c proto/eager.c proto/hybrid.c proto/multirail.c
    proto/request.c proto/rndv.c proto/rndv_buffer.c proto/rndv_cma.c proto/rndv_frag.c
    proto/rndv_rdma.c proto/rndv_reg.c proto/rndv_shm.c proto/select.c)
qmp_add_layer(coll
    coll/allgather.c coll/alltoall.c coll/arithmetic.c coll/broadcast.c coll/check.c
    coll/declared_sum.c coll/host_map.c coll/meet.c coll/reduce.c coll/reduce_by_host.c
    coll/reduce_flat.c coll/reduce_select.c coll/schedule.c coll/split.c)
qmp_add_layer(handle handle/handle.c handle/linger.c handle/start.c)
qmp_add_layer(device
    device/allocation.c device/device.c device/gpu_copy.c device/ipc_cache.c device/memory.c
    device/staging.c)
qmp_add_layer(accel
    accel/declare.c accel/gpu_direct.c accel/gpu_flush.c accel/gpu_ipc.c accel/gpu_request.c
    accel/gpu_sum.c accel/pipeline.c accel/progress.c accel/stream.c)
qmp_add_layer(bind bind/binding.c bind/graph.c bind/mailbox.c bind/proxy.c)
qmp_add_layer(diag
    diag/check.c diag/checksum.c diag/format.c diag/observer.c diag/stall.c diag/stats.c
    diag/timeline.c)
qmp_add_layer(thread thread/policy.c thread/progress_thread.c)
qmp_add_layer(init init/handlers.c init/init.c init/transports.c)
qmp_add_layer(api
    api/addresses.c api/api.c api/bind.c api/collectives.c api/communicators.c api/declare.c
    api/errors.c api/jobs.c api/lattice.c api/lifecycle.c api/measurement.c api/memory.c
    api/msgmem.c api/nodes.c api/output.c api/proposal.c api/reductions.c api/resources.c
    api/streams.c api/topology.c api/transfer.c)

target_compile_definitions(qmp_place PRIVATE WITH_HWLOC=$<BOOL:${with_hwloc}>)
if(with_hwloc)
    target_sources(qmp_place PRIVATE place/hwloc.c)
    target_include_directories(qmp_place SYSTEM PRIVATE "${QMP_HWLOC_INCLUDE_DIR}")
endif()

target_compile_definitions(qmp_rte PRIVATE
    WITH_PMIX=$<BOOL:${with_pmix}> WITH_MPI=$<BOOL:${QMP_MPI}>)
if(QMP_MPI)
    target_sources(qmp_rte PRIVATE rte/mpi.c)
    target_link_libraries(qmp_rte PUBLIC MPI::MPI_C)
elseif(with_pmix)
    target_sources(qmp_rte PRIVATE rte/pmix.c)
    target_include_directories(qmp_rte SYSTEM PRIVATE "${QMP_PMIX_INCLUDE_DIR}")
endif()

# Clang warns of each loop that it cannot vectorise, as that over long doubles.
target_compile_options(qmp_coll PRIVATE -fopenmp-simd $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
# Otherwise the speed of these short loops depends on where the linker puts them.
set_source_files_properties(coll/arithmetic.c PROPERTIES COMPILE_OPTIONS -funroll-loops)
target_compile_definitions(qmp_init PRIVATE WITH_VERBS=$<BOOL:${with_verbs}> WITH_UCX=$<BOOL:${with_ucx}>
    WITH_CUDA=$<BOOL:${with_cuda}>)

add_executable(qmp-run
    base/log.c base/parse.c rte/pmi_line.c tools/run/binding.c tools/run/children.c
    tools/run/iofwd.c tools/run/main.c tools/run/output.c tools/run/pmi_server.c tools/run/spawn.c
    tools/run/supervise.c)
target_include_directories(qmp-run PRIVATE .)
target_link_libraries(qmp-run PRIVATE util) # for openpty, before glibc 2.34
