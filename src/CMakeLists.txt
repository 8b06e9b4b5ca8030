# Dependencies point one way: api -> coll -> core -> transport.h <- self, shm, verbs.
# tests/layering.sh holds the objects and the sources to that.
qmp_add_layer(base
    base/counters.c base/fault.c base/heap.c base/library.c base/log.c base/memory_file.c
    base/parse.c base/settings.c base/slab.c)
qmp_add_layer(rte rte/pmi1.c rte/pmi_line.c rte/rte.c rte/single.c)
qmp_add_layer(mem mem/pool.c mem/segment.c)
qmp_add_layer(self self/self.c)
qmp_add_layer(shm shm/domain.c shm/inbox.c shm/shm.c shm/window.c)
qmp_add_layer(core
    core/announcement.c core/card.c core/comm.c core/copy.c core/cursor.c core/exposure.c
    core/handle.c core/idle.c core/job.c core/lane.c core/layout.c core/lock.c core/message.c
    core/parked.c core/peer.c core/progress.c core/receive.c core/send.c core/task.c core/topology.c
    core/worker.c)
qmp_add_layer(coll
    coll/arithmetic.c coll/broadcast.c coll/declared_sum.c coll/gather.c coll/reduce.c
    coll/schedule.c coll/split.c)
qmp_add_layer(api
    api/addresses.c api/collectives.c api/communicators.c api/declare.c api/errors.c api/flags.c
    api/jobs.c api/lattice.c api/lifecycle.c api/measurement.c api/memory.c api/msgmem.c
    api/nodes.c api/output.c api/reductions.c api/topology.c api/transfer.c)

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
target_compile_definitions(qmp_api PRIVATE WITH_VERBS=$<BOOL:${with_verbs}>)
target_include_directories(qmp_api PRIVATE "${PROJECT_SOURCE_DIR}/verbs")

add_executable(qmp-run
    tools/run/binding.c tools/run/main.c tools/run/pmi_server.c tools/run/relay.c tools/run/spawn.c
    tools/run/supervise.c base/parse.c rte/pmi_line.c)
target_include_directories(qmp-run PRIVATE .)
