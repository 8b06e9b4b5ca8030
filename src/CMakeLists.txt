# Dependencies point one way: api -> coll -> core -> transport.h <- self, shm, tcp, verbs, ucx.
# tests/scripts/source/layering.sh holds the objects and the sources to that.
qmp_add_layer(base
    base/counters.c base/crc32c.c base/descriptor.c base/fabric.c base/fault.c base/hash.c
    base/heap.c base/host_identity.c base/library.c base/log.c base/mappings.c base/near_miss.c
    base/pages.c base/parse.c base/process.c base/random.c base/rank_list.c base/seccomp.c
    base/setting_table.c base/setting_value.c base/settings.c base/settings_file.c base/siphash.c
    base/slab.c)
qmp_add_layer(rte
    rte/lone_task.c rte/pmi1.c rte/pmi_line.c rte/pmi_port.c rte/rank_map.c rte/rte.c rte/single.c)
qmp_add_layer(mem
    mem/allocator.c mem/arena.c mem/device_pool.c mem/discards.c mem/history.c mem/monitor.c
    mem/numa.c mem/pool.c mem/private_block.c mem/regcache.c mem/region_set.c mem/segment.c)
qmp_add_layer(place place/choice.c place/grid.c place/survey.c place/view.c)
qmp_add_layer(self self/self.c)
qmp_add_layer(shm shm/bell.c shm/domain.c shm/inbox.c shm/shm.c shm/window.c)
qmp_add_layer(tcp
    tcp/address.c tcp/dial.c tcp/endpoint.c tcp/greeting.c tcp/link.c tcp/listen.c tcp/record.c
    tcp/socket.c tcp/stream.c)
qmp_add_layer(core
    core/absorption.c core/announcement.c core/budget.c core/call.c core/card.c core/census.c
    core/checksum.c core/chore.c core/comm.c core/copy.c core/cursor.c core/description.c
    core/device_memory.c core/device_work.c core/endpoints.c core/exposure.c core/gauge.c
    core/handle.c core/handle_run.c core/host.c core/idle.c core/inspection.c core/job.c core/lane.c
    core/layout.c core/ledger.c core/lock.c core/message.c core/mirror.c core/pairing.c
    core/parked.c core/peer.c core/ports.c core/progress.c core/receive.c core/relay.c
    core/resident.c core/resident_run.c core/route.c core/send.c core/sharing.c
    core/single_copy.c core/staff.c core/stall.c core/stream.c core/stripe.c core/task.c
    core/timeline.c core/topology.c core/vigil.c core/worker.c)
qmp_add_layer(coll
    coll/arithmetic.c coll/broadcast.c coll/declared_sum.c coll/gather.c coll/reduce.c
    coll/schedule.c coll/short.c coll/split.c coll/watch.c)
qmp_add_layer(api
    api/addresses.c api/collectives.c api/communicators.c api/declare.c api/errors.c api/flags.c
    api/jobs.c api/lattice.c api/lifecycle.c api/measurement.c api/memory.c api/msgmem.c
    api/nodes.c api/output.c api/proposal.c api/reductions.c api/resources.c api/streams.c
    api/topology.c api/transfer.c api/transports.c)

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

target_compile_options(qmp_coll PRIVATE -fopenmp-simd)
target_compile_definitions(qmp_api PRIVATE WITH_VERBS=$<BOOL:${with_verbs}> WITH_UCX=$<BOOL:${with_ucx}>
    WITH_CUDA=$<BOOL:${with_cuda}>)
target_include_directories(qmp_api PRIVATE "${PROJECT_SOURCE_DIR}/verbs" "${PROJECT_SOURCE_DIR}/ucx"
    "${PROJECT_SOURCE_DIR}/gpu")

add_executable(qmp-run
    tools/run/binding.c tools/run/children.c tools/run/main.c tools/run/output.c
    tools/run/pmi_server.c tools/run/relay.c tools/run/spawn.c tools/run/supervise.c base/log.c
    base/parse.c rte/pmi_line.c)
target_include_directories(qmp-run PRIVATE .)
target_link_libraries(qmp-run PRIVATE util) # for openpty, before glibc 2.34
